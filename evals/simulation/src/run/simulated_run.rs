//! The one run that a workflow scenario is about, and what the simulation knows of its state.

use melra_core::id::RunId;
use melra_workflows::{Run, RunStatus, records::key};

use super::graph::RandomWorkflow;
use crate::{catalog::WORKSPACE, promise::Promise, state::State};

/// The run of a workflow scenario: its id and its workflow.
#[derive(Clone, Copy)]
pub(crate) struct SimulatedRun {
    pub id: RunId,
    pub graph: &'static RandomWorkflow,
}

impl SimulatedRun {
    /// Returns the store key of the run's lease.
    pub(crate) fn lease_key(self) -> String {
        key::lease(WORKSPACE, self.id)
    }
}

impl State {
    /// Returns the status that the stored events replay to, or `None` if the run has not been planned.
    pub(crate) fn run_status(&self) -> Option<RunStatus> {
        self.store.replayed.as_ref().map(|snapshot| snapshot.run.status)
    }

    /// Tells whether the stored run is paused, suspended or cancelled.
    pub(crate) fn is_halted(&self) -> bool {
        self.run_status().and_then(RunStatus::halt).is_some()
    }

    /// Checks that the stored events replay to `saved`, which is the run as its writer has it in memory.
    pub(super) fn check_saved_run(&mut self, saved: &Run) {
        // Another process may have added to the log while the reply to the commit was on its way.
        let replayed = self.store.replayed.as_ref().map(|snapshot| &snapshot.run);
        let agrees = replayed.is_some_and(|replayed| replayed.state_version > saved.state_version || replayed == saved);
        self.require(Promise::LogReplays, agrees, || "the log replays to another run than its writer has".into());
    }
}
