//! The whole state of one schedule: its clock, processes, store and world, and what has been recorded about it.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use melra_core::{
    id::{ProcessId, TaskId},
    request::Plan,
    task::machine::{SharedRecords, TransitionContext},
    time::Timestamp,
};

use crate::{
    catalog::{Catalog, PlaintextVault, PolicyVariant},
    job::{Job, PollRequests},
    mailbox::TaskMailbox,
    observed::Observed,
    options::{Options, Seed},
    promise::Promise,
    rng::Rng,
    store::Store,
    world::World,
};

const START_TIME: Timestamp = Timestamp(1_800_000_000_000);
/// A message that is late is delayed by less than this.
const MAX_LATENESS_MS: u64 = 250;

/// A place for one process. When the process crashes, a new one with a new id takes its slot at once.
pub(crate) struct ProcessSlot {
    pub id: ProcessId,
    /// The mailbox of each task that has an actor in this process.
    pub task_actors: BTreeMap<TaskId, TaskMailbox>,
    /// Whether this process has a coordinator for the schedule's run.
    pub coordinating: bool,
}

impl ProcessSlot {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        Self { id: ProcessId(rng.uuid()), task_actors: BTreeMap::new(), coordinating: false }
    }
}

/// How often each sort of fault happens, in percent.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FaultRates {
    /// The chance that a process crashes at each crash point.
    pub crashes: u64,
    /// The chance of each thing that can go wrong with a call, commit, timer or report.
    pub messages: u64,
    /// The chance that a dispatch may meet something other than plain success.
    pub dispatches: u64,
}

/// Identifies a counter of the report by its section and its name.
pub(crate) type CounterLabel = (&'static str, &'static str);

/// What came of a schedule.
#[derive(Default)]
pub(crate) struct Outcome {
    /// A label for each time that something was counted.
    pub counts: Vec<CounterLabel>,
    /// The promises that were broken, each with the details.
    pub violations: Vec<(Promise, String)>,
    pub trace: Vec<String>,
    /// How many times a process was about to commit, or just had.
    pub crash_points: u64,
}

/// Everything in one schedule. All of its processes share this.
pub(crate) struct State {
    pub seed: Seed,
    pub options: Options,
    pub catalog: &'static Catalog,
    /// The policy under which all processes run.
    pub variant: &'static PolicyVariant,
    pub rng: Rng,
    pub now: Timestamp,
    pub fault_rates: FaultRates,
    pub slots: Vec<ProcessSlot>,
    pub store: Store,
    pub world: World,
    pub observed: Observed,
    pub outcome: Outcome,
    /// The jobs that have been started and that the scheduler has not picked up yet.
    pub new_jobs: Vec<Job>,
    pub poll_requests: PollRequests,
}

impl State {
    /// Creates the state of a schedule with two or three processes, and no faults yet.
    pub(crate) fn new(catalog: &'static Catalog, seed: Seed, options: Options) -> Self {
        let mut rng = Rng::new(seed.scenario);
        let process_count = 2 + rng.below(2);
        Self {
            slots: (0..process_count).map(|_| ProcessSlot::new(&mut rng)).collect(),
            variant: &catalog.policy_variants[0],
            seed,
            options,
            catalog,
            rng,
            now: START_TIME,
            fault_rates: FaultRates::default(),
            store: Store::default(),
            world: World::default(),
            observed: Observed::default(),
            outcome: Outcome::default(),
            new_jobs: Vec::new(),
            poll_requests: PollRequests::default(),
        }
    }

    pub(crate) fn is_alive(&self, process: ProcessId) -> bool {
        self.slots.iter().any(|slot| slot.id == process)
    }

    /// Calls `decide` with what the task state machine needs, as the process in `slot` would supply it.
    pub(crate) fn with_transition_context<T>(
        &mut self,
        slot: usize,
        plan: &Arc<Plan>,
        shared: &SharedRecords,
        decide: impl FnOnce(TransitionContext<'_>) -> T,
    ) -> T {
        let rng = RefCell::new(&mut self.rng);
        let new_uuid = || rng.borrow_mut().uuid();
        let this_process = self.slots[slot].id;
        let policy = &self.variant.policy;
        decide(TransitionContext {
            policy,
            vault: &PlaintextVault,
            this_process,
            now: self.now,
            new_uuid: &new_uuid,
            plan,
            shared,
        })
    }

    /// Has the jobs of the current process that are in `Process::wait_for` check their conditions again.
    pub(crate) fn notify(&mut self) {
        self.poll_requests.notifies = true;
    }

    /// Draws whether the named fault happens to a message now, and counts it if so.
    pub(crate) fn draw_fault(&mut self, fault: &'static str) -> bool {
        let happens = self.rng.percent(self.fault_rates.messages);
        if happens {
            self.count(("messages", fault));
        }
        happens
    }

    /// Draws when a message that is sent now arrives.
    pub(crate) fn draw_arrival_time(&mut self) -> Timestamp {
        let lateness_ms = if self.draw_fault("late") { self.rng.below(MAX_LATENESS_MS) } else { 0 };
        let transit_ms = 1 + self.rng.below(4);
        self.now.plus_ms(transit_ms + lateness_ms)
    }

    /// Adds one to a counter of the report.
    pub(crate) fn count(&mut self, label: CounterLabel) {
        self.outcome.counts.push(label);
    }

    /// Adds a line to the trace. `line` is called only if a trace is being kept.
    pub(crate) fn trace(&mut self, line: impl FnOnce() -> String) {
        if self.options.traced {
            self.outcome.trace.push(format!("{:>6} ms  {}", self.now.0 - START_TIME.0, line()));
        }
    }

    /// Records a violation of `promise` unless it is kept. The schedule goes on either way.
    pub(crate) fn require(&mut self, promise: Promise, is_kept: bool, detail: impl FnOnce() -> String) {
        if !is_kept {
            let detail = detail();
            self.trace(|| format!("VIOLATION of \"{promise}\": {detail}"));
            self.outcome.violations.push((promise, detail));
        }
    }
}
