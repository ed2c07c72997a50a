//! The list of `melra`'s commands, and the dispatch to the module that runs each.
//!
//! Doc comments on clap's types are the `--help` text. A command's own arguments are defined in its module.

use clap::{CommandFactory, Parser};

use crate::{
    args::Global,
    commands::{self, policy::POLICY_EXAMPLE, request_source::RequestSource},
    failure::{CommandResult, Failure},
    settings::Settings,
};

const EXIT_CODES: &str = "Exit codes: 0 verified, 1 declined or error, 2 any other outcome, 3 needs approval, 4 blocked by policy, \
    5 needs a judge";

/// Checks an AI agent's tool calls against policy, asks you when needed, runs each change at most once, and keeps a
/// receipt.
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

#[derive(Debug, Clone, clap::Subcommand)]
pub(crate) enum Command {
    /// Connect an agent app to MELRA, and check that all is ready
    #[command(after_help = "Examples:\n  melra setup\n  melra setup --client cursor --write\n  \
        melra setup --client codex --write --hooks\n  melra setup --client codex --remove")]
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
    Execute(commands::run::Execute),
    /// Show what a task would do, and approve or deny it; this runs nothing
    #[command(after_help = "Exit codes: 0 recorded, 1 declined or error, 3 shown but undecided\n\n\
        Examples:\n  melra approve 3f2a\n  melra approve 3f2a --deny --reason too_broad")]
    Approve(commands::approve::Approve),
    /// Approve a kind of change in advance, for a while, in this workspace
    #[command(after_help = "Examples:\n  melra allow 'file.*' --target 'src/*' --for 30m\n  \
        melra allow terminal.run --target command:npm -- test\n  melra allow --list")]
    Allow(commands::allow::Allow),
    /// List what agents did in this workspace, and which files each task changed
    #[command(after_help = "Examples:\n  melra log\n  melra log --since 2h --path src")]
    Log(commands::history::log::LogArguments),
    /// Show one task: what was asked, why it was allowed, what it changed and what it printed
    #[command(after_help = "Example:\n  melra show 3f2a")]
    Show {
        /// The task's id, or the start of it
        task_id: String,
    },
    /// Show what a task, a session or the last while changed, as a diff
    #[command(after_help = "Examples:\n  melra diff --session last --stat\n  melra diff 3f2a")]
    Diff(commands::history::diff::DiffArguments),
    /// Take back what a task, a session or the last while changed, and keep your own changes
    #[command(after_help = format!("{EXIT_CODES}\n\nExamples:\n  melra undo --session last\n  \
        melra undo --since 10m --path src\n  melra undo 3f2a9c1e"))]
    Undo(commands::history::undo::UndoArguments),
    /// Answer one event of an agent app's hooks, which it sends on stdin
    #[command(after_help = commands::hook::HELP)]
    Hook(commands::hook::Hook),
    /// Answer a semantic question about a task's outcome
    #[command(after_help = "Example:\n  melra judge 3f2a9c1e --judgement <id> --verdict yes")]
    Judge(commands::judge::Judge),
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
    /// Reconcile up to 16 tasks that are due; other commands start this in the background
    #[command(after_help = "Example:\n  melra recover")]
    Recover,
    /// Settle a task of unknown outcome, once you have checked what happened
    #[command(after_help = "Example:\n  melra resolve 3f2a9c1e --outcome not-applied --note 'no such order'")]
    Resolve(commands::resolve::Resolve),
    /// Print a task with its receipts and certificate
    #[command(visible_alias = "export", after_help = "Example:\n  melra inspect 3f2a")]
    Inspect {
        /// The task's id, or the start of it
        task_id: String,
    },
    /// List the tasks that changed last
    #[command(after_help = "Example:\n  melra tasks --status recovery_required")]
    Tasks(commands::tasks::Tasks),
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
    /// Add, list and remove rules, or try the policy out
    #[command(subcommand, arg_required_else_help = false, after_help = POLICY_EXAMPLE)]
    Policy(commands::policy::Policy),
    /// Check the store, back it up, or move it to PostgreSQL
    #[command(after_help = "Examples:\n  melra store check\n  melra store backup /mnt/backups/melra-monday")]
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

impl Arguments {
    /// Returns the command to run, or `None` if none was given. `--version` overrides any command.
    pub(crate) fn chosen_command(&self) -> Option<Command> {
        if self.version { Some(Command::Version) } else { self.command.clone() }
    }
}

impl Command {
    pub(crate) async fn run(self, global: &Global) -> CommandResult {
        use commands::{
            allow, approve, audit, clients, completions, conformance, console, doctor, history, inspect, judge, policy,
            prune, recover, resolve, run, serve, setup, status, store, tasks, version, watch, workflow,
        };

        let settings = || Settings::read(global);
        let history_settings = async || history::workspace::nearest_with_history(settings()?).await;
        match self {
            Self::Setup(arguments) => setup::setup(arguments, global).await,
            Self::Init(arguments) => setup::init(arguments, global).await,
            Self::Doctor(arguments) => doctor::doctor(arguments, global).await,
            Self::Serve(arguments) => serve::serve(&settings()?, arguments).await,
            Self::Run(source) => run::run(&settings()?, &source).await,
            Self::Execute(arguments) => run::execute(&settings()?, arguments).await,
            Self::Approve(arguments) => approve::approve(&settings()?, arguments, global).await,
            Self::Allow(arguments) => allow::allow(&settings()?, arguments).await,
            Self::Log(arguments) => history::log::log(&history_settings().await?, arguments, global).await,
            Self::Show { task_id } => history::show::show(&history_settings().await?, &task_id, global).await,
            Self::Diff(arguments) => history::diff::diff(&history_settings().await?, arguments, global).await,
            Self::Undo(arguments) => history::undo::undo(&history_settings().await?, arguments, global).await,
            // A hook starts the runtime itself, and only if it needs one.
            Self::Hook(_) => Err(Failure::Usage("hook must be the first argument".into())),
            Self::Judge(arguments) => judge::judge(&settings()?, arguments).await,
            Self::Console(arguments) => console::console(&settings()?, arguments).await,
            Self::Clients(arguments) => clients::clients(&settings()?, arguments, global),
            Self::Audit(arguments) => audit::audit(arguments, global).await,
            Self::Prune(arguments) => prune::prune(&settings()?, arguments).await,
            Self::Recover => recover::recover(&settings()?).await,
            Self::Resolve(arguments) => resolve::resolve(&settings()?, arguments, global).await,
            Self::Inspect { task_id } => inspect::inspect(&settings()?, &task_id).await,
            Self::Tasks(arguments) => tasks::tasks(&settings()?, arguments, global).await,
            Self::Status => status::status(&settings()?, global).await,
            Self::Watch => watch::watch(&settings()?, global).await,
            Self::Workflow(command) => workflow::workflow(&settings()?, command, global).await,
            Self::Demo { example } => workflow::demo(&settings()?, &example).await,
            Self::Policy(command) => policy::policy(&settings()?, command, global).await,
            Self::Store(arguments) => store::store(&settings()?, arguments).await,
            Self::Conformance(arguments) => conformance::conformance(arguments, global).await,
            Self::Completions(arguments) => completions::completions(arguments, global, Arguments::command()),
            Self::Version => version::version(global),
        }
    }
}
