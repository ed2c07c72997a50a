//! `melra inspect`

use melra_core::task::{
    receipt::{Certificate, Receipt},
    view::{Disclosure, TaskView},
};
use serde::Serialize;

use crate::{failure::Outcome, ids, session::with_ledger, settings::Settings, terminal::print_json};

#[derive(Serialize)]
struct Inspection<'a> {
    task: TaskView<'a>,
    receipts: Vec<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<Certificate>,
}

pub(super) async fn inspect(settings: &Settings, prefix: &str) -> Outcome {
    let found = with_ledger(settings, async |ledger| {
        let task = ledger.task(ids::task(ledger, prefix).await?).await?;
        Ok((ledger.receipts(&task).await?, ledger.certificate(&task).await?, task))
    });
    let (receipts, certificate, task) = found.await?.ok_or_else(|| ids::not_found(prefix))?;
    print_json(&Inspection { task: task.view(Disclosure::WithoutPhrase), receipts, certificate }).map(|()| 0)
}
