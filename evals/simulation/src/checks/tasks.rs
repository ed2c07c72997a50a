//! The promises about tasks.

use melra_core::{
    id::TaskId,
    policy::grants::Usage,
    store::{Entry, Version},
    task::{
        Phase, Status, Task,
        records::{Stored, key},
    },
};

use super::Promise;
use crate::{
    catalog::{ALLOWANCE, GRANT, Intent, Kind, Meter},
    state::State,
};

impl State {
    pub(crate) fn check_dispatch(&mut self, seat: usize, id: TaskId, intent: &Intent) {
        let name = &intent.name;
        let is_change = intent.kind != Kind::Read;
        if is_change || self.regime.meter != Meter::None {
            let stored = self.store.task(id).map(|task| &task.phase);
            let me = self.seats[seat].id;
            let claimed = matches!(stored, Some(Phase::Running(claim)) if claim.owner == me);
            self.require(Promise::Claimed, claimed, || format!("p{seat} dispatches {name} with no stored claim"));
        }
        let approved = !is_change || self.regime.standing || self.witness.consents.contains(&id);
        self.require(Promise::Approved, approved, || format!("nobody approved {name}"));
    }

    pub(crate) fn check_effect(&mut self, intent: &Intent) {
        let times = self.world.effects.iter().filter(|effect| effect.intent.name == intent.name).count();
        let once = times == 1 || intent.kind == Kind::Read;
        self.require(Promise::Once, once, || format!("{} is applied {times} times", intent.name));
        if self.regime.meter != Meter::None {
            let paid_for = self.store.all().filter(|task| self.world.was_reached_by(task.id)).count() as u64;
            self.require(Promise::WithinGrant, paid_for <= ALLOWANCE, || format!("it paid for {paid_for} tasks"));
        }
    }

    /// What a caller is told must be on disk by then. That it stays there is checked on every write.
    pub(crate) fn check_reply(&mut self, told: &Task) {
        let stored = self.store.task(told.id);
        let kept = stored.is_some_and(|stored| !told.status().is_final() || stored.phase == told.phase)
            && told.receipt_ids.iter().all(|id| self.store.entry(&key::receipt(*id)).is_some());
        self.require(Promise::Durable, kept, || format!("{} is reported {} unstored", told.goal(), told.status()));
    }

    pub(super) fn task_written(&mut self, seat: usize, task: Task, version: Version) {
        let name = task.goal();
        let status = task.status();
        self.note(|| format!("p{seat} commits {name}: {status} {}", task.notes.error.as_deref().unwrap_or_default()));
        let before = self.store.task(task.id);
        let was = before.map(Task::status);
        let keeps_receipts = before.is_none_or(|before| task.receipt_ids.starts_with(&before.receipt_ids));
        self.require(Promise::Final, !was.is_some_and(Status::is_final), || format!("{name} changes after {was:?}"));
        self.require(Promise::Durable, keeps_receipts, || format!("{name} loses a receipt"));
        if status == Status::Running && was != Some(status) && task.is_change() && task.step.is_some() {
            self.step_claimed(&task);
        }
        if status.is_final() {
            self.witness.ends.push((task.id, self.now));
        }
        if was == Some(Status::RecoveryRequired) && status.is_final() {
            self.count(("parked tasks settled as", status.name()));
        }
        self.witness.changes += 1;
        let stored = Stored { value: task, version };
        match self.store.tasks.iter_mut().find(|known| known.value.id == stored.value.id) {
            Some(known) => *known = stored,
            None => self.store.tasks.push(stored),
        }
    }

    pub(crate) fn check_tasks_at_rest(&mut self) {
        let tasks = std::mem::take(&mut self.store.tasks);
        tasks.iter().for_each(|stored| self.check_task_at_rest(&stored.value));
        for &status in Status::ALL {
            let actual = tasks.iter().filter(|stored| stored.value.status() == status).count();
            let tally = self.store.entry(&key::tally(status)).and_then(Entry::count).unwrap_or(0);
            let agrees = tally == actual as i64 && self.store.keys(&key::by_status(status)).count() == actual;
            self.require(Promise::Indexed, agrees, || format!("{actual} tasks are {status}, and the tally is {tally}"));
        }
        if self.regime.meter != Meter::None {
            let drawn = self.store.read::<Usage>(&key::usage(GRANT)).map_or(0, |usage| usage.value.operations);
            let used = tasks.iter().filter(|stored| self.world.was_reached_by(stored.value.id)).count() as u64;
            let within = (used..=ALLOWANCE).contains(&drawn);
            self.require(Promise::WithinGrant, within, || format!("{used} tasks used it, and {drawn} drew on it"));
        }
        self.store.tasks = tasks;
    }

    fn check_task_at_rest(&mut self, task: &Task) {
        let intent = self.catalog.named(task.goal());
        let status = task.status();
        let reached = self.world.was_reached_by(task.id);
        let (promise, kept) = match status {
            Status::VerifiedSuccess => (Promise::TrueSuccess, reached),
            Status::Running | Status::Verifying | Status::WaitingUser => (Promise::Rests, false),
            Status::RecoveryRequired => (
                Promise::Settles,
                intent.kind == Kind::Post || intent.kind == Kind::File && !self.world.meddlings.is_empty(),
            ),
            // It says that the change was sent, and no more.
            Status::Partial => (Promise::TrueSuccess, matches!(intent.kind, Kind::Witnessed | Kind::File)),
            _ => (Promise::TrueFailure, !reached || intent.kind == Kind::Read),
        };
        self.require(promise, kept, || format!("{} rests as {status}; effect: {reached}", intent.name));
        let certified =
            !status.is_final() || key::current_certificate(task).is_some_and(|key| self.store.entry(&key).is_some());
        let receipted = !(reached && task.is_change() && task.receipt_ids.is_empty());
        self.require(Promise::Durable, certified && receipted, || format!("{} lacks its papers", intent.name));
        self.count(("tasks at rest", status.name()));
    }
}
