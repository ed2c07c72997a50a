//! Reads the wall clock. The rules in `melra-core` never do, and are given the time as an argument.

use std::time::{SystemTime, UNIX_EPOCH};

use melra_core::{id::CommitId, time::Timestamp};

/// The current time by the wall clock.
pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Makes a commit id. Ids are ordered by time, so that the store finds the recent ones on one page.
pub(crate) fn new_commit_id() -> CommitId {
    CommitId(uuid::Uuid::now_v7())
}
