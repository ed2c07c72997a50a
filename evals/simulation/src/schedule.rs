//! Plays one schedule from its seed, and sweeps a scenario over all of its crash points.
//!
//! A schedule is one simulated history. A crash point is the moment just before or just after a commit.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{
    catalog::Catalog,
    options::{CRASH_POINT_LIMIT, Options, Seed},
    process::Process,
    promise::Promise,
    rng::Rng,
    scenario,
    state::{Outcome, State},
};

/// One scenario in this many plays a workflow. A run has many more crash points than a task, so many of the schedules
/// then play a workflow.
const WORKFLOW_SCENARIO_INTERVAL: u64 = 72;
/// One scenario in this many plays the calls that agent apps run themselves.
const APP_SCENARIO_INTERVAL: u64 = 6;

/// Returns how many of the first `scenarios` play a workflow.
pub(crate) fn workflows_among(scenarios: u64) -> u64 {
    scenarios / WORKFLOW_SCENARIO_INTERVAL
}

/// Plays a scenario as drawn, and then once more for each crash point that it passed.
pub(crate) fn sweep(catalog: &'static Catalog, scenario: u64, options: Options) -> Vec<(Seed, Outcome)> {
    let as_drawn = Seed { scenario, crash_point: 0 };
    let outcome = play(catalog, as_drawn, options);
    let crash_points = outcome.crash_points;
    let mut outcomes = vec![(as_drawn, outcome)];

    // A scenario with too many crash points has been reported as a violation already.
    if crash_points < CRASH_POINT_LIMIT {
        for crash_point in 1..=crash_points {
            let seed = Seed { scenario, crash_point };
            outcomes.push((seed, play(catalog, seed, options)));
        }
    }
    outcomes
}

/// Plays the workflow scenario number `index` as drawn, and then with a crash at one of its crash points.
///
/// A sweep of one run takes as long as fifty of these, and meets far fewer sorts of workflow and failure.
pub(crate) fn sample_workflow(catalog: &'static Catalog, index: u64, options: Options) -> Vec<(Seed, Outcome)> {
    let scenario = (index + 1) * WORKFLOW_SCENARIO_INTERVAL - 1;
    let as_drawn = Seed { scenario, crash_point: 0 };
    let outcome = play(catalog, as_drawn, options);
    let crash_point = 1 + Rng::new(scenario).below(outcome.crash_points.clamp(1, CRASH_POINT_LIMIT - 1));
    let crashed = Seed { scenario, crash_point };
    vec![(as_drawn, outcome), (crashed, play(catalog, crashed, options))]
}

/// Plays one schedule. A panic in it counts as a violation.
pub(crate) fn play(catalog: &'static Catalog, seed: Seed, options: Options) -> Outcome {
    let is_workflow = seed.scenario % WORKFLOW_SCENARIO_INTERVAL == WORKFLOW_SCENARIO_INTERVAL - 1;
    let play_scenario = match seed.scenario % APP_SCENARIO_INTERVAL {
        _ if is_workflow => scenario::play_workflow,
        0 => scenario::play_app_calls,
        _ => scenario::play_tasks,
    };

    let process = Process::first(State::new(catalog, seed, options));
    let played = catch_unwind(AssertUnwindSafe(|| play_scenario(&process)));

    process.with_state(|state| {
        let points = state.outcome.crash_points;
        state.require(Promise::Terminates, played.is_ok(), || "a panic".into());
        state.require(Promise::Terminates, points < CRASH_POINT_LIMIT, || "too many commits to sweep".into());
        let reached_crash_point = points >= seed.crash_point;
        state.require(Promise::CrashPointReached, reached_crash_point, || format!("it has only {points} crash points"));
        std::mem::take(&mut state.outcome)
    })
}
