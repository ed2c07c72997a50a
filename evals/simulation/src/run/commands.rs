//! What a simulated process does when asked to plan, halt, resume or recover a run, in the place of the kernel.

use melra_core::{
    policy::Mode,
    task::{driver::Order, machine::Event, records::key as task_key, workflow_step::Halt},
};
use melra_workflows::{
    AdvanceInputs, Caller, RunLog, RunStatus, WorkflowError,
    coordinator::{RunStore, control},
    records::{self, RunHead},
};

use super::simulated_run::SimulatedRun;
use crate::{catalog::WORKSPACE, process::Process};

/// The simulation stores no definition, so any text will do as its digest.
const DEFINITION_DIGEST: &str = "definition";

impl Process {
    pub(crate) async fn plan_run(&self, run: SimulatedRun) -> Result<(), WorkflowError> {
        let log = RunLog::create(run.id, &run.graph.workflow, DEFINITION_DIGEST, None, self.now())?;
        let head = RunHead::new(WORKSPACE.into(), DEFINITION_DIGEST.into(), log.run());
        let (commit, _) = records::commit(self.new_commit_id(), None, head, &log);
        let landed = self.commit_until_answered(commit).await?;
        self.with_state(|state| state.trace(|| format!("p{} has planned the run, at {:?}", self.slot, landed.version)));
        Ok(())
    }

    /// Pauses a run, or cancels it and then its tasks.
    pub(crate) async fn halt_run(&self, run: SimulatedRun, halt: Halt) -> Result<(), WorkflowError> {
        let halted = control::halt(self, run.id, halt, Caller::Agent).await?;
        self.with_state(|state| state.check_saved_run(&halted));
        if halted.status == RunStatus::Cancelled {
            for step in self.with_state(|state| state.store.tasks_in_index(&task_key::open_steps(run.id))) {
                // A step that cannot be cancelled now does not keep the others from it.
                let _ = self.send_order(step, Order::Apply(Box::new(Event::CancelAsked))).await;
            }
            self.rebuild_run(run).await;
        }
        Ok(())
    }

    pub(crate) async fn resume_run(&self, run: SimulatedRun) -> Result<(), WorkflowError> {
        let resumed = control::resume(self, run.id, Caller::Agent, Mode::default()).await?;
        self.with_state(|state| state.check_saved_run(&resumed));
        Ok(())
    }

    /// Rebuilds the run if it has a lease. The driver declines if the lease's owner is alive.
    pub(crate) async fn recover_run(&self, run: SimulatedRun) {
        if self.with_state(|state| state.store.entry(&run.lease_key()).is_some()) {
            self.rebuild_run(run).await;
        }
    }

    async fn rebuild_run(&self, run: SimulatedRun) {
        self.coordinate_run(run, None, AdvanceInputs::empty(Mode::default())).await;
    }
}
