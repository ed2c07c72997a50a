//! The checks on a run: as each of its events is written, as each of its changes is claimed, and at the end.
//!
//! A step is named here by its request's goal.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use std::time::Duration;

use melra_core::task::{Status, Task};
use melra_workflows::{Event, EventKind, RunSnapshot, RunStatus};

use crate::{
    promise::Promise,
    run::graph::{Compensation, RandomWorkflow},
    state::State,
};

/// A commit's first send always lands sooner than this after its decision, and a resend never does.
const MIN_RESEND_AGE: Duration = Duration::from_millis(500);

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

        let had_ended = matches!(status_before, Some(RunStatus::VerifiedComplete | RunStatus::Cancelled));
        let is_reopened = had_ended && status_before != self.run_status();
        self.require(Promise::FinalNeverChanges, !is_reopened, || format!("the run changes after {status_before:?}"));
        self.observed.writes += 1;
    }

    /// Checks that a snapshot is what the stored events replay to.
    pub(super) fn check_snapshot_write(&mut self, snapshot: RunSnapshot) {
        self.require(Promise::LogReplays, self.store.replayed == Some(snapshot), || "a snapshot differs".into());
    }

    /// Checks that a step may be claimed now: not in a halted run, and not out of order with a rollback.
    pub(super) fn check_step_claim(&mut self, task: &Task) {
        let step = task.goal();
        self.require(Promise::NoClaimAfterHalt, !self.is_halted(), || format!("{step} is claimed in a halted run"));

        let compensations = self.observed.graph.map_or(&[][..], |graph| &graph.compensations);
        match compensations.iter().find(|compensation| compensation.step == step) {
            Some(claimed) => self.check_compensation_claim(claimed, compensations),
            None => {
                let is_in_time = !self.observed.rolling_back || self.is_resent_claim(task);
                self.require(Promise::KnownBeforeRollback, is_in_time, || format!("{step} starts after a rollback"));
            }
        }
    }

    /// Checks that every outcome is known, that the target was applied, and that every newer effect has been undone.
    fn check_compensation_claim(&mut self, claimed: &Compensation, compensations: &[Compensation]) {
        let Compensation { step, target } = claimed;
        self.observed.rolling_back = true;
        self.count(("races", "compensations claimed"));

        let is_unknown_change = |task: &&Task| {
            let is_open = matches!(task.status(), Status::Running | Status::Verifying | Status::RecoveryRequired);
            task.is_change() && is_open && !self.is_resent_claim(task)
        };
        let unknown = self.store.all_tasks().find(is_unknown_change).map(|task| task.goal().to_owned());
        self.require(Promise::KnownBeforeRollback, unknown.is_none(), || format!("{step} starts beside {unknown:?}"));
        self.require(Promise::RollbackExact, self.is_step_applied(target), || {
            format!("{step} undoes what was not applied")
        });

        let skipped = compensations
            .iter()
            .find(|other| self.was_sent_after_end_of(&other.target, target) && !self.is_step_verified(&other.step));
        self.require(Promise::RollbackNewestFirst, skipped.is_none(), || format!("{step} starts before {skipped:?}"));
    }

    /// Checks, once nothing moves any more, that no step is open and that the run's status is true to its steps.
    pub(crate) fn check_final_run(&mut self, graph: &RandomWorkflow) {
        let open = self.store.all_tasks().find(|task| !task.status().is_final()).map(|task| task.goal().to_owned());
        self.require(Promise::Terminates, open.is_none(), || format!("the step {open:?} is left open"));

        self.check_no_effect_behind_rollback(graph);

        let status = self.run_status();
        let (promise, is_kept, ending) = match status {
            Some(RunStatus::VerifiedComplete) => {
                let is_all_verified = graph.required_steps.iter().all(|step| self.is_step_verified(step));
                (Promise::NoFalseSuccess, is_all_verified && !self.observed.rolling_back, "verified_complete")
            }
            Some(RunStatus::Failed) => {
                let ran_if_needed =
                    |undo: &Compensation| self.is_step_verified(&undo.step) == self.is_step_applied(&undo.target);
                let ending = if self.observed.rolling_back { "failed, rolled back" } else { "failed, nothing to undo" };
                (Promise::RollbackExact, graph.compensations.iter().all(ran_if_needed), ending)
            }
            Some(RunStatus::Cancelled) => (Promise::Terminates, true, "cancelled"),
            Some(RunStatus::RecoveryRequired) => {
                let has_failed = |undo: &Compensation| {
                    self.newest_task_of(&undo.step).is_some() && !self.is_step_verified(&undo.step)
                };
                (Promise::Terminates, graph.compensations.iter().any(has_failed), "stopped by a failed compensation")
            }
            _ => (Promise::Terminates, false, "unfinished"),
        };
        self.require(promise, is_kept, || format!("the run rests as {status:?}"));
        self.count(("runs at rest", ending));
    }

    /// Tells whether a running task is only a claim that was unconfirmed and has landed on a resend.
    ///
    /// Such a claim may land during a rollback, because its owner withdraws it without dispatching.
    /// [`Self::check_no_effect_behind_rollback`] holds the owner to that.
    fn is_resent_claim(&self, task: &Task) -> bool {
        task.status() == Status::Running
            && self.now.since(task.updated_at) >= MIN_RESEND_AGE
            && task.owner().is_some_and(|owner| self.is_alive(owner))
            && !self.world.effects.iter().any(|effect| effect.task == task.id)
    }

    /// Checks that no forward step's effect was sent after the first compensation was planned.
    fn check_no_effect_behind_rollback(&mut self, graph: &RandomWorkflow) {
        let is_compensation = |step: &str| graph.compensations.iter().any(|compensation| compensation.step == step);
        let compensation_tasks = self.store.all_tasks().filter(|task| is_compensation(task.goal()));
        let Some(rollback_began_at) = compensation_tasks.map(|task| task.created_at).min() else { return };

        let mut forward_effects = self.world.effects.iter().filter(|effect| !is_compensation(&effect.intent.name));
        let late = forward_effects.find(|effect| effect.sent_at > rollback_began_at).map(|effect| &effect.intent.name);
        self.require(Promise::KnownBeforeRollback, late.is_none(), || format!("{late:?} is sent after a rollback"));
    }

    fn newest_task_of(&self, step: &str) -> Option<&Task> {
        self.store.all_tasks().rfind(|task| task.goal() == step)
    }

    fn is_step_verified(&self, step: &str) -> bool {
        self.newest_task_of(step).map(Task::status) == Some(Status::VerifiedSuccess)
    }

    /// Tells whether a step had its effect, whether or not all its evidence held.
    fn is_step_applied(&self, step: &str) -> bool {
        matches!(self.newest_task_of(step).map(Task::status), Some(Status::VerifiedSuccess | Status::Partial))
    }

    /// Tells whether the effect of `later` was sent only after `earlier` had ended. Steps that overlap have no order.
    fn was_sent_after_end_of(&self, later: &str, earlier: &str) -> bool {
        let Some(earlier_task) = self.newest_task_of(earlier) else { return false };
        let Some((_, ended_at)) = self.observed.task_end_times.iter().find(|(id, _)| *id == earlier_task.id) else {
            return false;
        };
        let later_effect = self.world.effects.iter().find(|effect| effect.intent.name == later);
        later_effect.is_some_and(|effect| effect.sent_at > *ended_at)
    }
}
