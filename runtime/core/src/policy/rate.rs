//! The token bucket behind `maxCallsPerMinute`.

use std::time::Duration;

use crate::refusal::Refusal;

const MINUTE: Duration = Duration::from_secs(60);

/// One caller's allowance, kept as the moment at which the bucket will be full again.
#[derive(Debug, Default)]
pub struct Bucket {
    full_at: Duration,
}

impl Bucket {
    /// Takes a token. `now` is any steady clock.
    pub fn take(&mut self, per_minute: u64, now: Duration) -> Result<(), Refusal> {
        let refill = MINUTE / u32::try_from(per_minute.max(1)).unwrap_or(u32::MAX);
        let full_at = self.full_at.max(now) + refill;
        match full_at.checked_sub(now + MINUTE).filter(|wait| !wait.is_zero()) {
            Some(wait) => Err(Refusal::RateLimited { per_minute, retry_ms: wait.as_micros().div_ceil(1000) as u64 }),
            None => {
                self.full_at = full_at;
                Ok(())
            }
        }
    }
}
