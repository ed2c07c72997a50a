//! The wall clock, which the rules are told about and never read.

use std::time::{SystemTime, UNIX_EPOCH};

use melra_core::time::Timestamp;

pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}
