//! The checks on a rollback: why it begins, what it undoes, and in which order.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use std::time::Duration;

use melra_core::{
    task::{Status, Task},
    time::Timestamp,
};

use super::attempts::StepState;
use crate::{
    features::Feature,
    observed::Attempt,
    promise::Promise,
    run::graph::{NodeKind, RandomWorkflow, Step},
    state::State,
};

/// A commit's first send always lands sooner than this after its decision, and a resend never does.
const MIN_RESEND_AGE: Duration = Duration::from_millis(500);

impl State {
    /// Checks that a node without `continueOnError` has failed in this round. `consequence` is what needs that cause.
    pub(super) fn check_cause_of_rollback(&mut self, consequence: &str) {
        let is_cause = |position: usize| {
            let node = &self.nodes()[self.step_owner(position)];
            !node.is_compensation() && !node.continues_on_error && self.has_failed(position)
        };
        let has_cause = (0..self.nodes().len()).any(is_cause);
        let detail = || format!("{consequence} follows no failure that stops the run");
        self.require(Promise::ToleratedFailureGoesOn, has_cause, detail);
    }

    /// Checks that every outcome is known, that the target was applied, and that every newer effect has been undone.
    pub(super) fn check_compensation_claim(&mut self, graph: &RandomWorkflow, undo: &Step, target: usize) {
        let name = &undo.name;
        self.observed.rolling_back = true;
        self.count(("races", "compensations claimed"));
        self.count_feature(Feature::ItemCompensation, matches!(graph.nodes[target].kind, NodeKind::ForEach { .. }));
        self.check_cause_of_rollback(name);

        let is_unknown_change = |task: &&Task| {
            let is_open = matches!(task.status(), Status::Running | Status::Verifying | Status::RecoveryRequired);
            task.is_change() && is_open && !self.is_resent_claim(task)
        };
        let unknown = self.store.all_tasks().find(is_unknown_change).map(|task| task.goal().to_owned());
        self.require(Promise::KnownBeforeRollback, unknown.is_none(), || format!("{name} starts beside {unknown:?}"));
        let is_applied = self.is_lane_applied(target, undo.lane);
        self.require(Promise::RollbackExact, is_applied, || format!("{name} undoes what was not applied"));

        let is_skipped = |(other, other_target): &(&Step, usize)| {
            !self.is_undone(other) && self.is_newer((*other_target, other.lane), (target, undo.lane))
        };
        let skipped = graph.compensations().find(is_skipped).map(|(other, _)| &other.name);
        self.require(Promise::RollbackNewestFirst, skipped.is_none(), || format!("{name} starts before {skipped:?}"));
    }

    /// Tells whether a running task is only a claim that was unconfirmed and has landed on a resend.
    ///
    /// Such a claim may land during a rollback, because its owner withdraws it without dispatching.
    /// [`Self::check_no_effect_behind_rollback`] holds the owner to that.
    pub(super) fn is_resent_claim(&self, task: &Task) -> bool {
        task.status() == Status::Running
            && self.now.since(task.updated_at) >= MIN_RESEND_AGE
            && task.owner().is_some_and(|owner| self.is_alive(owner))
            && !self.world.has_effect_of(task.id)
    }

    /// Checks that no forward step's effect was sent after the first compensation of this round was planned.
    pub(super) fn check_no_effect_behind_rollback(&mut self, graph: &RandomWorkflow) {
        let is_compensation = |step: &Step| graph.nodes[step.node].is_compensation();
        let in_this_round = self.observed.attempts.iter().filter(|attempt| attempt.round == self.observed.round);
        let compensations = in_this_round.filter(|attempt| is_compensation(attempt.step));
        let Some(rollback_began_at) = compensations.map(|attempt| attempt.drafted_at).min() else { return };

        let is_forward = |name: &str| !graph.step_named(name).is_some_and(is_compensation);
        let mut forward_effects = self.world.effects.iter().filter(|effect| is_forward(&effect.intent.name));
        let late = forward_effects.find(|effect| effect.sent_at > rollback_began_at).map(|effect| &effect.intent.name);
        self.require(Promise::KnownBeforeRollback, late.is_none(), || format!("{late:?} is sent after a rollback"));
    }

    /// Tells whether just those lanes that were applied have been undone.
    pub(super) fn is_rollback_exact(&self, graph: &RandomWorkflow) -> bool {
        graph.compensations().all(|(undo, target)| self.is_undone(undo) == self.is_lane_applied(target, undo.lane))
    }

    /// Tells whether the world has had an effect of any compensation.
    pub(super) fn is_anything_undone(&self, graph: &RandomWorkflow) -> bool {
        let mut effects = self.world.effects.iter();
        effects.any(|effect| graph.compensations().any(|(undo, _)| undo.name == effect.intent.name))
    }

    fn is_undone(&self, undo: &Step) -> bool {
        self.step_state(undo, self.observed.round) == StepState::Verified
    }

    /// Tells whether an attempt had its effect, or ended as `partial`, which MELRA cannot tell from having had it.
    fn is_applied(&self, attempt: &Attempt) -> bool {
        let is_believed = matches!(self.status_of(attempt), Some(Status::VerifiedSuccess | Status::Partial));
        is_believed || (attempt.step.is_change && self.world.has_effect_of(attempt.task))
    }

    /// Returns the applied attempts of one lane of a node, or with `None` of all its lanes.
    fn applied_attempts(&self, node: usize, lane: Option<usize>) -> impl Iterator<Item = &Attempt> {
        let is_wanted = move |step: &Step| step.node == node && lane.is_none_or(|lane| lane == step.lane);
        self.observed.attempts.iter().filter(move |attempt| is_wanted(attempt.step) && self.is_applied(attempt))
    }

    fn is_lane_applied(&self, node: usize, lane: usize) -> bool {
        self.applied_attempts(node, Some(lane)).any(|attempt| attempt.step.is_change)
    }

    /// Tells whether a change of the lane `later` was sent only after `earlier` had ended. Each is a node and a lane.
    ///
    /// Steps that overlap have no order. A node is undone as a whole and before its ancestors, which a retry of the run
    /// may have applied after it. So against another node it counts as ended once all of those have.
    fn is_newer(&self, later: (usize, usize), earlier: (usize, usize)) -> bool {
        let end_of = |node, lane| self.applied_attempts(node, lane).filter_map(|attempt| attempt.ended_at).max();
        let (node, lane) = earlier;
        let ended_at: Option<Timestamp> = if later.0 == node {
            end_of(node, Some(lane))
        } else {
            self.nodes()[node].ancestors.iter().chain([&node]).filter_map(|node| end_of(*node, None)).max()
        };
        let changes = self.applied_attempts(later.0, Some(later.1)).filter(|attempt| attempt.step.is_change);
        let sent_at = changes.filter_map(|attempt| Some(self.world.last_request_of(attempt.task)?.sent_at)).max();
        ended_at.is_some() && sent_at > ended_at
    }
}
