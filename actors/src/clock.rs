//! The wall clock, which the rules are told about and never read.

use std::time::{SystemTime, UNIX_EPOCH};

use melra_core::{id::CommitId, time::Timestamp};

pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Ordered by time, so that the store finds the recent ones on one page however many it keeps.
pub(crate) fn commit_id() -> CommitId {
    CommitId(uuid::Uuid::now_v7())
}
