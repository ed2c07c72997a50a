//! The restart policy: each crash in a row makes the pause before the next start longer.

use std::time::{Duration, Instant};

/// The pause after a child has used up its restarts.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How fast the pause before a restart grows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    first_pause: Duration,
    factor: u32,
    /// How many crashes in a row are followed by less than the longest pause.
    budget: u32,
    /// Whether crashes are forgotten once the longest pause has passed without another. If not, they count until the
    /// child has shown that it works.
    forgets_with_time: bool,
}

impl Backoff {
    /// For MELRA's own code. Repeated crashes there are a bug, which waiting is unlikely to cure.
    pub const INTERNAL: Self =
        Self { first_pause: Duration::from_millis(5), factor: 3, budget: 5, forgets_with_time: true };
    /// For another program, which may be restarting or briefly unreachable.
    pub const EXTERNAL: Self =
        Self { first_pause: Duration::from_millis(50), factor: 2, budget: 10, forgets_with_time: false };
}

/// The recent crashes of one child.
#[derive(Debug)]
pub struct Restarts {
    backoff: Backoff,
    crashes_in_a_row: u32,
    last_crash: Option<Instant>,
}

/// How long to wait before a child that crashed is started again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    pub length: Duration,
    /// Whether the child has used up its budget of restarts.
    pub spent: bool,
}

impl Restarts {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, crashes_in_a_row: 0, last_crash: None }
    }

    /// Counts a crash that happened at `now`, and returns the pause before the next start.
    pub fn after_crash(&mut self, now: Instant) -> Pause {
        let Backoff { first_pause, factor, budget, forgets_with_time } = self.backoff;
        if forgets_with_time && self.last_crash.is_some_and(|last| now.duration_since(last) >= LONGEST_PAUSE) {
            self.reset();
        }
        self.last_crash = Some(now);
        let earlier_crashes = self.crashes_in_a_row;
        self.crashes_in_a_row = earlier_crashes.saturating_add(1);

        if earlier_crashes < budget {
            Pause { length: first_pause * factor.pow(earlier_crashes), spent: false }
        } else {
            Pause { length: LONGEST_PAUSE, spent: true }
        }
    }

    /// Forgets the crashes so far.
    pub(crate) fn reset(&mut self) {
        self.crashes_in_a_row = 0;
    }
}

impl Default for Restarts {
    fn default() -> Self {
        Self::new(Backoff::INTERNAL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_until_the_budget_is_spent_and_rest_earns_it_back() {
        let mut restarts = Restarts::default();
        let start = Instant::now();
        let pauses: Vec<_> =
            (0..6).map(|_| restarts.after_crash(start)).map(|pause| (pause.length.as_millis(), pause.spent)).collect();
        assert_eq!(pauses, [(5, false), (15, false), (45, false), (135, false), (405, false), (30_000, true)]);
        let first_pause = Pause { length: Backoff::INTERNAL.first_pause, spent: false };
        assert_eq!(restarts.after_crash(start + LONGEST_PAUSE), first_pause);
    }

    #[test]
    fn pauses_for_another_program_double_up_to_the_longest() {
        let pauses = [0, 1, 2, 9, 10, u32::MAX].map(|crashes_in_a_row| {
            let mut restarts = Restarts { crashes_in_a_row, ..Restarts::new(Backoff::EXTERNAL) };
            restarts.after_crash(Instant::now()).length.as_millis()
        });
        assert_eq!(pauses, [50, 100, 200, 25_600, 30_000, 30_000]);
    }

    #[test]
    fn another_program_that_fails_slowly_still_gets_longer_pauses() {
        let mut restarts = Restarts::new(Backoff::EXTERNAL);
        let start = Instant::now();
        let pauses = [0, 1, 2].map(|attempt| restarts.after_crash(start + LONGEST_PAUSE * attempt).length.as_millis());
        assert_eq!(pauses, [50, 100, 200]);
    }
}
