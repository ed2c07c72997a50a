//! Commands, run to their end or kept as background jobs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Kind, Risk, Trait, required};
use crate::{
    id::JobId,
    input::{Problem, number},
    names::named,
    policy::commands,
    refusal::Refusal,
};

pub(super) const DEFAULT_RUN_MS: u64 = 30_000;
const LONGEST_RUN_MS: u64 = 900_000;

named!(TerminalAction { Run = "run", Start = "start", Status = "status", Output = "output", Send = "send", Stop = "stop" });

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TerminalFields {
    pub action: TerminalAction,
    /// terminal: one program; there is no shell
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
    #[serde(default = "yes")]
    #[schemars(extend("x-uncommon" = true))]
    pub append_newline: bool,
    /// terminal: give the program a real terminal; output then adds `screen`
    #[serde(default)]
    pub pty: bool,
    #[schemars(range(min = 100, max = 86_400_000))]
    pub timeout_ms: Option<u64>,
    #[serde(default = "number::<100_000>")]
    #[schemars(range(min = 1000, max = 1_000_000))]
    pub max_output_chars: u64,
}

fn yes() -> bool {
    true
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum TerminalOp {
    Run(Invocation),
    Start {
        #[serde(flatten)]
        invocation: Invocation,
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
}

impl TryFrom<TerminalFields> for TerminalOp {
    type Error = Refusal;

    fn try_from(fields: TerminalFields) -> Result<Self, Refusal> {
        let TerminalFields { action, command, args, cwd, env, interactive, append_newline, max_output_chars, .. } =
            fields;
        let job_id = required(fields.job_id, Kind::Terminal, action.name(), "jobId");
        let invocation = |default_timeout_ms| {
            let command = required(command, Kind::Terminal, action.name(), "command")?;
            let timeout_ms = fields.timeout_ms.unwrap_or(default_timeout_ms);
            Ok::<_, Refusal>(Invocation { command, args, cwd, env, pty: fields.pty, timeout_ms, max_output_chars })
        };
        Ok(match action {
            TerminalAction::Run if fields.timeout_ms > Some(LONGEST_RUN_MS) => {
                let why = format!("must be at most {LONGEST_RUN_MS}; use the action start for longer work");
                return Err(Refusal::InvalidArguments(Problem::new("operation.timeoutMs", why).into()));
            }
            TerminalAction::Run => Self::Run(invocation(DEFAULT_RUN_MS)?),
            TerminalAction::Start => Self::Start { invocation: invocation(3_600_000)?, interactive },
            TerminalAction::Status => Self::Status { job_id: job_id? },
            TerminalAction::Output => Self::Output { job_id: job_id? },
            TerminalAction::Stop => Self::Stop { job_id: job_id? },
            TerminalAction::Send => {
                let job_id = job_id?;
                Self::Send { job_id, input: required(fields.input, Kind::Terminal, "send", "input")?, append_newline }
            }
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
        }
    }

    pub fn invocation(&self) -> Option<&Invocation> {
        if let Self::Run(invocation) | Self::Start { invocation, .. } = self { Some(invocation) } else { None }
    }

    pub(super) fn classify(&self) -> Classification {
        let (target, reads, traits) = match self {
            Self::Run(Invocation { command, args, .. })
            | Self::Start { invocation: Invocation { command, args, .. }, .. } => {
                let target = commands::targets::of_name(command);
                (target, commands::only_reads(command, args), commands::traits(command, args))
            }
            Self::Status { job_id } | Self::Output { job_id } => (format!("job:{job_id}"), true, Vec::new()),
            Self::Send { job_id, .. } | Self::Stop { job_id } => (format!("job:{job_id}"), false, Vec::new()),
        };
        let (effect, risk) = match (reads, traits.contains(&Trait::PackageInstall)) {
            (true, _) => (Effect::Read, Risk::Low),
            (false, false) => (Effect::Mutate, Risk::Medium),
            (false, true) => (Effect::Mutate, Risk::High),
        };
        Classification { capability: format!("terminal.{}", self.action()), target, effect, risk, traits }
    }
}
