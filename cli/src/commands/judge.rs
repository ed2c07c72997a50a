//! `melra judge` records an operator's answer to a question about a task's outcome that MELRA cannot check itself.

use melra_actors::Report;
use melra_core::{
    id::JudgementId,
    task::judgement::{self, Opinion, Verdict},
};

use crate::{
    args::parse_note, environment::operator, exit_code, failure::CommandResult, ids, session::with_kernel,
    settings::Settings, terminal::print_json,
};

// The arguments of `melra judge`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Judge {
    /// The task's id, or at least its first 8 characters
    task_id: String,
    /// The question's judgementId
    #[arg(long, value_name = "ID")]
    judgement: JudgementId,
    /// yes, no or cannot_tell
    #[arg(long)]
    verdict: Verdict,
    /// Why, for the certificate
    #[arg(long, value_parser = parse_note)]
    rationale: Option<String>,
}

pub(crate) async fn judge(settings: &Settings, arguments: Judge) -> CommandResult {
    let opinion = Opinion {
        judgement_id: arguments.judgement,
        verdict: arguments.verdict,
        rationale: arguments.rationale,
        judge: judgement::Judge::Operator(operator()?),
    };
    let report = with_kernel(settings, async |kernel| {
        let id = ids::find_task_to_change(kernel.ledger(), &arguments.task_id).await?;
        Ok(kernel.judge(id, opinion).await?)
    })
    .await?;

    let report_without_receipt = Report { receipt: None, ..report };
    print_json(&report_without_receipt.view(None))?;
    Ok(exit_code::SUCCESS)
}
