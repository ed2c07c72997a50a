//! A deterministic simulation of the task machine and the workflow rules.
//!
//! - A schedule is a pure function of its seed: it has no clock, thread or I/O of its own.
//! - The decisions and the commits are the product's. The shells around them (`task`, `run`), the store and the
//!   world are stand-ins, so this says nothing about the actors, the disk or the adapters.
//! - Each scenario is played once as drawn, then again with a crash before and after each of its commits.
//! - Every run also plays a shell that dispatches before it commits, and fails unless that is caught.

mod callers;
mod campaign;
mod catalog;
mod checks;
mod process;
mod report;
mod rng;
mod run;
mod schedule;
mod state;
mod store;
mod task;
mod world;

use std::{io::Write, process::ExitCode, time::Instant};

use catalog::Catalog;
use checks::Promise;
use schedule::{Options, Seed};

type Failure = Box<dyn std::error::Error>;

const USAGE: &str = "usage: melra-simulation [--quick | --schedules N | --seed N [--flawed]]";
const FULL: u64 = 1_000_000;
const QUICK: u64 = 3_000;
const FLAWED: u64 = 500;

fn main() -> ExitCode {
    match obey(&mut std::io::stdout().lock()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

/// Whether every promise was kept.
fn obey(out: &mut impl Write) -> Result<bool, Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<u64>().map_err(|_| USAGE);
    let catalog = Box::leak(Box::new(Catalog::new()?));
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => prove(out, catalog, FULL),
        ["--quick"] => prove(out, catalog, QUICK),
        ["--schedules", count] => prove(out, catalog, number(count)?.max(1)),
        ["--seed", seed] => replay(out, catalog, Seed::of(number(seed)?), false),
        ["--seed", seed, "--flawed"] => replay(out, catalog, Seed::of(number(seed)?), true),
        _ => Err(USAGE.into()),
    }
}

fn prove(out: &mut impl Write, catalog: &'static Catalog, schedules: u64) -> Result<bool, Failure> {
    let flawed = campaign::run(catalog, FLAWED, Options { flawed: true, traced: false })?;
    let began = Instant::now();
    let sound = campaign::run(catalog, schedules, Options::default())?;
    report::publish(out, &sound, &flawed, began.elapsed())?;
    // The harm itself must be seen, and not only the missing claim that leads to it.
    let caught = flawed.broken.get(&Promise::Once).and_then(|seeds| seeds.first());
    match caught {
        Some(seed) => writeln!(out, "To see the planted flaw repeat an effect: --seed {} --flawed", seed.number())?,
        None => writeln!(out, "FAILED: the planted flaw was not caught")?,
    }
    if let Some(seed) = sound.broken.values().flatten().min() {
        replay(out, catalog, *seed, false)?;
    }
    for (promise, seed) in sound.broken.iter().filter_map(|(promise, seeds)| Some((promise, seeds.first()?))) {
        writeln!(out, "FAILED: {promise}; replay with --seed {}", seed.number())?;
    }
    Ok(caught.is_some() && sound.broken.is_empty())
}

fn replay(out: &mut impl Write, catalog: &'static Catalog, seed: Seed, flawed: bool) -> Result<bool, Failure> {
    let outcome = schedule::play(catalog, seed, Options { flawed, traced: true });
    writeln!(out, "\nSeed {}\n{}\nViolations: {}", seed.number(), outcome.trace.join("\n"), outcome.violations.len())?;
    Ok(outcome.violations.is_empty())
}
