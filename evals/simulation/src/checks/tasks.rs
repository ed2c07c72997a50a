//! Checks the promises about tasks.
//!
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use melra_core::{
    id::TaskId,
    policy::grants::Usage,
    store::{Entry, Version},
    task::{
        Phase, Status, Task,
        records::{Stored, key},
    },
};

use crate::{
    catalog::{GRANT_ID, GrantLimit, Intent, IntentKind, TASKS_PER_GRANT},
    promise::Promise,
    state::State,
};

impl State {
    fn has_limited_grant(&self) -> bool {
        self.variant.grant_limit != GrantLimit::None
    }

    /// How many tasks have had an effect on the world.
    fn count_tasks_with_effect(&self) -> u64 {
        self.store.all_tasks().filter(|task| self.world.has_effect_of(task.id)).count() as u64
    }

    /// Checks that the process in `slot` has the stored claim and the approval that a dispatch needs.
    pub(crate) fn check_dispatch(&mut self, slot: usize, id: TaskId, intent: &Intent) {
        let name = &intent.name;
        let is_change = intent.kind != IntentKind::Read;
        let is_apps = IntentKind::OF_APPS.contains(&intent.kind);
        self.require(Promise::AtMostOnce, !is_apps, || format!("p{slot} dispatches {name}, which is an app's to run"));

        // A read needs a claim only if it is charged to a grant.
        if is_change || self.has_limited_grant() {
            let stored_phase = self.store.task(id).map(|task| &task.phase);
            let is_claimed = matches!(stored_phase, Some(Phase::Running(claim)) if claim.owner == self.slots[slot].id);
            let detail = || format!("p{slot} dispatches {name} with no stored claim");
            self.require(Promise::ClaimBeforeDispatch, is_claimed, detail);
        }

        if !is_change || self.variant.has_standing_approval {
            return;
        }
        if self.step_of(id).is_some() {
            self.check_attempt_approval(id);
        } else {
            let is_approved = self.observed.is_approved(id);
            self.require(Promise::ApprovalBeforeDispatch, is_approved, || format!("nobody approved {name}"));
        }
    }

    /// Checks that the effect which has just happened is no repeat, and is within the grant.
    pub(crate) fn check_effect(&mut self, task: TaskId, intent: &Intent) {
        let times = self.world.effects.iter().filter(|effect| effect.intent.name == intent.name).count();
        let is_first_of_task = self.world.effects.iter().filter(|effect| effect.task == task).count() == 1;
        let is_change = intent.kind != IntentKind::Read;
        let repeats_partial = is_change
            && times > 1
            && is_first_of_task
            && self.observed.attempt(task).is_some_and(|attempt| self.may_take_effect(attempt));
        if repeats_partial {
            self.count(("batch work", "partial changes applied again, as asked"));
        }
        let is_kept = times == 1 || !is_change || repeats_partial;
        self.require(Promise::AtMostOnce, is_kept, || format!("{} is applied {times} times", intent.name));

        if self.has_limited_grant() {
            let paid_for = self.count_tasks_with_effect();
            self.require(Promise::WithinGrant, paid_for <= TASKS_PER_GRANT, || format!("it paid for {paid_for} tasks"));
        }
    }

    /// Checks that what a caller is told is in the store by then. That it stays there is checked on every write.
    pub(crate) fn check_reply(&mut self, reported: &Task) {
        let status = reported.status();
        let stored = self.store.task(reported.id);
        let is_stored = stored.is_some_and(|stored| !status.is_final() || stored.phase == reported.phase);
        let has_receipts = reported.receipt_ids.iter().all(|id| self.store.entry(&key::receipt(*id)).is_some());
        let detail = || format!("{} is reported {status} unstored", reported.goal());
        self.require(Promise::Durable, is_stored && has_receipts, detail);
    }

    /// Checks a task's new record against its last one, and keeps the decoded copy for the store.
    pub(super) fn check_task_write(&mut self, slot: usize, task: Task, version: Version) {
        let name = task.goal();
        let status = task.status();
        self.trace(|| format!("p{slot} commits {name}: {status} {}", task.notes.error.as_deref().unwrap_or_default()));

        let before = self.store.task(task.id);
        let old_status = before.map(Task::status);
        let keeps_receipts = before.is_none_or(|before| task.receipt_ids.starts_with(&before.receipt_ids));
        let was_final = old_status.is_some_and(Status::is_final);
        self.require(Promise::FinalNeverChanges, !was_final, || format!("{name} changes after {old_status:?}"));
        self.require(Promise::Durable, keeps_receipts, || format!("{name} loses a receipt"));

        self.check_attempt_write(&task);
        let is_claim = status == Status::Running && old_status != Some(Status::Running);
        if is_claim && task.is_change() && task.step.is_some() {
            self.check_step_claim(&task);
        }

        self.observed.writes += 1;
        if status.is_final() && old_status == Some(Status::RecoveryRequired) {
            self.count(("parked tasks settled as", status.name()));
        }

        let stored = Stored { value: task, version };
        match self.store.tasks.iter_mut().find(|known| known.value.id == stored.value.id) {
            Some(known) => *known = stored,
            None => self.store.tasks.push(stored),
        }
    }

    /// Checks every task, the indexes and the grant's usage at the end of a schedule.
    pub(crate) fn check_final_tasks(&mut self) {
        // The tasks are taken out for a moment, because recording a violation borrows the whole state.
        let tasks = std::mem::take(&mut self.store.tasks);
        for stored in &tasks {
            self.check_final_task(&stored.value);
        }
        self.store.tasks = tasks;

        for &status in Status::ALL {
            let actual = self.store.all_tasks().filter(|task| task.status() == status).count();
            let tally = self.store.entry(&key::tally(status)).and_then(Entry::count).unwrap_or(0);
            let indexed = self.store.keys(&key::by_status(status)).count();
            let agree = tally == actual as i64 && indexed == actual;
            let detail = || format!("{actual} tasks are {status}, and the tally is {tally}");
            self.require(Promise::IndexesAgree, agree, detail);
        }

        if self.has_limited_grant() {
            let charged = self.store.read::<Usage>(&key::usage(GRANT_ID)).map_or(0, |usage| usage.value.operations);
            let used = self.count_tasks_with_effect();
            let is_within = (used..=TASKS_PER_GRANT).contains(&charged);
            self.require(Promise::WithinGrant, is_within, || format!("{used} tasks used it, and {charged} drew on it"));
        }
    }

    /// Checks that a task's last status tells the truth about the world, and that the task has its records.
    fn check_final_task(&mut self, task: &Task) {
        let intent = self.catalog.intent_named(task.goal());
        let status = task.status();
        let has_effect = self.world.has_effect_of(task.id);

        let detail = || format!("{} rests as {status}; effect: {has_effect}", intent.name);
        match status {
            _ if task.app_call().is_some() => self.check_final_app_call(task),
            Status::VerifiedSuccess => {
                // The evidence of a step may be that of an earlier attempt, which ended as `partial`.
                let has_earlier_effect = self.step_of(task.id).is_some_and(|step| {
                    let mut attempts = self.observed.attempts_of(step);
                    step.is_change && attempts.any(|attempt| self.world.has_effect_of(attempt.task))
                });
                self.require(Promise::NoFalseSuccess, has_effect || has_earlier_effect, detail)
            }
            Status::Running | Status::Verifying | Status::WaitingUser => {
                self.require(Promise::Terminates, false, detail)
            }
            Status::RecoveryRequired => {
                let is_overwritten_file = intent.kind == IntentKind::File && self.world.were_files_overwritten();
                let needs_operator = intent.kind == IntentKind::Post || is_overwritten_file;
                self.require(Promise::ReconcilesUnaided, needs_operator, detail);
            }
            // This status says only that the change was sent, and that MELRA could not confirm it.
            Status::Partial => self.require(Promise::NoFalseSuccess, intent.kind.is_verified_independently(), detail),
            _ => self.require(Promise::NoFalseFailure, !has_effect || intent.kind == IntentKind::Read, detail),
        }

        let has_certificate = key::current_certificate(task).is_some_and(|key| self.store.entry(&key).is_some());
        let lacks_certificate = status.is_final() && !has_certificate;
        let lacks_receipt = has_effect && task.is_change() && task.receipt_ids.is_empty();
        let detail = || format!("{} lacks its receipt or certificate", intent.name);
        self.require(Promise::Durable, !lacks_certificate && !lacks_receipt, detail);
        self.count(("tasks at rest", status.name()));
    }
}
