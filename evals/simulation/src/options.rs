//! The inputs that determine a schedule: its seed and its options.

use crate::flaws::PlantedFlaw;

/// A schedule must have fewer crash points than this, because a seed's number ends in its crash point's three digits.
pub(crate) const CRASH_POINT_LIMIT: u64 = 1000;

/// Identifies one schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seed {
    /// Seeds the random numbers, which choose the calls, the faults and the timing.
    pub scenario: u64,
    /// The crash point, counted from 1, at which a process is sure to crash. With 0 there is none.
    pub crash_point: u64,
}

impl Seed {
    pub(crate) fn from_number(number: u64) -> Self {
        Self { scenario: number / CRASH_POINT_LIMIT, crash_point: number % CRASH_POINT_LIMIT }
    }

    /// The seed as the one number that `--seed` takes.
    pub(crate) fn number(self) -> u64 {
        self.scenario * CRASH_POINT_LIMIT + self.crash_point
    }
}

/// How a schedule is played.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Options {
    pub flaw: Option<PlantedFlaw>,
    /// Whether the schedule keeps a trace of all that happens in it.
    pub traced: bool,
}
