//! The budget of a supervisor's restarts.

use std::time::{Duration, Instant};

const BUDGET: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// How long a child that spent its budget is left down, and how long one must stay up to earn it back.
const REST: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Restarts {
    crashes: u32,
    last: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pause {
    pub length: Duration,
    /// Callers are refused meanwhile, rather than kept waiting.
    pub spent: bool,
}

impl Restarts {
    pub(crate) fn after_crash(&mut self, now: Instant) -> Pause {
        let recent = self.last.replace(now).is_some_and(|last| now.duration_since(last) < REST);
        self.crashes = if recent { self.crashes + 1 } else { 1 };
        match self.crashes {
            crashes @ ..=BUDGET => Pause { length: FIRST_PAUSE * 3_u32.pow(crashes - 1), spent: false },
            _ => Pause { length: REST, spent: true },
        }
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
            (0..6).map(|_| restarts.after_crash(start)).map(|it| (it.length.as_millis(), it.spent)).collect();
        assert_eq!(pauses, [(5, false), (15, false), (45, false), (135, false), (405, false), (30_000, true)]);
        assert_eq!(restarts.after_crash(start + REST), Pause { length: FIRST_PAUSE, spent: false });
    }
}
