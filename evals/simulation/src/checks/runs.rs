//! The checks on a run: as each of its events is written, as each of its changes is claimed, and at the end.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use melra_core::task::{Status, Task};
use melra_workflows::{Event, EventKind, RunSnapshot, RunStatus};

use crate::{
    features::Feature,
    promise::Promise,
    run::graph::{NodeKind, RandomWorkflow},
    state::State,
};

impl State {
    /// Replays an event as it is stored, and checks that it follows from the earlier ones and reopens no ended run.
    /// `seat` is the slot of the process that writes it.
    pub(super) fn check_event_write(&mut self, seat: usize, event: &Event) {
        self.trace(|| match &event.fact {
            EventKind::NodeChanged { node_id, state, .. } => format!("p{seat} logs {node_id}: {}", state.status),
            EventKind::Created(_) => format!("p{seat} logs the run's creation"),
            kind => format!("p{seat} logs {kind:?}"),
        });
        let status_before = self.run_status();
        if status_before.is_none()
            && let EventKind::Created(draft) = &event.fact
        {
            self.store.replayed = Some((**draft).clone());
        }

        let follows = match &mut self.store.replayed {
            Some(snapshot) => snapshot.run.apply(event).is_ok(),
            None => false,
        };
        self.require(Promise::LogReplays, follows, || format!("event {} does not follow", event.sequence));

        let has_new_status = status_before != self.run_status();
        let had_ended = match status_before {
            Some(RunStatus::VerifiedComplete | RunStatus::Cancelled) => true,
            Some(RunStatus::PartiallyComplete) => !matches!(event.fact, EventKind::Retried(_)),
            _ => false,
        };
        let is_reopened = had_ended && has_new_status;
        self.require(Promise::FinalNeverChanges, !is_reopened, || format!("the run changes after {status_before:?}"));
        self.observed.writes += 1;

        if follows && let Some(graph) = self.observed.graph {
            self.check_event_against_steps(graph, &event.fact);
            if has_new_status {
                self.check_new_status(graph);
            }
        }
    }

    fn check_event_against_steps(&mut self, graph: &RandomWorkflow, event: &EventKind) {
        match event {
            EventKind::NodeChanged { node_id, state, answer, .. } => {
                if let Some(node) = graph.workflow.position(node_id) {
                    self.check_node_change(node, state, answer.is_some());
                }
            }
            EventKind::FailureTolerated { node_id } => {
                if let Some(node) = graph.workflow.position(node_id) {
                    self.check_toleration(node);
                }
            }
            EventKind::Retried(_) => {
                let is_undone = self.is_anything_undone(graph);
                self.require(Promise::RollbackExact, !is_undone, || "the run is retried after a rollback".into());
                self.check_no_effect_behind_rollback(graph);
                // A step that was claimed on its approval before the retry may still be on its way out.
                let is_claimed = |task: &&Task| task.status() == Status::Running && self.observed.is_approved(task.id);
                let claimed: Vec<_> = self.store.all_tasks().filter(is_claimed).map(|task| task.id).collect();
                self.observed.round += 1;
                let round = self.observed.round;
                self.observed.approvals.extend(claimed.into_iter().map(|task| (task, round)));
                self.observed.rolling_back = false;
                self.count_feature(Feature::RunRetried, true);
            }
            _ => {}
        }
    }

    /// Checks that the status which the run has just been given is true to its steps.
    fn check_new_status(&mut self, graph: &RandomWorkflow) {
        match self.run_status() {
            Some(RunStatus::Failed) => self.check_cause_of_rollback("the status failed"),
            Some(RunStatus::PartiallyComplete) => {
                let is_true = self.is_partially_complete(graph);
                self.require(Promise::PartialMeansEnded, is_true, || "the run is called partially_complete".into());
                self.count_feature(Feature::PartiallyComplete, true);
            }
            _ => {}
        }
    }

    /// Tells whether every node has ended, some have failed, and nothing has been undone.
    fn is_partially_complete(&self, graph: &RandomWorkflow) -> bool {
        main_nodes(graph).all(|node| self.has_ended(node))
            && main_nodes(graph).any(|node| self.has_failed(node))
            && !self.is_anything_undone(graph)
    }

    /// Checks that a snapshot is what the stored events replay to.
    pub(super) fn check_snapshot_write(&mut self, snapshot: RunSnapshot) {
        self.require(Promise::LogReplays, self.store.replayed == Some(snapshot), || "a snapshot differs".into());
    }

    /// Checks that a step may be claimed now: not in a halted run, and not out of order with a rollback.
    pub(super) fn check_step_claim(&mut self, task: &Task) {
        let name = task.goal();
        self.require(Promise::NoClaimAfterHalt, !self.is_halted(), || format!("{name} is claimed in a halted run"));

        let Some((graph, step)) = self.observed.graph.zip(self.step_of(task.id)) else { return };
        if let NodeKind::Compensation { target } = graph.nodes[step.node].kind {
            self.check_compensation_claim(graph, step, target);
        } else if !self.is_resent_claim(task) {
            let is_in_time = !self.observed.rolling_back;
            self.require(Promise::KnownBeforeRollback, is_in_time, || format!("{name} starts after a rollback"));
            self.check_step_order(step);
        }
    }

    /// Checks, once nothing moves any more, that no step is open and that the run's status is true to its steps.
    pub(crate) fn check_final_run(&mut self, graph: &RandomWorkflow) {
        let open = self.store.all_tasks().find(|task| !task.status().is_final()).map(|task| task.goal().to_owned());
        self.require(Promise::Terminates, open.is_none(), || format!("the step {open:?} is left open"));

        self.check_no_effect_behind_rollback(graph);

        let status = self.run_status();
        let (promise, is_kept, ending) = match status {
            Some(RunStatus::VerifiedComplete) => {
                let is_all_verified = main_nodes(graph).all(|node| self.has_succeeded(node));
                (Promise::NoFalseSuccess, is_all_verified && !self.is_anything_undone(graph), "verified_complete")
            }
            Some(RunStatus::PartiallyComplete) => {
                (Promise::PartialMeansEnded, self.is_partially_complete(graph), "partially_complete")
            }
            Some(RunStatus::Failed) => {
                let ending = if self.observed.rolling_back { "failed, rolled back" } else { "failed, nothing to undo" };
                (Promise::RollbackExact, self.is_rollback_exact(graph), ending)
            }
            Some(RunStatus::Cancelled) => (Promise::Terminates, true, "cancelled"),
            Some(RunStatus::RecoveryRequired) => {
                let has_failed = graph.compensations().any(|(undo, _)| self.has_failed(undo.node));
                (Promise::Terminates, has_failed, "stopped by a failed compensation")
            }
            _ => (Promise::Terminates, false, "unfinished"),
        };
        self.require(promise, is_kept, || format!("the run rests as {status:?}"));
        self.count(("runs at rest", ending));
    }
}

/// Returns the positions of the nodes that are neither an approval nor a compensation.
fn main_nodes(graph: &RandomWorkflow) -> impl Iterator<Item = usize> {
    (0..graph.nodes.len())
        .filter(|node| !matches!(graph.nodes[*node].kind, NodeKind::Approval { .. } | NodeKind::Compensation { .. }))
}
