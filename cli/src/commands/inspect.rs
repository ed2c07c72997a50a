//! `melra inspect` prints one task with its receipts and its certificate.

use melra_core::task::{
    receipt::{Certificate, Receipt},
    view::{Disclosure, TaskView},
};
use serde::Serialize;

use crate::{exit_code, failure::CommandResult, ids, session::with_ledger, settings::Settings, terminal::print_json};

/// The command's JSON output.
#[derive(Serialize)]
struct Output<'a> {
    task: TaskView<'a>,
    receipts: Vec<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<Certificate>,
}

pub(crate) async fn inspect(settings: &Settings, id_prefix: &str) -> CommandResult {
    let records = with_ledger(settings, async |ledger| {
        let id = ids::find_task(ledger, id_prefix).await?;
        let task = ledger.task(id).await?;
        let receipts = ledger.receipts(&task).await?;
        let certificate = ledger.certificate(&task).await?;
        Ok((task, receipts, certificate))
    })
    .await?;
    // A home that has no store yet has no such task either.
    let (task, receipts, certificate) = records.ok_or_else(|| ids::task_not_found(id_prefix))?;

    print_json(&Output { task: task.view(Disclosure::WithoutPhrase), receipts, certificate })?;
    Ok(exit_code::SUCCESS)
}
