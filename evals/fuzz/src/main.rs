//! Feeds MELRA's own parsers generated and mutated input, and checks what must hold of their answers.
//!
//! - A trial depends only on the seed and its number, so a failure can be replayed. `socket` also keeps its store.
//! - A panic on any thread fails the trial, as does a target whose inputs were all accepted or all rejected.
//! - Nothing that is generated is executed or fetched. The only socket is that of a store opened here.

mod commands;
mod dice;
mod frames;
mod inputs;
mod memory;
mod redaction;
mod references;
mod socket;
mod trial;

use std::{
    error::Error,
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use clap::Parser;
use serde_json::json;

use crate::trial::{Check, Tally};

const QUICK_DIVISOR: u64 = 200;

#[derive(Parser)]
#[command(about)]
struct Options {
    /// Run a small share of the trials
    #[arg(long)]
    quick: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run only this target
    #[arg(long)]
    only: Option<String>,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let Options { quick, seed, only } = Options::parse();
    let socket = socket::Bench::open()?;
    let targets: [(&str, u64, &Check<'_>); 8] = [
        ("commands", 1_000_000, &commands::check),
        ("references", 150_000, &references::check),
        ("frames", 1_000_000, &frames::check),
        ("socket", 10_000, &|trial| socket.check_frames(trial)),
        ("handshake", 10_000, &|trial| socket.check_handshake(trial)),
        ("requests", 200_000, &inputs::check_request),
        ("policies", 200_000, &inputs::check_policy),
        ("redaction", 300_000, &redaction::check),
    ];
    trial::record_panics();
    let tallies: Vec<_> = targets
        .into_iter()
        .filter(|(name, ..)| only.as_deref().is_none_or(|only| only == *name))
        .map(|(name, trials, check)| trial::run(name, seed, if quick { trials / QUICK_DIVISOR } else { trials }, check))
        .collect();
    if tallies.is_empty() {
        return Err("--only names no target".into());
    }
    publish(&tallies, seed, quick)?;
    Ok(if tallies.iter().all(|tally| tally.failed == 0) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn publish(tallies: &[Tally], seed: u64, quick: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let failures: Vec<_> = tallies.iter().flat_map(|tally| &tally.first_failures).collect();
    failures.iter().try_for_each(|failure| writeln!(out, "FAILED {failure}\n"))?;
    writeln!(out, "target       trials  accepted  failed  seconds")?;
    let mut rows = Vec::new();
    for Tally { target, trials, accepted, failed, seconds, .. } in tallies {
        writeln!(out, "{target:<10} {trials:>8} {accepted:>9} {failed:>7} {seconds:>8.1}")?;
        rows.push(
            json!({"target": target, "trials": trials, "accepted": accepted, "failed": failed, "seconds": seconds}),
        );
    }
    let report = json!({"name": "fuzz", "rows": rows, "details": {"seed": seed, "quick": quick, "failures": failures}});
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/evidence");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("fuzz.json"), format!("{report:#}\n"))?;
    writeln!(out, "\nWritten to target/evidence/fuzz.json")
}
