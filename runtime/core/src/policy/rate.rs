//! The rate limit behind the policy's `maxCallsPerMinute`.

use std::time::Duration;

use crate::refusal::Refusal;

pub use crate::compat::policy_rate::*;

const MINUTE: Duration = Duration::from_secs(60);

/// One caller's token bucket. It holds a minute's worth of calls, and refills at a steady rate.
#[derive(Debug, Default)]
pub struct TokenBucket {
    /// The moment at which the bucket will be full again. Each call moves it later, so no count is needed.
    full_at: Duration,
}

impl TokenBucket {
    /// Takes a token for one call, or says how long to wait for one. `now` is a reading of any steady clock.
    pub fn take(&mut self, per_minute: u64, now: Duration) -> Result<(), Refusal> {
        let time_per_token = MINUTE / u32::try_from(per_minute.max(1)).unwrap_or(u32::MAX);
        let full_at = self.full_at.max(now) + time_per_token;

        // An empty bucket fills in a minute, so any time beyond that stands for a token that is not there yet.
        let wait = full_at.saturating_sub(now + MINUTE);
        if !wait.is_zero() {
            return Err(Refusal::RateLimited { per_minute, retry_ms: wait.as_micros().div_ceil(1000) as u64 });
        }
        self.full_at = full_at;
        Ok(())
    }
}
