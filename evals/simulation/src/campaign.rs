//! Many schedules, on all cores. The counts depend only on how many were asked for.

use std::{
    collections::BTreeMap,
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use crate::{
    Failure,
    catalog::Catalog,
    checks::Promise,
    schedule::{self, Options, Seed},
    state::Label,
};

/// The fewest scenarios that are played between two looks at the total.
const BATCH: u64 = 100;

#[derive(Default)]
pub(crate) struct Totals {
    pub scenarios: u64,
    pub schedules: u64,
    pub counts: BTreeMap<Label, u64>,
    /// For each promise, the schedules that broke it, in order.
    pub broken: BTreeMap<Promise, Vec<Seed>>,
}

impl Totals {
    fn play(catalog: &'static Catalog, scenarios: impl Iterator<Item = u64>, options: Options) -> Self {
        let mut totals = Self::default();
        for (seed, outcome) in scenarios.flat_map(|scenario| schedule::sweep(catalog, scenario, options)) {
            totals.schedules += 1;
            outcome.counts.into_iter().for_each(|label| *totals.counts.entry(label).or_default() += 1);
            outcome.violations.iter().for_each(|(promise, _)| totals.broken.entry(*promise).or_default().push(seed));
        }
        totals
    }

    fn add(&mut self, other: Self) {
        self.schedules += other.schedules;
        other.counts.into_iter().for_each(|(label, count)| *self.counts.entry(label).or_default() += count);
        other.broken.into_iter().for_each(|(promise, seeds)| self.broken.entry(promise).or_default().extend(seeds));
    }
}

/// Sweeps whole scenarios until at least `schedules` have been played.
pub(crate) fn run(catalog: &'static Catalog, schedules: u64, options: Options) -> Result<Totals, Failure> {
    let mut totals = Totals::default();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    while totals.schedules < schedules {
        // A scenario has some tens of schedules at most on average, so this seldom overshoots by more than a batch.
        let size = ((schedules - totals.schedules) / 40).max(BATCH);
        let end = totals.scenarios + size;
        let next = AtomicU64::new(totals.scenarios);
        let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|scenario| *scenario < end);
        let parts: Vec<_> = thread::scope(|scope| {
            let play = || Totals::play(catalog, std::iter::from_fn(take), options);
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(play)).collect();
            workers.into_iter().map(|worker| worker.join()).collect()
        });
        for part in parts {
            totals.add(part.map_err(|_| "a worker panicked")?);
        }
        totals.scenarios = end;
    }
    for seeds in totals.broken.values_mut() {
        seeds.sort_unstable();
        seeds.dedup();
    }
    Ok(totals)
}
