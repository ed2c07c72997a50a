//! One schedule, from its seed: calls and faults, then calm until all is at rest.

use std::panic::{AssertUnwindSafe, catch_unwind};

use melra_core::{
    id::RunId,
    task::{Phase, records::key, step::Halt},
};
use melra_workflows::RunStatus;

use crate::{
    callers::{Call, Order},
    catalog::{ALLOWANCE, Catalog, Kind, Meter},
    checks::Promise,
    process::Process,
    run::Subject,
    state::{Outcome, State, Weather},
    world::SETTLE_MS,
};

/// A seed's last three digits are its crash point.
const CRASH_POINTS: u64 = 1000;
/// A run has many more commits to sweep than a task, so this makes about one schedule in ten a workflow's.
const WORKFLOW_EVERY: u64 = 36;
const MOST_ROUNDS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seed {
    pub scenario: u64,
    /// The point, from 1, at which a process is sure to crash. With 0 there is none.
    pub crash_point: u64,
}

impl Seed {
    pub(crate) fn of(number: u64) -> Self {
        Self { scenario: number / CRASH_POINTS, crash_point: number % CRASH_POINTS }
    }

    pub(crate) fn number(self) -> u64 {
        self.scenario * CRASH_POINTS + self.crash_point
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Options {
    /// The shell dispatches before it commits.
    pub flawed: bool,
    pub traced: bool,
}

/// Plays a scenario as drawn, and then once for each crash point that it passed.
pub(crate) fn sweep(catalog: &'static Catalog, scenario: u64, options: Options) -> Vec<(Seed, Outcome)> {
    let played = |crash_point| {
        let seed = Seed { scenario, crash_point };
        (seed, play(catalog, seed, options))
    };
    let first = played(0);
    let points = if first.1.crash_points < CRASH_POINTS { first.1.crash_points } else { 0 };
    [first].into_iter().chain((1..=points).map(played)).collect()
}

pub(crate) fn play(catalog: &'static Catalog, seed: Seed, options: Options) -> Outcome {
    let process = Process::first(State::new(catalog, seed, options));
    let played = catch_unwind(AssertUnwindSafe(|| {
        if seed.scenario % WORKFLOW_EVERY == WORKFLOW_EVERY - 1 { play_run(&process) } else { play_tasks(&process) }
    }));
    process.with(|state| {
        let points = state.outcome.crash_points;
        state.require(Promise::Rests, played.is_ok(), || "a panic".into());
        state.require(Promise::Rests, points < CRASH_POINTS, || "too many commits to sweep".into());
        state.require(Promise::Swept, points >= seed.crash_point, || format!("it has only {points} crash points"));
        std::mem::take(&mut state.outcome)
    })
}

fn play_tasks(process: &Process) {
    use Order::*;
    let (intents, calls) = process.with(|state| {
        let State { rng, catalog, .. } = state;
        let regime = &catalog.regimes[if rng.percent(90) { rng.index(2) } else { 2 + rng.index(4) }];
        let weather =
            Weather { crashes: rng.pick(&[0, 0, 8]), messages: rng.pick(&[0, 5, 20]), world: rng.pick(&[30, 80]) };
        let (count, kinds) = match regime.meter {
            Meter::None => (1, &Kind::ALL[..]),
            Meter::Operations => (ALLOWANCE + 1, &Kind::ALL[..]),
            Meter::Money => (ALLOWANCE + 1, &[Kind::Post, Kind::Reconciled][..]),
        };
        let intents: Vec<_> = (0..count as usize).map(|slot| catalog.intent(rng.pick(kinds), slot)).collect();
        let mut calls = Vec::new();
        for &intent in &intents {
            calls.extend([(0, Call::Plan(intent)), (10 + rng.below(20), Call::Task(Execute, Some(intent)))]);
            for _ in 0..rng.below(5) {
                let order = rng.pick(&[Execute, Execute, Sneak, Approve, Deny, Cancel, Cancel, Interrupt, Resolve]);
                let span = rng.pick(&[30, 30, 300, 1500]);
                calls.push((5 + rng.below(span), Call::Task(order, Some(intent))));
            }
            if intent.kind == Kind::Keyed {
                let later = rng.below(400);
                calls.extend([0, later].map(|ms| (ms, Call::Plan(intent))));
                calls.push((later + 15, Call::Task(Execute, Some(intent))));
            }
            if intent.kind == Kind::File && rng.percent(20) {
                calls.push((rng.below(100), Call::Meddle));
            }
        }
        calls.extend((0..rng.below(4)).map(|_| (20 + rng.below(200), Call::Recover(None))));
        calls.extend(rng.percent(15).then(|| (10 + rng.below(60), Call::Kill)));
        (state.regime, state.weather) = (regime, weather);
        state.count(("schedules", "of tasks"));
        state.note(|| format!("standing approval: {}, meter: {:?}, {weather:?}", regime.standing, regime.meter));
        (intents, calls)
    });
    storm(process, calls);
    // An agent that tries again is what would turn a forgotten dispatch into a second effect.
    for intent in intents {
        process.send(0, Call::Task(Execute, Some(intent)));
    }
    process.run_all();
    settle(process, |state| if has_open_tasks(state) { vec![Call::Recover(None)] } else { Vec::new() });
    process.with(State::check_tasks_at_rest);
}

fn play_run(process: &Process) {
    use Order::*;
    let (subject, calls) = process.with(|state| {
        let State { rng, catalog, .. } = state;
        let subject = Subject { id: RunId(rng.uuid()), graph: &catalog.graphs[rng.index(catalog.graphs.len())] };
        let regime = &catalog.regimes[usize::from(rng.percent(60))];
        let weather =
            Weather { crashes: rng.pick(&[0, 0, 3]), messages: rng.pick(&[0, 2, 8]), world: rng.pick(&[15, 40, 60]) };
        let mut calls = vec![(0, Call::PlanRun(subject)), (10, Call::Advance(subject))];
        calls.extend((0..1 + rng.below(4)).map(|_| (rng.below(400), Call::Advance(subject))));
        for _ in 0..rng.below(5) {
            let order = rng.pick(&[Execute, Execute, Execute, Sneak, Approve, Deny, Cancel, Interrupt]);
            calls.push((rng.below(300), Call::Task(order, None)));
        }
        if rng.percent(30) {
            let at = rng.below(150);
            calls.extend([(at, Call::Halt(subject, Halt::Paused)), (at + rng.below(200), Call::Resume(subject))]);
        }
        calls.extend(rng.percent(15).then(|| (rng.below(200), Call::Halt(subject, Halt::Cancelled))));
        calls.extend((0..rng.below(3)).map(|_| (rng.below(400), Call::Recover(Some(subject)))));
        calls.extend(rng.percent(15).then(|| (rng.below(200), Call::Kill)));
        (state.regime, state.weather, state.witness.graph) = (regime, weather, Some(subject.graph));
        state.count(("schedules", "of workflows"));
        state.note(|| format!("standing approval: {}, {weather:?}, {}", regime.standing, subject.graph.outline()));
        (subject, calls)
    });
    storm(process, calls);
    let mut seen = None;
    settle(process, |state| {
        let has_lease = state.store.entry(&subject.lease()).is_some();
        let mut calls = Vec::from_iter((has_lease || has_open_tasks(state)).then_some(Call::Recover(Some(subject))));
        let needs_operator = state.store.all().any(|it| matches!(it.phase, Phase::Parked { ask_again: false, .. }));
        calls.extend(needs_operator.then_some(Call::Task(Resolve, None)));
        // A caller stops once a call has come back and nothing has moved.
        let progress = Some((state.witness.changes, state.seats.iter().map(|seat| seat.id).collect::<Vec<_>>()));
        if calls.is_empty() && std::mem::replace(&mut seen, progress.clone()) != progress {
            calls.extend(match state.run_status() {
                None => Some(Call::PlanRun(subject)),
                Some(RunStatus::VerifiedComplete) => None,
                Some(RunStatus::Paused) => Some(Call::Resume(subject)),
                Some(RunStatus::Cancelled) => Some(Call::Halt(subject, Halt::Cancelled)),
                Some(_) => Some(Call::Advance(subject)),
            });
        }
        calls
    });
    process.with(|state| {
        state.check_tasks_at_rest();
        state.check_run_at_rest(subject.graph);
    });
}

fn storm(process: &Process, calls: Vec<(u64, Call)>) {
    calls.into_iter().for_each(|(ms, call)| process.send(ms, call));
    process.run_all();
    process.with(|state| {
        state.weather = Weather::default();
        state.note(|| "the faults stop".into());
    });
}

/// Makes the calls that `next` asks for, round after round, until it asks for none.
fn settle(process: &Process, mut next: impl FnMut(&State) -> Vec<Call>) {
    for _ in 0..MOST_ROUNDS {
        let calls = process.with(|state| next(state));
        if calls.is_empty() {
            return;
        }
        calls.into_iter().for_each(|call| process.send(SETTLE_MS * 2 / 3, call));
        process.run_all();
    }
    process.with(|state| state.require(Promise::Rests, false, || "recovery never runs out of work".into()));
}

fn has_open_tasks(state: &State) -> bool {
    state.store.keys(&key::open(&state.regime.policy.place())).next().is_some()
}
