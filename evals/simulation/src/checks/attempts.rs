//! The checks on the attempts of a step: whether one is due, when, and on whose approval.
//!
//! They count attempts and rounds for themselves, and take the cause of a failure from what the world answered. They
//! never read the attempt that the product records on a task.

use melra_core::{
    id::TaskId,
    task::{Ending, Phase, Status, Task},
    time::Timestamp,
};

use crate::{
    adapters::{DispatchResult, RETRY_AFTER_SECONDS},
    features::Feature,
    observed::Attempt,
    promise::Promise,
    run::graph::{RetryOn, Step},
    state::State,
};

/// Where a step, or a lane of steps, stands in one round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StepState {
    /// It has had no attempt that counts.
    Unstarted,
    /// Its newest task has not ended.
    Open,
    /// It has failed, and is due another attempt.
    AwaitingRetry,
    Verified,
    /// It has failed or was cancelled, and is due no other attempt.
    Failed,
}

impl State {
    pub(super) fn status_of(&self, attempt: &Attempt) -> Option<Status> {
        self.store.task(attempt.task).map(Task::status)
    }

    pub(super) fn step_state(&self, step: &Step, round: u32) -> StepState {
        for attempt in self.observed.attempts_of(step).filter(|attempt| !self.is_stray(attempt)) {
            if attempt.ended_at.is_none() {
                return StepState::Open;
            }
            if self.status_of(attempt) == Some(Status::VerifiedSuccess) {
                return StepState::Verified;
            }
        }
        let failures = self.counted_attempts(step, round);
        let has_attempts_left = step.retry.is_some_and(|retry| failures.len() < retry.max_attempts);
        match failures.last() {
            None => StepState::Unstarted,
            Some(last) if has_attempts_left && self.is_retryable(last) => StepState::AwaitingRetry,
            Some(_) => StepState::Failed,
        }
    }

    /// Tells whether an attempt came too late for its node, and has sent nothing.
    ///
    /// Its owner withdraws the claim at once, which ends the task.
    fn is_stray(&self, attempt: &Attempt) -> bool {
        attempt.came_too_late
            && attempt.round == self.observed.round
            && self.world.last_request_of(attempt.task).is_none()
    }

    /// Returns the attempts of a round that have ended, except those that expired or were interrupted.
    fn counted_attempts(&self, step: &Step, round: u32) -> Vec<Attempt> {
        let counts = |attempt: &&Attempt| match self.store.task(attempt.task).map(|task| &task.phase) {
            Some(Phase::Ended { ending: Ending::Lapsed | Ending::Interrupted, .. }) => false,
            _ => attempt.round == round && attempt.ended_at.is_some() && !self.is_stray(attempt),
        };
        self.observed.attempts_of(step).filter(counts).copied().collect()
    }

    /// Tells whether an attempt failed in a way that its step's `retry` covers.
    fn is_retryable(&self, attempt: &Attempt) -> bool {
        let Some(retry) = attempt.step.retry else { return false };
        match self.status_of(attempt) {
            Some(Status::Partial) => retry.on == RetryOn::Everything,
            Some(Status::Failed | Status::BudgetExhausted) => match self.answer_to_change(attempt) {
                None | Some(DispatchResult::Unreachable) => true,
                Some(DispatchResult::Unavailable { .. }) => retry.on != RetryOn::Nothing,
                Some(_) => retry.on == RetryOn::Everything,
            },
            _ => false,
        }
    }

    /// Returns what the world answered to a change, if the change was sent and MELRA came to know that answer.
    fn answer_to_change(&self, attempt: &Attempt) -> Option<DispatchResult> {
        let request = self.world.last_request_of(attempt.task)?;
        (attempt.step.is_change && !attempt.has_required_recovery).then_some(request.result)
    }

    /// Notes what a write of a step's task shows, and checks a new task against its step's earlier ones.
    pub(super) fn check_attempt_write(&mut self, task: &Task) {
        if let Some(position) = self.observed.drafts.iter().position(|draft| draft.task == task.id) {
            let mut attempt = self.observed.drafts.swap_remove(position);
            let node = attempt.step.node;
            attempt.came_too_late = self.is_resent_claim(task)
                && self.logged_state(node).is_some_and(|state| state.status.is_failure())
                && self.has_ended(node);
            if attempt.came_too_late {
                self.count(("races", "items stored after maxFailures ended their node"));
            }
            self.check_new_attempt(attempt);
            self.observed.attempts.push(attempt);
        }

        let Some(attempt) = self.observed.attempts.iter_mut().find(|attempt| attempt.task == task.id) else { return };
        let status = task.status();
        attempt.has_required_recovery |= status == Status::RecoveryRequired;
        attempt.ended_at = status.is_final().then_some(self.now);

        let Attempt { step, round, .. } = *attempt;
        if status == Status::Failed
            && let Some(retry) = step.retry
        {
            self.count_feature(Feature::AttemptsUsedUp, self.counted_attempts(step, round).len() == retry.max_attempts);
        }
    }

    fn check_new_attempt(&mut self, attempt: Attempt) {
        let Attempt { step, round, drafted_at, .. } = attempt;
        let name = &step.name;
        let state = self.step_state(step, round);
        let detail = || format!("{name} gets another task while it is {state:?}");
        let is_settled = !matches!(state, StepState::Open | StepState::Verified);
        self.require(Promise::NoAttemptBesideAnother, is_settled && self.may_take_effect(attempt), detail);
        self.require(Promise::AttemptsExact, state != StepState::Failed, detail);

        let failures = self.counted_attempts(step, round);
        let Some(last_failure) = failures.last() else { return };
        let due_at = self.retry_due_at(last_failure, failures.len());
        let detail = || format!("{name} is tried again {:?} early", due_at.since(drafted_at));
        self.require(Promise::RetryAfterDelay, drafted_at >= due_at, detail);
        self.count_feature(Feature::Retry, true);
        self.count_feature(Feature::RetryAfterRecovery, last_failure.has_required_recovery);
        self.count_feature(Feature::RetryAfterHeader, self.was_asked_to_wait(last_failure));
    }

    /// Tells whether the world has no effect of an earlier attempt that rules `attempt` out.
    ///
    /// An effect that ended as `partial` may be repeated by a retry of the run, or if the step's `on` names its error.
    pub(super) fn may_take_effect(&self, attempt: Attempt) -> bool {
        let may_be_repeated = |earlier: &Attempt| {
            self.status_of(earlier) == Some(Status::Partial)
                && (earlier.round < attempt.round || self.is_retryable(earlier))
        };
        let mut others = self.observed.attempts_of(attempt.step).filter(|other| other.task != attempt.task);
        !attempt.step.is_change || others.all(|other| !self.world.has_effect_of(other.task) || may_be_repeated(other))
    }

    fn was_asked_to_wait(&self, attempt: &Attempt) -> bool {
        self.answer_to_change(attempt) == Some(DispatchResult::Unavailable { has_retry_after: true })
    }

    /// Returns the earliest time for the attempt after `failed`, which is failure number `count` of its round.
    fn retry_due_at(&self, failed: &Attempt, count: usize) -> Timestamp {
        let delay_ms = failed.step.retry.map_or(0, |retry| (retry.delay_ms << (count - 1)).min(retry.max_delay_ms));
        let asked_for_ms = if self.was_asked_to_wait(failed) { RETRY_AFTER_SECONDS * 1000 } else { 0 };
        let stored_end = self.store.task(failed.task).map(|task| task.updated_at);
        // A read may be sent by two processes at once, and the slower one's request can follow its end.
        let request = self.world.last_request_of(failed.task).filter(|_| failed.step.is_change);
        let ended_at = stored_end.max(request.map(|request| request.sent_at)).unwrap_or(failed.drafted_at);
        ended_at.plus_ms(delay_ms.max(asked_for_ms))
    }

    /// Checks that a person agreed, in this round, to the attempt `task` or to another attempt of its step.
    pub(super) fn check_attempt_approval(&mut self, task: TaskId) {
        let Some(Attempt { step, .. }) = self.observed.attempt(task) else { return };
        let round = self.observed.round;
        let is_step_approved = self.observed.attempts_of(step).any(|attempt| self.observed.is_approved(attempt.task));
        let is_carried = !self.observed.is_approved(task);
        let ran_before = self.observed.attempts_of(step).any(|attempt| attempt.round < round);

        let detail = || format!("nobody approved {} in round {round}", step.name);
        self.require(Promise::ApprovalOfSameRound, is_step_approved, detail);
        self.count_feature(Feature::CarriedApproval, is_carried);
        self.count_feature(Feature::ApprovalInLaterRound, ran_before);
    }
}
