//! What a simulated process does when asked to plan, halt, resume, retry or recover a run, in the place of the kernel.

use std::future::ready;

use melra_core::{
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    store::Commit,
    task::{
        driver::Order,
        machine::{Event, SharedRecords},
        records::key as task_key,
        workflow_step::Halt,
    },
};
use melra_workflows::{
    AdvanceInputs, Caller, RunLog, RunStatus, WorkflowError,
    coordinator::{RunStore, control, retry_run, withdrawal_commit},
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
            for step in self.open_steps(run) {
                // A step that cannot be cancelled now does not keep the others from it.
                let _ = self.send_order(step, Order::Apply(Box::new(Event::CancelAsked))).await;
            }
            // If the run has a live coordinator, the rebuild is declined, and that coordinator records how the steps end.
            let _ = self.rebuild_run(run).await;
        }
        Ok(())
    }

    pub(crate) async fn resume_run(&self, run: SimulatedRun) -> Result<(), WorkflowError> {
        let resumed = control::resume(self, run.id, Caller::Agent, Mode::default()).await?;
        self.with_state(|state| state.check_saved_run(&resumed));
        Ok(())
    }

    /// Rebuilds a run, and then begins its next round and cancels its waiting steps in one commit.
    pub(crate) async fn retry_run(&self, run: SimulatedRun) -> Result<(), WorkflowError> {
        self.rebuild_run(run).await?;
        let withdrawals = || ready(self.withdrawals(run));
        let retried = retry_run(self, run.id, &run.graph.workflow, Caller::Agent, withdrawals).await?;
        self.with_state(|state| state.check_saved_run(&retried.run));
        Ok(())
    }

    /// Builds the commits that cancel those steps of a run that have not started.
    fn withdrawals(&self, run: SimulatedRun) -> Result<Vec<Commit>, Refusal> {
        let mut commits = Vec::new();
        for step in self.open_steps(run) {
            let id = self.new_commit_id();
            commits.extend(self.with_state(|state| {
                let stored = state.store.stored_task(step).cloned().ok_or(Refusal::TaskNotFound)?;
                let plan = &state.catalog.intent_named(stored.value.goal()).plan;
                let shared = SharedRecords::default();
                state.with_transition_context(self.slot, plan, &shared, |context| {
                    withdrawal_commit(id, &stored, context)
                })
            })?);
        }
        Ok(commits)
    }

    /// Rebuilds the run if it has a lease. The driver declines if the lease's owner is alive.
    pub(crate) async fn recover_run(&self, run: SimulatedRun) {
        if self.with_state(|state| state.store.entry(&run.lease_key()).is_some()) {
            let _ = self.rebuild_run(run).await;
        }
    }

    async fn rebuild_run(&self, run: SimulatedRun) -> Result<(), WorkflowError> {
        self.coordinate_run(run, None, AdvanceInputs::empty(Mode::default())).await
    }

    fn open_steps(&self, run: SimulatedRun) -> Vec<TaskId> {
        self.with_state(|state| state.store.tasks_in_index(&task_key::open_steps(run.id)))
    }
}
