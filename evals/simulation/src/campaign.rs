//! Plays many schedules on all cores, and adds up their outcomes. The totals do not depend on the number of cores.
//!
//! A schedule is one simulated history. A scenario is one draw of calls and faults, and to sweep it is to play it as
//! drawn and then once more for each point at which a process could crash.

use std::{
    collections::BTreeMap,
    num::NonZero,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use crate::{
    BoxError,
    catalog::Catalog,
    options::{Options, Seed},
    promise::Promise,
    schedule,
    state::{CounterLabel, Outcome},
};

/// The fewest scenarios that are played between two checks of whether enough schedules have been played.
const MIN_BATCH_SCENARIOS: u64 = 100;
/// A scenario has fewer schedules than this on average, so a batch that is sized by it seldom overshoots.
const SCHEDULES_PER_SCENARIO_ESTIMATE: u64 = 40;

/// The sum of the outcomes of many schedules.
#[derive(Default)]
pub(crate) struct Totals {
    pub scenarios: u64,
    pub schedules: u64,
    pub counts: BTreeMap<CounterLabel, u64>,
    /// For each promise that was broken, the schedules that broke it, in order.
    pub failing_seeds: BTreeMap<Promise, Vec<Seed>>,
}

impl Totals {
    pub(crate) fn first_failing_seed(&self, promise: Promise) -> Option<Seed> {
        self.failing_seeds.get(&promise)?.first().copied()
    }

    /// How many schedules broke a promise.
    pub(crate) fn failure_count(&self, promise: Promise) -> u64 {
        self.failing_seeds.get(&promise).map_or(0, |seeds| seeds.len() as u64)
    }

    fn add_outcome(&mut self, seed: Seed, outcome: Outcome) {
        self.schedules += 1;
        for label in outcome.counts {
            *self.counts.entry(label).or_default() += 1;
        }
        for (promise, _) in outcome.violations {
            self.failing_seeds.entry(promise).or_default().push(seed);
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.scenarios += other.scenarios;
        self.schedules += other.schedules;
        for (label, count) in other.counts {
            *self.counts.entry(label).or_default() += count;
        }
        for (promise, seeds) in other.failing_seeds {
            // Threads finish in any order, and one schedule can break a promise several times.
            let all_seeds = self.failing_seeds.entry(promise).or_default();
            all_seeds.extend(seeds);
            all_seeds.sort_unstable();
            all_seeds.dedup();
        }
    }
}

/// Sweeps whole scenarios, from the first on, until at least `schedules` have been played.
pub(crate) fn run(catalog: &'static Catalog, schedules: u64, options: Options) -> Result<Totals, BoxError> {
    let mut totals = Totals::default();
    while totals.schedules < schedules {
        let batch_size = ((schedules - totals.schedules) / SCHEDULES_PER_SCENARIO_ESTIMATE).max(MIN_BATCH_SCENARIOS);
        let batch = totals.scenarios..totals.scenarios + batch_size;
        totals.merge(play_batch(batch, |scenario| schedule::sweep(catalog, scenario, options))?);
    }
    Ok(totals)
}

/// Plays `schedules` schedules of workflows, two for each scenario. It leaves out the first `swept` scenarios.
pub(crate) fn sample_workflows(
    catalog: &'static Catalog,
    swept: u64,
    schedules: u64,
    options: Options,
) -> Result<Totals, BoxError> {
    let first = schedule::workflows_among(swept);
    play_batch(first..first + schedules.div_ceil(2), |index| schedule::sample_workflow(catalog, index, options))
}

/// Gives each of a range of scenarios to `play`, with one thread for each core.
fn play_batch(scenarios: Range<u64>, play: impl Fn(u64) -> Vec<(Seed, Outcome)> + Sync) -> Result<Totals, BoxError> {
    let next_scenario = AtomicU64::new(scenarios.start);
    let play_until_none_left = || {
        let mut totals = Totals::default();
        loop {
            let scenario = next_scenario.fetch_add(1, Ordering::Relaxed);
            if scenario >= scenarios.end {
                return totals;
            }
            totals.scenarios += 1;
            for (seed, outcome) in play(scenario) {
                totals.add_outcome(seed, outcome);
            }
        }
    };

    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(play_until_none_left)).collect();
        let mut totals = Totals::default();
        for thread in threads {
            totals.merge(thread.join().map_err(|_| "a worker panicked")?);
        }
        Ok(totals)
    })
}
