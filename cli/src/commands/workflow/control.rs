//! `melra workflow pause`, `suspend`, `cancel` and `resume` decide whether a run may go on. They run no step.

use melra_actors::Kernel;
use melra_core::task::workflow_step::Halt;
use melra_workflows::{Caller, RunStatus};

use super::summary::exit_code_for;
use crate::{
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::with_kernel,
    settings::Settings,
    terminal::print_json,
};

/// Pauses, suspends or cancels a run, and prints it.
pub(super) async fn halt(settings: &Settings, id_prefix: &str, halt: Halt) -> CommandResult {
    let run = with_kernel(settings, async |kernel| {
        let caller = operator_caller(kernel)?;
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        Ok(kernel.halt_workflow(id, halt, caller).await?)
    })
    .await?;

    print_json(&run)?;
    let failed_to_cancel = halt == Halt::Cancelled && run.status != RunStatus::Cancelled;
    Ok(exit_code::success_if(!failed_to_cancel))
}

pub(super) async fn resume(settings: &Settings, id_prefix: &str) -> CommandResult {
    let run = with_kernel(settings, async |kernel| {
        let caller = operator_caller(kernel)?;
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        Ok(kernel.resume_workflow(id, caller).await?)
    })
    .await?;

    print_json(&run)?;
    Ok(exit_code_for(run.status))
}

/// Returns the identity under which a run records what the person at this terminal does.
pub(super) fn operator_caller(kernel: &Kernel) -> Result<Caller, Failure> {
    Ok(Caller::Operator { name: operator()?, mode: kernel.policy().rules.mode })
}
