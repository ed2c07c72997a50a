//! The stored schedule that says when each task of unknown outcome is next reconciled unasked, and by which process.
//!
//! A task that comes to require recovery is listed in its workspace's [`key::open`] index. Recovery moves it from there
//! to the schedule, whose keys sort by due time. A process takes a check by moving the entry to its next due time. That
//! commit expects the entry's version, so only one process gets each check.
//!
//! The task's own commits never touch the schedule. The entry of a task that has settled is removed when it falls due.

use super::{
    Phase, Task,
    records::{key, put},
};
use crate::{
    id::{CommitId, ProcessId, TaskId},
    location::WorkspaceLocation,
    policy::Policy,
    store::{Commit, Entry, Expect, Version, Write},
    time::Timestamp,
};

/// The prefix of every workspace's schedule.
pub const SCHEDULES: &str = "reconcile-due/";

/// The shortest pause between two reconciliations of a task.
pub const MIN_PAUSE_MS: u64 = 500;
const MINUTE_MS: u64 = 60_000;
const MAX_PAUSE_MS: u64 = 60 * MINUTE_MS;
/// How long a check is kept for the living process that had the last one, whose question may still be unanswered.
const RESERVATION_MS: u64 = MINUTE_MS;

/// The prefix of a workspace's schedule. Its keys end in `<due time>/<task>`, and each value is the process that
/// reconciled the task last.
pub fn schedule_of(location: &WorkspaceLocation<'_>) -> String {
    format!("{SCHEDULES}{}/", key::short_hash(&location.storage_name()))
}

/// The pause that follows a reconciliation of a task whose outcome has been unknown for `age_ms`.
///
/// It doubles until it is a minute. After the first hour it is a sixtieth of the age, and at most an hour.
fn pause_ms(age_ms: u64) -> u64 {
    age_ms.clamp(MIN_PAUSE_MS, MINUTE_MS).max(age_ms / 60).min(MAX_PAUSE_MS)
}

/// One task's place in a schedule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScheduleEntry {
    pub key: String,
    pub task: TaskId,
    schedule: String,
    version: Version,
    due_at: Timestamp,
    last_process: Option<ProcessId>,
}

/// What a process does with an entry that is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScheduledCheck {
    /// Reconcile the task now, and again at this time.
    Reconcile { next_due_at: Timestamp },
    /// Remove the entry, because nothing more can be learned about the task unasked.
    Remove,
    /// Leave the task to another machine, because this one would not get a trustworthy answer.
    LeaveToOthers,
}

impl ScheduleEntry {
    /// Returns `None` if `key` is not a schedule's.
    pub fn parse(key: String, stored: &Entry) -> Option<Self> {
        let (rest, task) = key.rsplit_once('/')?;
        let (schedule, due_at) = rest.rsplit_once('/')?;
        Some(Self {
            task: task.parse().ok()?,
            schedule: format!("{schedule}/"),
            version: stored.version,
            due_at: Timestamp::from_sortable(due_at)?,
            last_process: serde_json::from_slice(&stored.value).ok(),
            key,
        })
    }

    /// A due time that is further off than any pause was set by a wrong clock, so it counts as due too.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at <= now || self.due_at > now.plus_ms(2 * MAX_PAUSE_MS)
    }

    /// The process for which this check is kept, provided that it is alive.
    pub fn reserved_for(&self, now: Timestamp) -> Option<ProcessId> {
        self.last_process.filter(|_| now < self.due_at.plus_ms(RESERVATION_MS))
    }
}

impl ScheduledCheck {
    /// Decides what the process that has `policy` does about `task`, which is `None` if it has been pruned.
    pub fn decide(task: Option<&Task>, policy: &Policy, now: Timestamp) -> Self {
        let Some(task) = task else { return Self::Remove };
        let Phase::Parked { claim, since, ask_again: true } = &task.phase else { return Self::Remove };
        if !task.may_be_checked_under(claim, policy) {
            return Self::LeaveToOthers;
        }
        let age_ms = now.since(*since).as_millis() as u64;
        Self::Reconcile { next_due_at: now.plus_ms(pause_ms(age_ms)) }
    }

    /// The check of a task whose record cannot be read. It moves on like any other, so that it holds up no other.
    pub fn of_unreadable_task(now: Timestamp) -> Self {
        Self::Reconcile { next_due_at: now.plus_ms(MINUTE_MS) }
    }
}

/// Collects changes to the schedules into one commit, which lands only if no other process made one of them first.
#[derive(Debug, Default)]
pub struct ScheduleChanges {
    expects: Vec<Expect>,
    writes: Vec<Write>,
}

impl ScheduleChanges {
    /// Moves `task` to the schedule from `open_key`, its key in the open index, which was read at `version`.
    ///
    /// A task is reconciled as soon as its outcome is unknown, so its first check comes one pause later.
    pub fn add(&mut self, task: &Task, open_key: String, version: Version) {
        let Phase::Parked { claim, since, .. } = &task.phase else { return };
        self.delete(open_key, version);
        self.put(&schedule_of(&task.location()), task.id, since.plus_ms(MIN_PAUSE_MS), claim.owner);
    }

    /// Gives the check that is due to `process`, and sets the time of the next.
    pub fn take_check(&mut self, entry: &ScheduleEntry, next_due_at: Timestamp, process: ProcessId) {
        self.remove(entry);
        self.put(&entry.schedule, entry.task, next_due_at, process);
    }

    pub fn remove(&mut self, entry: &ScheduleEntry) {
        self.delete(entry.key.clone(), entry.version);
    }

    /// Returns `None` if there are no changes.
    pub fn into_commit(self, id: CommitId) -> Option<Commit> {
        let Self { expects, writes } = self;
        if writes.is_empty() { None } else { Some(Commit { id, expects, writes }) }
    }

    fn delete(&mut self, key: String, version: Version) {
        self.expects.push(Expect { key: key.clone(), version: Some(version) });
        self.writes.push(Write::Delete { key });
    }

    fn put(&mut self, schedule: &str, task: TaskId, due_at: Timestamp, process: ProcessId) {
        self.writes.push(put(format!("{schedule}{}/{task}", due_at.sortable()), &process));
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    const HOUR_MS: u64 = 60 * MINUTE_MS;

    #[test]
    fn the_pause_grows_with_the_age_of_the_task() {
        let ages = [0, 2_000, 5 * MINUTE_MS, HOUR_MS, 24 * HOUR_MS, u64::MAX];
        assert_eq!(ages.map(pause_ms), [500, 2_000, MINUTE_MS, MINUTE_MS, 24 * MINUTE_MS, HOUR_MS]);
    }

    #[test]
    fn a_check_is_due_from_its_time_on_and_reserved_for_a_minute() {
        let due_at = Timestamp(10 * HOUR_MS as i64);
        let process = ProcessId(Uuid::from_u128(1));
        let key = format!("{SCHEDULES}workspace/{}/{}", due_at.sortable(), Uuid::from_u128(2));
        let entry = ScheduleEntry::parse(key, &Entry { version: Version(1), value: crate::to_json(&process) }).unwrap();

        assert!(entry.is_due(due_at) && !entry.is_due(Timestamp(due_at.0 - 1)));
        assert!(entry.is_due(Timestamp(0)), "the clock has been set back by hours");
        assert_eq!(entry.reserved_for(due_at), Some(process));
        assert_eq!(entry.reserved_for(due_at.plus_ms(MINUTE_MS)), None);
    }
}
