//! The `terminal` kind, which runs a command to its end or keeps it as a background job.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Kind,
    classification::{Classification, Effect, Risk, Trait},
    command_options::{AppliedOptions, CommandOptions},
    description::{ActionDescription, FieldNames, KindDescription},
    operation_kind::{ApprovalScope, OperationKind},
};
use crate::{
    evidence::Predicate,
    id::JobId,
    input::{Problem, default_true, number},
    names::named,
    policy::{
        Policy, Rules,
        commands::{self, CommandAnalysis, CommandPart, Reach},
    },
    refusal::Refusal,
};

const DEFAULT_RUN_TIMEOUT_MS: u64 = 30_000;
const MAX_RUN_TIMEOUT_MS: u64 = 900_000;
const DEFAULT_JOB_TIMEOUT_MS: u64 = 3_600_000;
pub(super) const DEFAULT_OUTPUT_CHARS: u64 = 100_000;

named!(
    /// The actions of the `terminal` kind. `run` and `shell` wait for their command; the others start or address a background job.
    TerminalAction {
        Run = "run",
        Start = "start",
        Status = "status",
        Output = "output",
        Send = "send",
        Stop = "stop",
        Shell = "shell",
    }
);

impl TerminalAction {
    fn describe(self) -> ActionDescription {
        use Effect::{Mutate, Read};
        let (effect, fields): (Effect, FieldNames) = match self {
            Self::Run => (Mutate, &["command", "args", "cwd", "env", "pty", "timeoutMs", "maxOutputChars", "network"]),
            Self::Shell => (Mutate, &["script", "cwd", "env", "pty", "timeoutMs", "maxOutputChars", "network"]),
            Self::Start => (
                Mutate,
                &[
                    "command",
                    "args",
                    "cwd",
                    "env",
                    "pty",
                    "timeoutMs",
                    "maxOutputChars",
                    "interactive",
                    "script",
                    "network",
                ],
            ),
            Self::Status | Self::Output => (Read, &["jobId"]),
            Self::Send => (Mutate, &["jobId", "input", "appendNewline"]),
            Self::Stop => (Mutate, &["jobId"]),
        };
        ActionDescription { name: self.name(), effect, fields }
    }
}

// A terminal operation as a client sends it. The doc comments on its fields are the terse descriptions that agents see
// in the tool schema. A field marked `x-uncommon` is accepted, but is left out of the short form of that schema.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = CommandOptions::extend_schema)]
pub struct TerminalFields {
    pub action: TerminalAction,
    // The name or path of the program. It is started directly, so pipes, globs and variables mean nothing here.
    /// terminal: one program
    #[schemars(length(min = 1, max = 512))]
    pub command: Option<String>,
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 4096)))]
    pub args: Vec<String>,
    #[schemars(length(min = 1, max = 4096))]
    pub cwd: Option<String>,
    #[serde(default)]
    #[schemars(extend("additionalProperties" = {"type": "string", "maxLength": 8192}, "maxProperties" = 256))]
    pub env: BTreeMap<String, String>,
    pub job_id: Option<JobId>,
    #[serde(default)]
    pub interactive: bool,
    #[schemars(length(max = 8192))]
    pub input: Option<String>,
    #[serde(default = "default_true")]
    #[schemars(extend("x-uncommon" = true))]
    pub append_newline: bool,
    // Runs the program in a pseudo-terminal and not on pipes. A result that holds the program's output then also has
    // the field `screen`, with the text that a terminal would be showing.
    /// terminal: give the program a real terminal; output then adds `screen`
    #[serde(default)]
    pub pty: bool,
    #[schemars(range(min = 100, max = 86_400_000))]
    pub timeout_ms: Option<u64>,
    #[serde(default = "number::<DEFAULT_OUTPUT_CHARS>")]
    #[schemars(range(min = 1000, max = 1_000_000))]
    pub max_output_chars: u64,
}

/// A program and all that it is started with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invocation {
    pub command: String,
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pty: bool,
    pub timeout_ms: u64,
    pub max_output_chars: u64,
}

/// A command to run or start, or something to do with a background job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum TerminalOp {
    Run(Invocation),
    Start {
        #[serde(flatten)]
        invocation: Invocation,
        /// Whether the job keeps its input open for `send`.
        interactive: bool,
    },
    Status {
        job_id: JobId,
    },
    Output {
        job_id: JobId,
    },
    Send {
        job_id: JobId,
        input: String,
        append_newline: bool,
    },
    Stop {
        job_id: JobId,
    },
    /// A `Run` or a `Start` that has a script or asks for the network. See [`Self::without_options`].
    #[serde(skip)]
    #[non_exhaustive]
    WithOptions {
        operation: Box<Self>,
        options: AppliedOptions,
    },
}

impl TryFrom<TerminalFields> for TerminalOp {
    type Error = Refusal;

    fn try_from(fields: TerminalFields) -> Result<Self, Refusal> {
        let action = fields.action;
        let require_job_id = |job_id| Kind::Terminal.require(action.name(), "jobId", job_id);
        Ok(match action {
            TerminalAction::Run => {
                if fields.timeout_ms.is_some_and(|timeout_ms| timeout_ms > MAX_RUN_TIMEOUT_MS) {
                    let reason = format!("must be at most {MAX_RUN_TIMEOUT_MS}; use the action start for longer work");
                    return Err(Refusal::InvalidArguments(Problem::new("operation.timeoutMs", reason).into()));
                }
                Self::Run(fields.into_invocation(DEFAULT_RUN_TIMEOUT_MS)?)
            }
            TerminalAction::Start => {
                let interactive = fields.interactive;
                Self::Start { invocation: fields.into_invocation(DEFAULT_JOB_TIMEOUT_MS)?, interactive }
            }
            // These fields have no room for a script. `CommandOptions` reads a request that has one.
            TerminalAction::Shell => return Kind::Terminal.require(action.name(), "script", None),
            TerminalAction::Status => Self::Status { job_id: require_job_id(fields.job_id)? },
            TerminalAction::Output => Self::Output { job_id: require_job_id(fields.job_id)? },
            TerminalAction::Stop => Self::Stop { job_id: require_job_id(fields.job_id)? },
            TerminalAction::Send => Self::Send {
                job_id: require_job_id(fields.job_id)?,
                input: Kind::Terminal.require(action.name(), "input", fields.input)?,
                append_newline: fields.append_newline,
            },
        })
    }
}

impl TerminalFields {
    fn into_invocation(self, default_timeout_ms: u64) -> Result<Invocation, Refusal> {
        Ok(Invocation {
            command: Kind::Terminal.require(self.action.name(), "command", self.command)?,
            args: self.args,
            cwd: self.cwd,
            env: self.env,
            pty: self.pty,
            timeout_ms: self.timeout_ms.unwrap_or(default_timeout_ms),
            max_output_chars: self.max_output_chars,
        })
    }
}

impl TerminalOp {
    pub fn action(&self) -> TerminalAction {
        match self {
            Self::Run(_) => TerminalAction::Run,
            Self::Start { .. } => TerminalAction::Start,
            Self::Status { .. } => TerminalAction::Status,
            Self::Output { .. } => TerminalAction::Output,
            Self::Send { .. } => TerminalAction::Send,
            Self::Stop { .. } => TerminalAction::Stop,
            Self::WithOptions { operation, .. } => match operation.action() {
                TerminalAction::Run if self.script().is_some() => TerminalAction::Shell,
                action => action,
            },
        }
    }

    /// The program that a `run` or a `start` launches. For a script, that is bash.
    pub fn invocation(&self) -> Option<&Invocation> {
        if let Self::Run(invocation) | Self::Start { invocation, .. } = self.without_options() {
            Some(invocation)
        } else {
            None
        }
    }

    /// The commands that the operation would run, if it starts any.
    #[doc(hidden)]
    pub fn analysis(&self) -> Option<Cow<'_, CommandAnalysis>> {
        if let Some(analysis) = self.script_analysis() {
            return Some(Cow::Borrowed(analysis));
        }
        let Invocation { command, args, .. } = self.invocation()?;
        Some(Cow::Owned(CommandAnalysis::of_program(command, args).unwrap_or_else(CommandAnalysis::past_limit)))
    }

    /// Whether the operation's command did what was asked if it exits with `code`. A search that finds nothing exits
    /// with 1.
    #[doc(hidden)]
    pub fn is_success(&self, code: i32) -> bool {
        let Some(analysis) = self.script_analysis() else {
            return self.invocation().is_some_and(|run| commands::is_success(&run.command, &run.args, code));
        };
        // In a longer script, another command may be the one that exited.
        let [only] = analysis.parts.as_slice() else { return code == 0 };
        let words: Vec<_> = only.words.iter().map(ToString::to_string).collect();
        match words.split_first() {
            Some((program, args)) if only.call.reach == Reach::Read => commands::is_success(program, args, code),
            _ => code == 0,
        }
    }

    /// Classifies a command by its words, without running it or looking at any file. It counts as a change unless it is
    /// certain to only read.
    fn classify_command(&self, capability: String, invocation: &Invocation, rules: &Rules) -> Classification {
        let Invocation { command, args, .. } = invocation;
        let is_script = self.script().is_some();
        let analysis = if is_script || rules.reads_command_lines() { self.analysis() } else { None };
        let mut only_reads = !is_script && commands::only_reads(command, args);
        let mut traits = if is_script { Vec::new() } else { commands::traits(command, args) };
        if let Some(analysis) = analysis {
            // Git is kept from running other programs only where it is started directly, or by a script.
            let is_plain_git = !is_script && commands::program_name(command) == "git";
            only_reads |= analysis.reach() == Reach::Read && !is_plain_git;
            traits.extend(analysis.parts.iter().flat_map(traits_of_part));
        }
        if self.asks_for_network() {
            only_reads = false;
            traits.push(Trait::Network);
        }
        traits.sort();
        traits.dedup();

        let effect = if only_reads { Effect::Read } else { Effect::Mutate };
        let installs_packages = effect.is_change() && traits.contains(&Trait::PackageInstall);
        let risk = if installs_packages { Risk::High } else { effect.usual_risk() };
        Classification { capability, target: commands::targets::name_target(command), effect, risk, traits }
    }
}

impl OperationKind for TerminalOp {
    fn describe() -> KindDescription {
        let actions = TerminalAction::ALL.iter().map(|action| action.describe());
        let example = json!({"kind": "terminal", "action": "run", "command": "git", "args": ["status"]});
        KindDescription {
            unstated_defaults: vec![("timeoutMs", json!(DEFAULT_RUN_TIMEOUT_MS))],
            ..KindDescription::new(actions, example)
        }
    }

    fn classify(&self, policy: &Policy) -> Classification {
        let capability = format!("terminal.{}", self.action());
        if let Some(invocation) = self.invocation() {
            return self.classify_command(capability, invocation, &policy.rules);
        }
        let target = match self {
            Self::Status { job_id } | Self::Output { job_id } | Self::Send { job_id, .. } | Self::Stop { job_id } => {
                format!("job:{job_id}")
            }
            _ => String::new(),
        };
        let effect = self.action().describe().effect;
        Classification { capability, target, effect, risk: effect.usual_risk(), traits: Vec::new() }
    }

    /// Only a `run` keeps its task waiting. A `start` returns at once, so its job's time limit needs no budget.
    fn run_timeout_ms(&self) -> Option<u64> {
        if let Self::Run(invocation) = self.without_options() { Some(invocation.timeout_ms) } else { None }
    }

    fn invocation(&self) -> Option<&Invocation> {
        // This calls the inherent method above, and so does not recurse.
        TerminalOp::invocation(self)
    }

    /// An approval prompt can offer to approve similar operations from now on. For a command, those are the calls of
    /// the same program whose arguments begin with all of these, so approving `npm test` does not cover `npm publish`.
    fn offered_approval_scope(&self, target: &str) -> Option<ApprovalScope> {
        if matches!(self, Self::WithOptions { .. }) {
            return None;
        }
        let args_prefix = self.invocation().map(|invocation| invocation.args.clone()).unwrap_or_default();
        Some(ApprovalScope { target: target.to_owned(), args_prefix })
    }

    fn starts_job(&self) -> bool {
        matches!(self.without_options(), Self::Start { .. })
    }

    fn has_timed_out(&self, result: &Value) -> bool {
        result["timedOut"] == true
    }

    /// A `run` of one program gets no default evidence, because only its sender knows what the command should achieve.
    fn default_evidence(&self) -> Vec<Predicate> {
        match self.without_options() {
            Self::Run(_) if self.script().is_some() => vec![Predicate::ExitCode { value: 0 }],
            Self::Start { .. } => vec![Predicate::result_is_true("started")],
            Self::Send { .. } => vec![Predicate::result_is_true("sent")],
            Self::Stop { .. } => vec![Predicate::result_is_true("stopped")],
            Self::Run(_) | Self::Status { .. } | Self::Output { .. } | Self::WithOptions { .. } => Vec::new(),
        }
    }
}

/// The traits that one command of a script would have if it were run by itself, and the network if it needs that.
fn traits_of_part(part: &CommandPart) -> Vec<Trait> {
    let words: Vec<_> = part.words.iter().map(ToString::to_string).collect();
    let mut traits = match words.split_first() {
        Some((program, args)) if part.call.reach > Reach::Read && !part.is_builtin => commands::traits(program, args),
        _ => Vec::new(),
    };
    if part.call.reach >= Reach::Network {
        traits.push(Trait::Network);
    }
    traits
}
