//! `melra workflow pause`, `suspend`, `cancel`, `resume` and `retry` decide whether a run may go on. They run no step.

use melra_actors::Kernel;
use melra_core::task::workflow_step::Halt;
use melra_workflows::{Caller, RunStatus};

use super::{
    args::Brief,
    brief::BriefRun,
    summary::{exit_code_for, list_names, load_mode_flag},
};
use crate::{
    args::Global,
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::with_kernel,
    settings::Settings,
    terminal::{notice, print, print_json, report::short_id, wants_report},
};

/// Pauses, suspends or cancels a run, and prints it.
pub(super) async fn halt(settings: &Settings, id_prefix: &str, halt: Halt) -> CommandResult {
    let view = with_kernel(settings, async |kernel| {
        let caller = operator_caller(kernel)?;
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        Ok(kernel.ledger().view_run(kernel.halt_workflow(id, halt, caller).await?).await?)
    })
    .await?;

    print_json(&view)?;
    let failed_to_cancel = halt == Halt::Cancelled && view.run.status != RunStatus::Cancelled;
    Ok(exit_code::success_if(!failed_to_cancel))
}

pub(super) async fn resume(settings: &Settings, id_prefix: &str) -> CommandResult {
    let view = with_kernel(settings, async |kernel| {
        let caller = operator_caller(kernel)?;
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        Ok(kernel.ledger().view_run(kernel.resume_workflow(id, caller).await?).await?)
    })
    .await?;

    print_json(&view)?;
    Ok(exit_code_for(view.run.status))
}

/// Reopens a run that has failed, and says what will and what will not run again.
pub(super) async fn retry(settings: &Settings, id_prefix: &str, brief: Brief, global: &Global) -> CommandResult {
    let retried = with_kernel(settings, async |kernel| {
        let caller = operator_caller(kernel)?;
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        Ok(kernel.ledger().view_retried(kernel.retry_workflow(id, caller).await?).await?)
    })
    .await?;
    let mode_flag = load_mode_flag(settings, retried.run.run.id).await?;
    if !retried.stale.is_empty() {
        let stale = list_names(&retried.stale);
        notice(&format!("These used the results of a reopened node, and will not see its new ones: {stale}."));
    }

    if brief.is_brief {
        print_json(&BriefRun::new(&retried.run, mode_flag))?;
    } else if wants_report(global) {
        let (reopened, id) = (list_names(&retried.reopened), short_id(retried.run.run.id));
        print(&format!(
            "Reopened {reopened}. What was verified will not run again. Next: melra workflow run {id}{mode_flag}"
        ))?;
    } else {
        print_json(&retried)?;
    }
    Ok(exit_code::SUCCESS)
}

/// Returns the identity under which a run records what the person at this terminal does.
pub(super) fn operator_caller(kernel: &Kernel) -> Result<Caller, Failure> {
    Ok(Caller::Operator { name: operator()?, mode: kernel.policy().rules.mode })
}
