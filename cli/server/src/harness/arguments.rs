//! Reads the arguments of a harness tool, such as `read_file`, into the request that it stands for.
//!
//! Models add the arguments that their usual tools take. Such an argument is honoured if the action takes it, and
//! skipped if it asks for nothing. Any other argument makes a change fail with an error that names the argument. A read
//! goes ahead, and reports which arguments it ignored.

use melra_core::{
    charset::Charset,
    evidence::Predicate,
    input::{Problem, Problems},
    operation::{ActionFields, Kind, Operation, command_line_fields},
    policy::Rules,
    refusal::Refusal,
    request::Request,
    submission::Submission,
    tool_request,
};
use serde_json::{Map, Value};

use super::{
    inputs::Approve,
    listing::{IDEMPOTENCY_KEY, definition},
};
use crate::{call::read_input, tool_names::HarnessTool};

/// The names of arguments that only explain a call to a person.
const EXPLANATORY_ARGUMENTS: &[&str] = &[
    "comment",
    "description",
    "explanation",
    "goal",
    "instruction",
    "intent",
    "justification",
    "note",
    "notes",
    "purpose",
    "rationale",
    "reason",
    "reasoning",
    "summary",
    "thought",
    "title",
    "why",
];

/// The names of other tools' switches that are off by default, in lower case and without underscores. MELRA acts as if
/// each were off.
const SWITCHES_OFF_BY_DEFAULT: &[&str] = &[
    "all",
    "allowmultiple",
    "append",
    "background",
    "backup",
    "brief",
    "dangerouslydisablesandbox",
    "doubleclick",
    "dryrun",
    "force",
    "isbackground",
    "preview",
    "replaceall",
    "runinbackground",
    "shell",
    "slowly",
    "submit",
    "verbose",
];

/// The keys of a harness tool's reply. A caller may pass a whole reply on to `approve` or `undo_change`.
const REPLY_KEYS: &[&str] = &[
    "status",
    "result",
    "expiresAt",
    "next",
    "undoable",
    "executable",
    "warning",
    "textItems",
    "omitted",
    "why",
    "toStopAsking",
    "policyError",
    "policyNeedsRestart",
];

/// Builds the submission, which is the request to be planned, for a tool that stands for `action`.
pub(super) fn read_submission(
    tool: HarnessTool,
    mut action: ActionFields,
    mut arguments: Map<String, Value>,
    rules: &Rules,
) -> Result<Submission, Refusal> {
    if tool == HarnessTool::UndoChange {
        remove_reply_keys(&mut arguments);
    }
    let sent_key = arguments.shift_remove(IDEMPOTENCY_KEY);
    // A read is always done afresh, so its key is dropped.
    let idempotency_key = if action.only_reads { None } else { sent_key };

    arguments.retain(|_, value| !value.is_null());
    check_required(tool, &arguments)?;
    if tool == HarnessTool::SearchFiles {
        arguments.entry("path").or_insert(".".into());
    }
    if tool == HarnessTool::RunCommand && rules.has_shell() {
        action = read_command_line(&mut arguments).unwrap_or(action);
    }
    let ignored = remove_unused(action, &mut arguments).map_err(with_argument_paths)?;

    let mut submission = tool_request::action_submission(tool.name(), action, arguments, idempotency_key)
        .map_err(with_argument_paths)?;
    require_command_success(&mut submission.request);
    Ok(submission.with_ignored_fields(ignored))
}

/// Replaces a `command` that is a whole command line by the fields that run it, and returns their action.
fn read_command_line(arguments: &mut Map<String, Value>) -> Option<ActionFields> {
    if arguments.get("args").is_some_and(|args| args.as_array().is_none_or(|args| !args.is_empty())) {
        return None;
    }
    let (action, fields) = command_line_fields(arguments.get("command")?.as_str()?);
    // Some agents say that they want a shell, which they now have.
    arguments
        .retain(|name, value| !matches!((name.as_str(), value), ("command" | "args", _) | ("shell", Value::Bool(_))));
    arguments.extend(fields);
    ActionFields::find(Kind::Terminal, action.name())
}

/// Reads the arguments of the `approve` tool.
pub(super) fn read_approval(mut arguments: Map<String, Value>) -> Result<Approve, Problems> {
    remove_reply_keys(&mut arguments);
    arguments.shift_remove(IDEMPOTENCY_KEY);
    arguments.retain(|name, value| !is_harmless(name, value));
    read_input!(Approve, arguments.into())
}

/// Rewrites a refusal so that it names each bad field as the caller did, without `operation.` before it.
pub(super) fn with_argument_paths(mut refusal: Refusal) -> Refusal {
    if let Refusal::InvalidArguments(Problems(problems)) = &mut refusal {
        for problem in problems {
            problem.path = problem.path.trim_start_matches("operation.").into();
        }
    }
    refusal
}

fn remove_reply_keys(arguments: &mut Map<String, Value>) {
    arguments.retain(|name, _| !REPLY_KEYS.contains(&name.as_str()));
}

/// Returns whether an argument that its tool does not take can be skipped in silence.
fn is_harmless(name: &str, value: &Value) -> bool {
    let normalized_name = name.to_ascii_lowercase().replace('_', "");
    let is_explanation = EXPLANATORY_ARGUMENTS.contains(&normalized_name.as_str());
    let is_switch = SWITCHES_OFF_BY_DEFAULT.contains(&normalized_name.as_str());
    let is_off = value == false || value == "false";
    value.is_null() || is_explanation || (is_switch && is_off)
}

fn check_required(tool: HarnessTool, arguments: &Map<String, Value>) -> Result<(), Problems> {
    let missing = definition(tool).required_arguments.iter().filter(|name| !arguments.contains_key(*name));
    let problems: Vec<_> = missing.map(|name| Problem::new(name, "required")).collect();
    if problems.is_empty() { Ok(()) } else { Err(Problems(problems)) }
}

/// Leaves only the arguments that `action` takes, after turning the `encoding` of a file tool into `charset`. Returns
/// the names of the removed arguments that asked for something. Only a read may ignore those, so a change is refused.
fn remove_unused(action: ActionFields, arguments: &mut Map<String, Value>) -> Result<Vec<String>, Refusal> {
    arguments.retain(|name, value| action.takes(name) || !is_harmless(name, value));
    if action.kind == Kind::File {
        convert_encoding_to_charset(action, arguments);
    }

    let unused = action.unused_fields(arguments);
    if !action.only_reads && !unused.is_empty() {
        let problems = unused.into_iter().map(|name| action.unused_field_problem(name)).collect();
        return Err(Problems(problems).into());
    }
    arguments.retain(|name, _| action.takes(name));
    Ok(unused)
}

/// Other tools name a charset in `encoding`, most often `utf-8`. MELRA's argument for that is `charset`.
fn convert_encoding_to_charset(action: ActionFields, arguments: &mut Map<String, Value>) {
    let Some(label) = arguments.get("encoding").and_then(Value::as_str) else { return };
    let Ok(charset) = label.parse::<Charset>() else { return };

    if charset.is_utf8() {
        arguments.shift_remove("encoding");
    } else if action.takes("charset") && arguments.get("charset").is_none_or(Value::is_null) {
        arguments.shift_remove("encoding");
        arguments.insert("charset".into(), charset.to_string().into());
    }
}

/// If the request runs a command, requires the evidence that the command succeeded.
fn require_command_success(request: &mut Request) {
    let Operation::Terminal(command) = &request.operation else { return };

    // A search that finds nothing exits with 1, and has not failed.
    let may_exit_with_one = command.is_success(1);
    let evidence =
        if may_exit_with_one { Predicate::result_is_true("success") } else { Predicate::ExitCode { value: 0 } };
    request.required_evidence = vec![evidence];
}
