//! The `script` and `network` of a terminal operation.
//!
//! Other programs build and match the variants of [`TerminalOp`] and its fields, so those cannot gain any. A command
//! that has one of these options is wrapped in [`TerminalOp::WithOptions`] instead. A script is held as a call of bash,
//! so that all which starts a program also starts a script. In JSON the options stand beside the other fields.

use std::{collections::BTreeMap, sync::Arc};

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Map, Value};

use super::{
    Kind,
    terminal::{DEFAULT_OUTPUT_CHARS, Invocation, TerminalAction, TerminalOp},
};
use crate::{
    input::{Problem, full_schema},
    policy::commands::{CommandAnalysis, Word},
    refusal::Refusal,
};

const SHELL: &str = "bash";
/// The arguments before a script. No start-up file is read, and a script that begins with `-` is no option.
const SHELL_OPTIONS: [&str; 4] = ["--noprofile", "--norc", "-c", "--"];
/// The characters that may mean something to a shell, other than spaces and quotes.
const SHELL_SYNTAX: &str = "|&;<>()$`\\*?[]{}~#!\n\r";
// These repeat the limits of a request's `command` and `args`.
const MAX_PROGRAM_WORDS: usize = 100;
const MAX_PROGRAM_LINE_BYTES: usize = 512;

// The options as a client sends them. Their doc comments are part of the tool schema.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CommandOptions {
    /// terminal: bash, if the policy has a shell
    #[schemars(length(min = 1))]
    script: Option<String>,
    // Asks for the network, beyond loopback, for a command that does not show that it needs it.
    #[schemars(extend("x-uncommon" = true))]
    network: bool,
}

/// The options of a [`TerminalOp::WithOptions`].
#[derive(Debug, Clone, PartialEq)]
pub struct AppliedOptions {
    /// What the script would run, if the operation has one. It is kept because a task is judged several times.
    script_analysis: Option<Arc<CommandAnalysis>>,
    network: bool,
}

impl CommandOptions {
    /// Takes the options out of a terminal operation's fields, which have passed the schema. What is left reads as the
    /// `run` or `start` of a program.
    pub(crate) fn take_from(fields: &mut Map<String, Value>) -> Result<Self, Refusal> {
        let action = fields.get("action").and_then(Value::as_str).and_then(|action| action.parse().ok());
        let network = fields.get("network").is_some_and(|network| *network == true);
        let mut script = match (action, fields.shift_remove("script")) {
            (Some(TerminalAction::Shell | TerminalAction::Start), Some(Value::String(script))) => Some(script),
            _ => None,
        };

        if action == Some(TerminalAction::Shell) {
            script = Some(Kind::Terminal.require(TerminalAction::Shell.name(), "script", script)?);
            fields.insert("action".into(), TerminalAction::Run.name().into());
        } else if script.is_some() && ["command", "args"].iter().any(|name| is_given(fields.get(*name))) {
            return Err(script_refusal("give either a script, or a command and its args"));
        }
        if script.is_some() {
            fields.insert("command".into(), SHELL.into());
        }
        Ok(Self { script, network })
    }

    /// Gives these options to a `run` or a `start`. Any other operation is returned as it is.
    pub(crate) fn apply_to(self, mut operation: TerminalOp) -> Result<TerminalOp, Refusal> {
        let (TerminalOp::Run(invocation) | TerminalOp::Start { invocation, .. }) = &mut operation else {
            return Ok(operation);
        };
        let mut script_analysis = None;
        if let Some(script) = self.script {
            let analysis = CommandAnalysis::of_script(&script).map_err(|limit| script_refusal(limit.to_string()))?;
            script_analysis = Some(Arc::new(analysis));
            invocation.command = SHELL.into();
            invocation.args = SHELL_OPTIONS.map(str::to_owned).into_iter().chain([script]).collect();
        } else if !self.network {
            return Ok(operation);
        }
        let options = AppliedOptions { script_analysis, network: self.network };
        Ok(TerminalOp::WithOptions { operation: Box::new(operation), options })
    }

    /// Adds the options to the schema of a terminal operation's fields.
    pub(super) fn extend_schema(schema: &mut Schema) {
        let Value::Object(options) = full_schema::<Self>()["properties"].take() else { return };
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.extend(options);
        }
    }
}

/// The fields of the operation that runs a whole command line: a `run` if it is one program with plain arguments, and
/// otherwise a `shell`.
///
/// A `run` is what `allowedCommands`, grants and standing approvals for a program cover, and it starts no shell.
pub fn command_line_fields(line: &str) -> (TerminalAction, Map<String, Value>) {
    match plain_words(line).as_deref() {
        Some([command, args @ ..]) => (
            TerminalAction::Run,
            Map::from_iter([("command".into(), command.as_str().into()), ("args".into(), args.into())]),
        ),
        _ => (TerminalAction::Shell, Map::from_iter([("script".into(), line.into())])),
    }
}

/// The program and its arguments, if a shell would do nothing with `line` but split it and remove its quotes.
fn plain_words(line: &str) -> Option<Vec<String>> {
    if line.len() > MAX_PROGRAM_LINE_BYTES || line.contains(|letter| SHELL_SYNTAX.contains(letter)) {
        return None;
    }
    let analysis = CommandAnalysis::of_script(line).ok()?;
    let first = analysis.parts.first().filter(|part| !part.is_builtin && analysis.syntax_error.is_none())?;
    let words: Vec<_> =
        first.words.iter().map(|word| Word::as_literal(word).map(str::to_owned)).collect::<Option<_>>()?;
    // An assignment or a keyword such as `time` may stand before the program.
    let starts_with_program = line.split_whitespace().next() == words.first().map(String::as_str);
    (starts_with_program && words.len() <= MAX_PROGRAM_WORDS).then_some(words)
}

fn is_given(field: Option<&Value>) -> bool {
    field.is_some_and(|value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()))
}

fn script_refusal(reason: impl Into<String>) -> Refusal {
    Refusal::InvalidArguments(Problem::new("operation.script", reason).into())
}

impl TerminalOp {
    /// The operation that runs a bash `script` in the folder `cwd`, or starts it as a job.
    #[doc(hidden)]
    pub fn of_script(script: String, cwd: Option<String>, timeout_ms: u64, is_job: bool) -> Result<Self, Refusal> {
        let (command, args, env) = (SHELL.into(), Vec::new(), BTreeMap::new());
        let max_output_chars = DEFAULT_OUTPUT_CHARS;
        let invocation = Invocation { command, args, cwd, env, pty: false, timeout_ms, max_output_chars };
        let operation = if is_job { Self::Start { invocation, interactive: false } } else { Self::Run(invocation) };
        CommandOptions { script: Some(script), network: false }.apply_to(operation)
    }

    /// The operation itself, unwrapped from [`Self::WithOptions`] so that it can be matched on.
    pub fn without_options(&self) -> &Self {
        if let Self::WithOptions { operation, .. } = self { operation } else { self }
    }

    /// The bash script that the operation runs or starts, if it has one.
    pub fn script(&self) -> Option<&str> {
        self.script_analysis()?;
        self.invocation()?.args.last().map(String::as_str)
    }

    /// Whether the request says that the command needs the network.
    pub fn asks_for_network(&self) -> bool {
        matches!(self, Self::WithOptions { options, .. } if options.network)
    }

    pub(super) fn script_analysis(&self) -> Option<&CommandAnalysis> {
        let Self::WithOptions { options, .. } = self else { return None };
        options.script_analysis.as_deref()
    }
}

/// The JSON of an operation that has a script.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScriptFields {
    action: TerminalAction,
    script: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pty: bool,
    timeout_ms: u64,
    max_output_chars: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interactive: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    network: bool,
}

// Below, `with = "TerminalOp"` calls the functions that serde derived, which know nothing of options.

impl Serialize for TerminalOp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct ProgramFields<'a> {
            #[serde(flatten, with = "TerminalOp")]
            operation: &'a TerminalOp,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            network: bool,
        }

        let network = self.asks_for_network();
        let (Some(script), Some(invocation)) = (self.script(), self.invocation()) else {
            return ProgramFields { operation: self.without_options(), network }.serialize(serializer);
        };
        let fields = ScriptFields {
            action: self.action(),
            script: script.into(),
            cwd: invocation.cwd.clone(),
            env: invocation.env.clone(),
            pty: invocation.pty,
            timeout_ms: invocation.timeout_ms,
            max_output_chars: invocation.max_output_chars,
            interactive: matches!(self.without_options(), Self::Start { interactive: true, .. }),
            network,
        };
        fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TerminalOp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum StoredFields {
            Script(ScriptFields),
            Program {
                #[serde(flatten, with = "TerminalOp")]
                operation: TerminalOp,
                #[serde(default)]
                network: bool,
            },
        }

        let (operation, options) = match StoredFields::deserialize(deserializer)? {
            StoredFields::Program { operation, network } => (operation, CommandOptions { script: None, network }),
            StoredFields::Script(fields) => {
                let ScriptFields { action, script, cwd, env, pty, timeout_ms, max_output_chars, interactive, network } =
                    fields;
                let invocation =
                    Invocation { command: SHELL.into(), args: Vec::new(), cwd, env, pty, timeout_ms, max_output_chars };
                let operation = if action == TerminalAction::Start {
                    Self::Start { invocation, interactive }
                } else {
                    Self::Run(invocation)
                };
                (operation, CommandOptions { script: Some(script), network })
            }
        };
        options.apply_to(operation).map_err(D::Error::custom)
    }
}
