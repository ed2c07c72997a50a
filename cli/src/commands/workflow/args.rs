//! The command line of `melra workflow`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use melra_core::task::approval::Answer;

const EXIT_CODES: &str = "Exit codes: 0 complete or able to go on, 1 error, 2 failed, cancelled or outcome unknown, \
    3 needs approval, 4 needs input";

#[derive(Debug, Clone, Subcommand)]
pub(crate) enum Workflow {
    /// Check a definition and store a new run of it; nothing runs
    #[command(
        after_help = "Example:\n  melra workflow plan --definition examples/workflows/release.yaml --param version=1.2.0"
    )]
    Plan {
        /// A JSON or YAML file
        #[arg(long, value_name = "FILE")]
        definition: PathBuf,
        #[command(flatten)]
        params: Params,
    },
    /// Run one wave: the nodes that are ready now
    #[command(after_help = format!("{EXIT_CODES}\n\nExample:\n  melra workflow advance 3f2a9c1e --input confirm=yes"))]
    Advance {
        #[command(flatten)]
        run: RunToChange,
        #[command(flatten)]
        supplied: Supplied,
    },
    /// Run until nothing more can; on a terminal, show progress and ask for approvals and answers
    #[command(after_help = format!("{EXIT_CODES}\n\nExample:\n  melra workflow run --definition examples/workflows/restart-safe.json"))]
    Run {
        /// The run's id, or at least its first 8 characters
        #[arg(required_unless_present = "definition", conflicts_with_all = ["definition", "param"])]
        id: Option<String>,
        /// Plan a new run of this JSON or YAML file first
        #[arg(long, value_name = "FILE")]
        definition: Option<PathBuf>,
        #[command(flatten)]
        params: Params,
        #[command(flatten)]
        supplied: Supplied,
    },
    /// Show every change in a run, rollbacks included, and approve them all; this runs nothing
    #[command(after_help = "Exit codes: 0 recorded, 1 declined or error, 3 shown but undecided\n\n\
        Example:\n  melra workflow approve 3f2a9c1e --with-references")]
    Approve(Approve),
    /// Start no further step until the run is resumed
    #[command(after_help = "Example:\n  melra workflow pause 3f2a9c1e")]
    Pause(RunToChange),
    /// The same as pause, under another status
    #[command(after_help = "Example:\n  melra workflow suspend 3f2a9c1e")]
    Suspend(RunToChange),
    /// Let a paused or suspended run be advanced again; this runs nothing
    #[command(after_help = format!("{EXIT_CODES}\n\nExample:\n  melra workflow resume 3f2a9c1e"))]
    Resume(RunToChange),
    /// Cancel a run and its steps; nothing is rolled back
    #[command(after_help = "Example:\n  melra workflow cancel 3f2a9c1e")]
    Cancel(RunToChange),
    /// Show a run and the state of each node
    #[command(after_help = "Example:\n  melra workflow inspect 3f2a")]
    Inspect {
        /// The run's id, or the start of it
        id: String,
    },
    /// List the runs that changed last
    #[command(after_help = "Example:\n  melra workflow list")]
    List {
        /// How many, from 1 to 500
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=500))]
        limit: u16,
    },
    /// Print a run or a definition as a Mermaid flowchart
    #[command(after_help = "Example:\n  melra workflow graph examples/workflows/release.yaml")]
    Graph {
        /// A definition file, or a run's id or the start of it
        id_or_file: PathBuf,
    },
}

#[derive(Debug, Clone, Args)]
pub(crate) struct RunToChange {
    /// The run's id, or at least its first 8 characters
    pub id: String,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Approve {
    #[command(flatten)]
    pub run: RunToChange,
    /// Approve without asking
    #[arg(long)]
    pub yes: bool,
    /// Also approve the steps that use another step's output or a person's answer, which cannot be shown beforehand
    #[arg(long)]
    pub with_references: bool,
}

#[derive(Debug, Clone, Default, Args)]
pub(crate) struct Params {
    /// A value for one of the definition's params; repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub param: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, Args)]
pub(crate) struct Supplied {
    /// The approval of a waiting step; repeat it for more
    #[arg(long, value_name = "APPROVAL-ID:PHRASE", value_parser = answer)]
    pub approval: Vec<Answer>,
    /// The answer to a node that awaits input; repeat it for more
    #[arg(long, value_name = "NODE-ID=VALUE", value_parser = input)]
    pub input: Vec<(String, String)>,
}

fn halves(text: &str, separator: char) -> Result<(String, String), String> {
    let halves = text.split_once(separator).filter(|(first, second)| !first.is_empty() && !second.is_empty());
    halves
        .map(|(first, second)| (first.into(), second.into()))
        .ok_or(format!("expected text on both sides of a {separator}"))
}

fn assignment(text: &str) -> Result<(String, String), String> {
    halves(text, '=')
}

fn input(text: &str) -> Result<(String, String), String> {
    assignment(text).and_then(|input| {
        if input.1.chars().count() <= 10_000 { Ok(input) } else { Err("an answer has at most 10000 characters".into()) }
    })
}

fn answer(text: &str) -> Result<Answer, String> {
    let (id, phrase) = halves(text, ':')?;
    Ok(Answer { approval_id: id.parse().map_err(|_| "the approval id must be a UUID")?, phrase })
}
