//! The command line.

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};
use melra_core::{
    id::JudgementId,
    task::{Status, approval::DenialReason, judgement::Verdict, reconcile::Applied},
};

use crate::commands;

/// Checks an AI agent's tool calls against policy, asks you when needed, runs each change at most once, and keeps a receipt.
#[derive(Debug, Parser)]
#[command(
    name = "melra",
    bin_name = "melra",
    after_help = "Example:\n  melra run --request examples/verified-write.json"
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the version
    #[arg(short, long)]
    version: bool,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Global {
    /// Print JSON, even on a terminal
    #[arg(long, global = true)]
    pub json: bool,
    /// developer, or enforced: only an operator approves, and commands are sandboxed
    #[arg(long, global = true, action = ArgAction::Append)]
    pub mode: Vec<String>,
    /// Turn off every guardrail: no approval, no confinement
    #[arg(long, global = true)]
    pub unsafe_local: bool,
    #[arg(long, global = true, hide = true)]
    pub unhinged: bool,
}

#[derive(Debug, Clone, Subcommand)]
pub(crate) enum Command {
    /// Connect an agent app to MELRA, and check that all is ready
    #[command(after_help = "Examples:\n  melra setup\n  melra setup --client cursor --write")]
    Setup(commands::setup::Setup),
    /// Create the home and its policy, and print or write an agent app's entry
    #[command(after_help = "Example:\n  melra init --client claude-code")]
    Init(commands::setup::Setup),
    /// Check this installation, and say how to fix each problem
    #[command(after_help = "Example:\n  melra doctor")]
    Doctor(commands::doctor::Doctor),
    /// Serve MCP to an agent app: on stdin and stdout, or with the dashboard over HTTP or a socket
    #[command(after_help = "Examples:\n  MELRA_WORKSPACE=~/project melra serve\n  melra serve --http --open")]
    Serve(commands::serve::Serve),
    /// Plan a request, ask if it needs approval, and execute it
    #[command(after_help = format!("{EXIT_CODES}\n\nExample:\n  melra run --request examples/verified-write.json"))]
    Run(RequestSource),
    /// Execute a task that is already planned, or reconcile a parked one
    #[command(after_help = format!("{EXIT_CODES}\n\nExample:\n  melra execute 3f2a9c1e"))]
    Execute(Execute),
    /// Show what a task would do, and approve or deny it; this runs nothing
    #[command(after_help = "Exit codes: 0 recorded, 1 declined or error, 3 shown but undecided\n\n\
        Examples:\n  melra approve 3f2a\n  melra approve 3f2a --deny --reason too_broad")]
    Approve(Approve),
    /// Approve a kind of change in advance, for a while, in this workspace
    #[command(after_help = "Examples:\n  melra allow 'file.*' --target 'src/*' --for 30m\n  \
        melra allow terminal.run --target command:npm -- test\n  melra allow --list")]
    Allow(commands::allow::Allow),
    /// Put back the files that a task changed
    #[command(after_help = format!("{EXIT_CODES}\n\nExample:\n  melra undo 3f2a9c1e"))]
    Undo(Undo),
    /// Answer a semantic question about a task's outcome
    #[command(after_help = "Example:\n  melra judge 3f2a9c1e --judgement <id> --verdict yes")]
    Judge(Judge),
    /// Approve and deny tasks in a browser
    #[command(after_help = "Example:\n  melra console")]
    Console(commands::console::Console),
    /// List the OAuth clients, or revoke their tokens
    #[command(after_help = "Examples:\n  melra clients\n  melra clients --revoke all")]
    Clients(commands::clients::Clients),
    /// Export the signed history, and prove that it is whole
    #[command(
        after_help = "Examples:\n  melra audit export > history.ndjson\n  melra audit verify --file history.ndjson"
    )]
    Audit(commands::audit::Audit),
    /// Remove old finished tasks and runs, and give the disk space back
    #[command(after_help = "Example:\n  melra prune --older-than 90d")]
    Prune(commands::prune::Prune),
    /// Settle a task of unknown outcome, once you have checked what happened
    #[command(after_help = "Example:\n  melra resolve 3f2a9c1e --outcome not-applied --note 'no such order'")]
    Resolve(Resolve),
    /// Print a task with its receipts and certificate
    #[command(visible_alias = "export", after_help = "Example:\n  melra inspect 3f2a")]
    Inspect {
        /// The task's id, or the start of it
        task_id: String,
    },
    /// List the tasks that changed last
    #[command(after_help = "Example:\n  melra tasks --status recovery_required")]
    Tasks(Tasks),
    /// Show the settings in force and what needs attention
    #[command(after_help = "Example:\n  melra status")]
    Status,
    /// Print a line for each task or run that changes, until interrupted
    #[command(after_help = "Example:\n  melra watch --json")]
    Watch,
    /// Plan, run and control workflows
    #[command(
        subcommand,
        arg_required_else_help = false,
        after_help = "Example:\n  melra workflow run --definition examples/workflows/restart-safe.json"
    )]
    Workflow(commands::workflow::args::Workflow),
    /// Plan a small built-in workflow and advance it once
    #[command(after_help = "Example:\n  melra demo")]
    Demo {
        #[arg(default_value = "durable-core", value_parser = ["durable-core"])]
        example: String,
    },
    /// Work with the policy
    #[command(subcommand, arg_required_else_help = false, after_help = POLICY_EXAMPLE)]
    Policy(Policy),
    /// Move a home's records to PostgreSQL
    #[command(after_help = "Example:\n  melra store copy --to postgres://melra@db.example/melra")]
    Store(commands::store::Store),
    /// Check, as an ordinary MCP client, that a server governs as MELRA should
    #[command(after_help = "Example:\n  melra conformance --level 3")]
    Conformance(commands::conformance::Conformance),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  melra completions bash > ~/.local/share/bash-completion/completions/melra")]
    Completions(commands::completions::Completions),
    /// Print the version
    #[command(after_help = "Example:\n  melra version")]
    Version,
}

const EXIT_CODES: &str = "Exit codes: 0 verified, 1 declined or error, 2 any other outcome, 3 needs approval, 4 blocked by policy, \
    5 needs a judge";
const POLICY_EXAMPLE: &str = "Example:\n  melra policy test --request examples/verified-write.json";

#[derive(Debug, Clone, Subcommand)]
pub(crate) enum Policy {
    /// Show what policy would say to a request, without planning it
    #[command(after_help = POLICY_EXAMPLE)]
    Test(RequestSource),
}

#[derive(Debug, Clone, Args)]
pub(crate) struct RequestSource {
    /// A JSON file with the request [default: piped stdin]
    #[arg(long, value_name = "FILE")]
    pub request: Option<PathBuf>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Execute {
    /// The task's id, or at least its first 8 characters
    pub task_id: String,
    /// The phrase of its approval, unless `melra approve` has approved it
    #[arg(long)]
    pub phrase: Option<String>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Approve {
    /// The task's id, or the start of it
    pub task_id: String,
    /// Approve without asking
    #[arg(long, conflicts_with = "deny")]
    pub yes: bool,
    /// Approve only if the task still has this render digest
    #[arg(long, value_name = "DIGEST", conflicts_with = "deny")]
    pub render: Option<String>,
    /// Cancel the task instead
    #[arg(long)]
    pub deny: bool,
    /// wrong_target, too_broad, not_now, never or other
    #[arg(long, requires = "deny", conflicts_with_all = ["yes", "render"])]
    pub reason: Option<DenialReason>,
    /// Why, for the agent to read
    #[arg(long, requires = "deny", conflicts_with_all = ["yes", "render"], value_parser = note)]
    pub note: Option<String>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Undo {
    /// The id of the task to undo, or at least its first 8 characters
    pub task_id: String,
    /// Approve the undo without asking
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Judge {
    /// The task's id, or at least its first 8 characters
    pub task_id: String,
    /// The question's judgementId
    #[arg(long, value_name = "ID")]
    pub judgement: JudgementId,
    /// yes, no or cannot_tell
    #[arg(long)]
    pub verdict: Verdict,
    /// Why, for the certificate
    #[arg(long, value_parser = note)]
    pub rationale: Option<String>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Resolve {
    /// The task's id, or at least its first 8 characters
    pub task_id: String,
    /// applied or not-applied
    #[arg(long)]
    pub outcome: Applied,
    /// How you know, for the receipt
    #[arg(long, value_parser = note)]
    pub note: Option<String>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Tasks {
    /// How many, from 1 to 500
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=500))]
    pub limit: u16,
    /// Only those in this status
    #[arg(long)]
    pub status: Option<Status>,
}

fn note(text: &str) -> Result<String, &'static str> {
    if text.chars().count() <= 2000 { Ok(text.into()) } else { Err("a note has at most 2000 characters") }
}

/// Milliseconds, from text like `30m` or `90d`.
pub(crate) fn duration(text: &str) -> Result<u64, &'static str> {
    let units = [("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let in_unit =
        |(unit, ms): (&str, u64)| text.strip_suffix(unit)?.parse::<u32>().ok().map(|count| u64::from(count) * ms);
    units.into_iter().find_map(in_unit).ok_or("expected a whole number and a unit, s, m, h or d, like 30m")
}

impl Arguments {
    pub(crate) fn chosen(&self) -> Option<Command> {
        if self.version { Some(Command::Version) } else { self.command.clone() }
    }
}
