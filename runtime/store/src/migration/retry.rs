//! Spaces out the attempts at an upgrade that keeps failing.
//!
//! A server calls its store twice a second. If each call started a new attempt, the server would read the whole store
//! and fill the disk, over and over.

use std::{
    sync::{Mutex, PoisonError},
    time::Instant,
};

use melra_core::store::StoreError;

/// After a failed attempt, the next waits this many times as long as the failed one took.
const PAUSE_FACTOR: u32 = 30;
/// If the disk has gained this much free space, the next attempt does not wait.
const MIN_FREED_BYTES: u64 = 1 << 20;

/// The time, and the free space on the store's disk at that time.
#[derive(Clone, Copy)]
pub(super) struct UpgradeConditions {
    pub(super) now: Instant,
    pub(super) free_bytes: u64,
}

struct FailedAttempt {
    error: StoreError,
    started_at: Instant,
    ended: UpgradeConditions,
}

/// What one open store remembers of its last failed upgrade.
#[derive(Default)]
pub(crate) struct UpgradeRetries(Mutex<Option<FailedAttempt>>);

impl UpgradeRetries {
    /// Runs `attempt`, unless it is too soon after one that found damage or a full disk. Then that error is returned.
    pub(super) fn run(
        &self,
        observe: impl Fn() -> UpgradeConditions,
        attempt: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut last_failure = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = observe();
        if let Some(FailedAttempt { error, started_at, ended }) = &*last_failure
            && start.now < ended.now + (ended.now - *started_at) * PAUSE_FACTOR
            && start.free_bytes.saturating_sub(ended.free_bytes) < MIN_FREED_BYTES
        {
            return Err(error.clone());
        }

        let result = attempt();
        if let Err(error @ (StoreError::Full { .. } | StoreError::Damaged { .. })) = &result {
            *last_failure = Some(FailedAttempt { error: error.clone(), started_at: start.now, ended: observe() });
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, time::Duration};

    use super::*;
    use crate::error::unavailable;

    #[test]
    fn a_failed_attempt_is_repeated_after_a_pause_or_once_space_is_freed() {
        let full = StoreError::Full { detail: String::new() };
        // An attempt of two seconds fails with the error. Then the seconds pass, and the bytes are freed.
        let cases = [
            (full.clone(), 59, 4096, false),
            (full.clone(), 60, 0, true),
            (full, 0, 1 << 20, true),
            (StoreError::Damaged { detail: String::new() }, 1, 0, false),
            (unavailable("an older melra is running"), 0, 0, true),
        ];
        for (error, seconds, freed_bytes, is_repeated) in cases {
            let conditions = Cell::new(UpgradeConditions { now: Instant::now(), free_bytes: 0 });
            let advance = |seconds, free_bytes| {
                conditions
                    .set(UpgradeConditions { now: conditions.get().now + Duration::from_secs(seconds), free_bytes });
            };
            let retries = UpgradeRetries::default();
            let fail_slowly = || {
                advance(2, 0);
                Err(error.clone())
            };
            assert_eq!(retries.run(|| conditions.get(), fail_slowly), Err(error.clone()));

            advance(seconds, freed_bytes);
            let expected = if is_repeated { Ok(()) } else { Err(error) };
            assert_eq!(retries.run(|| conditions.get(), || Ok(())), expected);
        }
    }
}
