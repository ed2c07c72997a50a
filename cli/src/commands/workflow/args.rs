//! The command line of `melra workflow`. Doc comments on clap's types are the `--help` text.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use melra_core::task::approval::Answer;

/// The length of the longest answer that a person may give to an input node.
pub(super) const MAX_INPUT_CHARS: usize = 10_000;

const EXIT_CODES: &str = "Exit codes: 0 complete or able to go on, 1 error, 2 failed in whole or in part, cancelled or outcome unknown, \
    3 needs approval, 4 needs input";

// The subcommands of `melra workflow`.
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
        #[command(flatten)]
        brief: Brief,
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
        #[command(flatten)]
        options: RunOptions,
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
    /// Reopen a run that failed, in whole or in part, so that the next run redoes only what was not verified
    #[command(after_help = "Example:\n  melra workflow retry 3f2a9c1e && melra workflow run 3f2a9c1e")]
    Retry {
        #[command(flatten)]
        run: RunToChange,
        #[command(flatten)]
        brief: Brief,
    },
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

// The argument that names a run, for a subcommand that changes the run.
#[derive(Debug, Clone, Args)]
pub(crate) struct RunToChange {
    /// The run's id, or at least its first 8 characters
    pub id: String,
}

// The arguments of `melra workflow approve`.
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

#[derive(Debug, Clone, Copy, Default, Args)]
pub(crate) struct Brief {
    /// Print JSON that stays small however large the run is: counts, and the first few things that need attention
    #[arg(long = "brief")]
    pub is_brief: bool,
}

// How `melra workflow run` waits and reports.
#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct RunOptions {
    /// Wait for approvals and answers to be given elsewhere, instead of exiting
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub brief: Brief,
}

// The values for a new run's params.
#[derive(Debug, Clone, Default, Args)]
pub(crate) struct Params {
    /// A value for one of the definition's params; repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_param)]
    pub param: Vec<(String, String)>,
}

// The approvals and answers with which a waiting run can go on.
#[derive(Debug, Clone, Default, Args)]
pub(crate) struct Supplied {
    /// The approval of a waiting step; repeat it for more
    #[arg(long, value_name = "APPROVAL-ID:PHRASE", value_parser = parse_approval)]
    pub approval: Vec<Answer>,
    /// The answer to a node that awaits input; repeat it for more
    #[arg(long, value_name = "NODE-ID=VALUE", value_parser = parse_input)]
    pub input: Vec<(String, String)>,
}

/// Splits `text` at its first `separator`, and requires text on both sides.
fn split_pair(text: &str, separator: char) -> Result<(String, String), String> {
    match text.split_once(separator) {
        Some((first, second)) if !first.is_empty() && !second.is_empty() => Ok((first.into(), second.into())),
        _ => Err(format!("expected text on both sides of a {separator}")),
    }
}

/// Parses the `NAME=VALUE` of a `--param`.
fn parse_param(text: &str) -> Result<(String, String), String> {
    split_pair(text, '=')
}

/// Parses the `NODE-ID=VALUE` of an `--input`.
fn parse_input(text: &str) -> Result<(String, String), String> {
    let (node_id, answer) = split_pair(text, '=')?;
    if answer.chars().count() > MAX_INPUT_CHARS {
        return Err(format!("an answer has at most {MAX_INPUT_CHARS} characters"));
    }
    Ok((node_id, answer))
}

/// Parses the `APPROVAL-ID:PHRASE` of an `--approval`.
fn parse_approval(text: &str) -> Result<Answer, String> {
    let (id, phrase) = split_pair(text, ':')?;
    Ok(Answer { approval_id: id.parse().map_err(|_| "the approval id must be a UUID")?, phrase })
}
