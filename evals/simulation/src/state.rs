//! All that one schedule consists of, and what is noted about it.

use std::{cell::RefCell, collections::BTreeMap};

use melra_core::{
    id::{ProcessId, TaskId},
    task::machine::{Event, Meters, Setting},
    time::Timestamp,
};

use crate::{
    catalog::{Catalog, ClearVault, Intent, Regime},
    checks::{Promise, Witness},
    process::Job,
    rng::Rng,
    schedule::{Options, Seed},
    store::Store,
    world::World,
};

const START: Timestamp = Timestamp(1_800_000_000_000);

/// A place for a process. When one dies, another takes its seat at once.
pub(crate) struct Seat {
    pub id: ProcessId,
    /// The tasks that it has an attendant for, each with the orders that wait.
    pub inboxes: BTreeMap<TaskId, Vec<Event>>,
    pub coordinating: bool,
}

impl Seat {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        Self { id: ProcessId(rng.uuid()), inboxes: BTreeMap::new(), coordinating: false }
    }
}

/// How often each sort of fault strikes, in percent.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Weather {
    pub crashes: u64,
    pub messages: u64,
    pub world: u64,
}

/// A row of the report: its section and its name.
pub(crate) type Label = (&'static str, &'static str);

/// What came of a schedule.
#[derive(Default)]
pub(crate) struct Outcome {
    pub counts: Vec<Label>,
    pub violations: Vec<(Promise, String)>,
    pub trace: Vec<String>,
    /// How many times a process was about to commit, or just had.
    pub crash_points: u64,
}

pub(crate) struct State {
    pub seed: Seed,
    pub options: Options,
    pub catalog: &'static Catalog,
    pub regime: &'static Regime,
    pub rng: Rng,
    pub now: Timestamp,
    pub weather: Weather,
    pub seats: Vec<Seat>,
    pub store: Store,
    pub world: World,
    pub witness: Witness,
    pub outcome: Outcome,
    pub spawned: Vec<Job>,
    /// Set by the job that is being polled: when to poll it again, and whether its process has died.
    pub wake_at: Timestamp,
    pub dying: bool,
}

impl State {
    pub(crate) fn new(catalog: &'static Catalog, seed: Seed, options: Options) -> Self {
        let mut rng = Rng(seed.scenario);
        Self {
            seats: (0..2 + rng.below(2)).map(|_| Seat::new(&mut rng)).collect(),
            regime: &catalog.regimes[0],
            seed,
            options,
            catalog,
            rng,
            now: START,
            weather: Weather::default(),
            store: Store::default(),
            world: World::default(),
            witness: Witness::default(),
            outcome: Outcome::default(),
            spawned: Vec::new(),
            wake_at: START,
            dying: false,
        }
    }

    pub(crate) fn is_alive(&self, process: ProcessId) -> bool {
        self.seats.iter().any(|seat| seat.id == process)
    }

    pub(crate) fn decide<T>(
        &mut self,
        seat: usize,
        intent: &Intent,
        meters: &Meters,
        decide: impl FnOnce(Setting<'_>) -> T,
    ) -> T {
        let rng = RefCell::new(&mut self.rng);
        let policy = &self.regime.policy;
        let me = self.seats[seat].id;
        let mint = || rng.borrow_mut().uuid();
        decide(Setting { policy, vault: &ClearVault, me, now: self.now, mint: &mint, plan: &intent.plan, meters })
    }

    /// Whether this fault strikes a message now.
    pub(crate) fn mishap(&mut self, fault: &'static str) -> bool {
        let strikes = self.rng.percent(self.weather.messages);
        if strikes {
            self.count(("messages", fault));
        }
        strikes
    }

    /// When a message that is sent now arrives.
    pub(crate) fn arrival(&mut self) -> Timestamp {
        let late = if self.mishap("late") { self.rng.below(250) } else { 0 };
        self.now.plus_ms(1 + self.rng.below(4) + late)
    }

    pub(crate) fn count(&mut self, label: Label) {
        self.outcome.counts.push(label);
    }

    pub(crate) fn note(&mut self, line: impl FnOnce() -> String) {
        if self.options.traced {
            self.outcome.trace.push(format!("{:>6} ms  {}", self.now.0 - START.0, line()));
        }
    }

    pub(crate) fn require(&mut self, promise: Promise, kept: bool, detail: impl FnOnce() -> String) {
        if !kept {
            let detail = detail();
            self.note(|| format!("VIOLATION of \"{promise}\": {detail}"));
            self.outcome.violations.push((promise, detail));
        }
    }
}
