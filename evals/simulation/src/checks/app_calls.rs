//! Checks the promises about the calls that an agent app runs itself.

use melra_core::{
    id::TaskId,
    task::{Status, Task, app_call::CallKey},
};

use crate::{promise::Promise, state::State};

impl State {
    /// Checks the tasks with which the hooks of one call let it go ahead. The outcomes of `unknown_before`, which have
    /// the same effect, were not known when the call began.
    pub(crate) fn check_app_go_ahead(&mut self, tasks: &[Task], unknown_before: &[TaskId]) {
        let Some(task) = tasks.first() else { return };
        let name = task.goal();
        let is_closed = |task: &Task| self.store.task(task.id).is_some_and(|stored| !stored.receipt_ids.is_empty());
        let is_claimed = is_closed(task) || self.store.task(task.id).is_some_and(Task::is_with_app);
        let is_one_task = tasks.iter().all(|other| other.id == task.id) || tasks.iter().any(is_closed);
        let is_unknown = |id: &TaskId| *id != task.id && self.store.task(*id).is_some_and(|t| !t.status().is_final());
        let may_repeat = unknown_before.iter().any(is_unknown);
        let has_consent = task.was_asked_in_app() || self.observed.is_approved(task.id);

        self.require(Promise::ClaimBeforeDispatch, is_claimed, || format!("{name} goes ahead with no stored claim"));
        self.require(Promise::IndexesAgree, is_one_task, || format!("one call of {name} has two tasks"));
        let is_approved = has_consent || self.variant.has_standing_approval;
        self.require(Promise::ApprovalBeforeDispatch, is_approved, || format!("nobody approved {name}"));
        self.require(Promise::AtMostOnce, has_consent || !may_repeat, || format!("{name} may be repeated unasked"));
    }

    /// Checks that a call which is about to run does not share a task, and so an approval, with an earlier one.
    pub(crate) fn check_app_effect(&mut self, task: &Task, key: &CallKey) {
        // Without ids, a repeat cannot be told from a second delivery. That is allowed only where it is harmless.
        let is_harmless = task.was_asked_in_app() || task.notes.approved_by.is_none() && !task.reaches_outward();
        let is_kept = !self.world.has_effect_of(task.id) || matches!(key, CallKey::Content(_)) && is_harmless;
        self.require(Promise::AtMostOnce, is_kept, || format!("two calls of {} run as one task", task.goal()));
    }

    /// Checks that the last status of an app's call tells the truth about the world.
    pub(super) fn check_final_app_call(&mut self, task: &Task) {
        let status = task.status();
        let has_effect = self.world.has_effect_of(task.id);
        let detail = || format!("{} rests as {status}; effect: {has_effect}", task.goal());
        match status {
            Status::VerifiedSuccess => self.require(Promise::NoFalseSuccess, has_effect, detail),
            Status::Running | Status::Verifying => self.require(Promise::Terminates, false, detail),
            Status::RecoveryRequired => self.require(Promise::ReconcilesUnaided, task.reaches_outward(), detail),
            Status::Partial => {}
            _ => {
                let denies_effect = task.reaches_outward() || task.receipt_ids.is_empty();
                self.require(Promise::NoFalseFailure, !(has_effect && denies_effect), detail);
            }
        }
    }
}
