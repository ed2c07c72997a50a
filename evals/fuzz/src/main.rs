//! Feeds MELRA's own parsers generated and mutated input, and checks what must hold of their answers.
//!
//! - A trial depends only on the seed and its number, so a failure can be replayed. `socket` also keeps its store.
//! - A panic on any thread fails the trial, as does a target whose inputs were all accepted or all rejected.
//! - Nothing that is generated is executed or fetched. The only socket is that of a store opened here.

mod allocations;
mod commands;
mod frames;
mod inputs;
mod redaction;
mod references;
mod rng;
mod scripts;
mod socket;
mod store_files;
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

use crate::trial::{Check, TargetReport};

/// `--quick` divides the number of trials by this.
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
    let socket = socket::SocketFixture::open()?;
    // Each target has a name, the number of trials in a full run, and the function for one trial.
    let targets: [(&str, u64, &Check<'_>); 12] = [
        ("commands", 1_000_000, &commands::check),
        ("pushes", 100_000, &scripts::check_hidden_push),
        ("scripts", 2_000_000, &scripts::check_noise),
        ("references", 150_000, &references::check),
        ("frames", 1_000_000, &frames::check),
        ("socket", 10_000, &|trial| socket.check_frames(trial)),
        ("handshake", 10_000, &|trial| socket.check_handshake(trial)),
        ("log", 500_000, &store_files::check_frame),
        ("index", 20_000, &store_files::check_table),
        ("requests", 200_000, &inputs::check_request),
        ("policies", 200_000, &inputs::check_policy),
        ("redaction", 300_000, &redaction::check),
    ];
    trial::record_panics();
    let mut reports = Vec::new();
    for (name, full_trials, check) in targets {
        if only.as_deref().is_none_or(|only| only == name) {
            let trials = if quick { full_trials / QUICK_DIVISOR } else { full_trials };
            reports.push(trial::run(name, seed, trials, check));
        }
    }
    if reports.is_empty() {
        return Err("--only names no target".into());
    }
    print_and_save(&reports, seed, quick)?;
    Ok(if reports.iter().all(|report| report.failed == 0) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints the failures and a table of the targets, and writes both to `target/evidence/fuzz.json`.
fn print_and_save(reports: &[TargetReport], seed: u64, quick: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let failures: Vec<_> = reports.iter().flat_map(|report| &report.first_failures).collect();
    for failure in &failures {
        writeln!(out, "FAILED {failure}\n")?;
    }
    writeln!(out, "target       trials  accepted  failed  seconds")?;
    let mut rows = Vec::new();
    for TargetReport { target, trials, accepted, failed, seconds, .. } in reports {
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
