//! A deterministic simulation of tasks and workflows under crashes, lost commits and unreliable messages.
//!
//! - A schedule is one simulated history. It is a pure function of its seed, with no clock, thread or I/O of its own.
//! - The state machines, the commits and the drivers that handle conflicts and resends are the product's own. Their
//!   hosts (`task`, `run`), the store and the world are stand-ins, so this says nothing about ractor, the disk or the
//!   adapters.
//! - Each scenario is played once as drawn, then again with a crash before and after each of its commits. Further
//!   workflows are played with a crash at only one of theirs, so that a short campaign meets many sorts of run.
//! - The program also plays each deliberate mistake in `flaws`, and fails unless the checks catch all of them. It
//!   also fails unless it has played all the `features` of batch work.

mod adapters;
mod app;
mod callers;
mod campaign;
mod catalog;
mod checks;
mod commits;
mod features;
mod flaws;
mod job;
mod mailbox;
mod observed;
mod options;
mod process;
mod promise;
mod report;
mod rng;
mod run;
mod scenario;
mod schedule;
mod state;
mod store;
mod task;
mod world;

use std::{io::Write, process::ExitCode, time::Instant};

use campaign::Totals;
use catalog::Catalog;
use features::FEATURES;
use flaws::{FLAW_CHECKS, FlawCheck, PlantedFlaw};
use options::{Options, Seed};

type BoxError = Box<dyn std::error::Error>;

const USAGE: &str =
    "usage: melra-simulation [--quick | --schedules N | --workflows N | --seed N [--flawed | --flaw NAME]]";
const FULL_SCHEDULES: u64 = 1_000_000;
const QUICK_SCHEDULES: u64 = 3_000;
/// For this many schedules that are swept, one schedule of a further workflow is played.
const SWEPT_PER_SAMPLED: u64 = 10;

fn main() -> ExitCode {
    match run_command(&mut std::io::stdout().lock()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

/// Does what the command line asks, and returns whether it passed.
fn run_command(out: &mut impl Write) -> Result<bool, BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let parse_number = |text: &str| text.parse::<u64>().map_err(|_| USAGE);
    let parse_seed = |text: &str| parse_number(text).map(Seed::from_number);
    // The catalog is leaked so that the simulated jobs, which must be `'static`, can borrow from it.
    let catalog = Box::leak(Box::new(Catalog::new()?));

    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => run_campaigns(out, catalog, FULL_SCHEDULES),
        ["--quick"] => run_campaigns(out, catalog, QUICK_SCHEDULES),
        ["--schedules", count] => run_campaigns(out, catalog, parse_number(count)?.max(1)),
        ["--workflows", count] => run_workflows(out, catalog, parse_number(count)?.max(1)),
        ["--seed", seed] => replay(out, catalog, parse_seed(seed)?, None),
        ["--seed", seed, "--flawed"] => {
            replay(out, catalog, parse_seed(seed)?, Some(PlantedFlaw::DispatchBeforeCommit))
        }
        ["--seed", seed, "--flaw", name] => {
            replay(out, catalog, parse_seed(seed)?, Some(PlantedFlaw::from_name(name)?))
        }
        _ => Err(USAGE.into()),
    }
}

/// Plays each planted flaw, and then the sound code. Passes if every flaw is caught and the sound code keeps every
/// promise.
fn run_campaigns(out: &mut impl Write, catalog: &'static Catalog, schedules: u64) -> Result<bool, BoxError> {
    let mut flawed = Vec::new();
    for check in FLAW_CHECKS {
        let options = Options { flaw: Some(check.flaw), traced: false };
        let totals = if check.workflows_only {
            campaign::sample_workflows(catalog, 0, check.schedules, options)?
        } else {
            campaign::run(catalog, check.schedules, options)?
        };
        flawed.push((check, totals));
    }

    let began = Instant::now();
    let mut sound = campaign::run(catalog, schedules, Options::default())?;
    let sampled = schedules / SWEPT_PER_SAMPLED;
    sound.merge(campaign::sample_workflows(catalog, sound.scenarios, sampled, Options::default())?);
    report::publish(out, &sound, &flawed, began.elapsed())?;

    let mut all_caught = true;
    for (check, totals) in &flawed {
        all_caught &= report_flaw(out, check, totals)?;
    }

    let is_sound = report_broken_promises(out, catalog, &sound)?;
    // A campaign that is shorter than the quick one cannot be expected to meet everything.
    let all_played = schedules < QUICK_SCHEDULES || report_unplayed_features(out, &sound)?;
    Ok(all_caught && is_sound && all_played)
}

/// Plays only workflows, with the sound code. Passes if it keeps every promise.
fn run_workflows(out: &mut impl Write, catalog: &'static Catalog, schedules: u64) -> Result<bool, BoxError> {
    let began = Instant::now();
    let sound = campaign::sample_workflows(catalog, 0, schedules, Options::default())?;
    report::publish(out, &sound, &[], began.elapsed())?;
    report_broken_promises(out, catalog, &sound)
}

/// Prints the features that no schedule played, and returns whether all were played.
fn report_unplayed_features(out: &mut impl Write, sound: &Totals) -> Result<bool, BoxError> {
    let mut all_played = true;
    for (feature, name) in FEATURES {
        if !sound.counts.contains_key(&feature.label()) {
            writeln!(out, "FAILED: no schedule played any {name}")?;
            all_played = false;
        }
    }
    Ok(all_played)
}

/// Replays the first schedule that broke a promise, and names a seed for each. Returns whether all were kept.
fn report_broken_promises(out: &mut impl Write, catalog: &'static Catalog, sound: &Totals) -> Result<bool, BoxError> {
    if let Some(seed) = sound.failing_seeds.values().flatten().min() {
        replay(out, catalog, *seed, None)?;
    }
    for promise in sound.failing_seeds.keys() {
        if let Some(seed) = sound.first_failing_seed(*promise) {
            writeln!(out, "FAILED: {promise}; replay with --seed {}", seed.number())?;
        }
    }
    Ok(sound.failing_seeds.is_empty())
}

/// Prints how to watch a planted flaw do its harm, and returns whether the flaw was caught.
fn report_flaw(out: &mut impl Write, check: &FlawCheck, totals: &Totals) -> Result<bool, BoxError> {
    let FlawCheck { name, must_break, .. } = check;
    let Some(seed) = totals.first_failing_seed(*must_break) else {
        writeln!(out, "FAILED: the planted flaw {name} was not caught")?;
        return Ok(false);
    };
    writeln!(out, "To see a planted flaw break \"{must_break}\": --seed {} --flaw {name}", seed.number())?;
    Ok(true)
}

/// Plays one schedule and prints its trace. Passes if no promise is broken.
fn replay(
    out: &mut impl Write,
    catalog: &'static Catalog,
    seed: Seed,
    flaw: Option<PlantedFlaw>,
) -> Result<bool, BoxError> {
    let outcome = schedule::play(catalog, seed, Options { flaw, traced: true });
    writeln!(out, "\nSeed {}\n{}\nViolations: {}", seed.number(), outcome.trace.join("\n"), outcome.violations.len())?;
    Ok(outcome.violations.is_empty())
}
