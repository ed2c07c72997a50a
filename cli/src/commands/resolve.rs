//! `melra resolve` records what an operator found out about a task whose outcome is unknown.

use melra_actors::Report;
use melra_core::task::reconcile::{Applied, Resolution};

use crate::{
    args::parse_note, environment::operator, exit_code, failure::CommandResult, ids, session::with_kernel,
    settings::Settings, terminal::print_json,
};

// The arguments of `melra resolve`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Resolve {
    /// The task's id, or at least its first 8 characters
    task_id: String,
    /// applied or not-applied
    #[arg(long)]
    outcome: Applied,
    /// How you know, for the receipt
    #[arg(long, value_parser = parse_note)]
    note: Option<String>,
}

pub(crate) async fn resolve(settings: &Settings, arguments: Resolve) -> CommandResult {
    let resolution = Resolution { outcome: arguments.outcome, note: arguments.note, operator: operator()? };
    let report = with_kernel(settings, async |kernel| {
        let id = ids::find_task_to_change(kernel.ledger(), &arguments.task_id).await?;
        Ok(kernel.resolve(id, resolution).await?)
    })
    .await?;

    let report_without_receipt = Report { receipt: None, ..report };
    print_json(&report_without_receipt.view(None))?;
    Ok(exit_code::SUCCESS)
}
