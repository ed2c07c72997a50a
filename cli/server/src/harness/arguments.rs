//! From a harness tool's arguments to the fields of its operation.
//!
//! Models add what their usual tools take. Such an argument is honoured if the action takes it, and passed over if it
//! asks for nothing. A change refuses any other by name, and a read says that it ignored it.

use melra_core::{
    charset::Charset,
    input::Problems,
    operation::{ActionFields, Kind},
    refusal::Refusal,
};
use serde_json::{Map, Value};

/// Arguments that explain a call to a person.
const NOTES: &[&str] = &[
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

/// Other tools' switches that are off by default, in lower case and without underscores. MELRA acts as if each were off.
const SWITCHES: &[&str] = &[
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
pub(super) const REPLY_KEYS: &[&str] =
    &["status", "result", "expiresAt", "next", "undoable", "executable", "warning", "textItems", "omitted"];

/// Whether an argument that its tool does not take can be passed over in silence.
pub(super) fn is_harmless(name: &str, value: &Value) -> bool {
    let plain_name = name.to_ascii_lowercase().replace('_', "");
    let is_off = value == false || value == "false";
    value.is_null() || NOTES.contains(&plain_name.as_str()) || is_off && SWITCHES.contains(&plain_name.as_str())
}

pub(super) struct OperationArguments {
    pub operation: Map<String, Value>,
    /// Only a read has any.
    pub ignored: Vec<String>,
}

pub(super) fn operation(
    action: ActionFields,
    mut arguments: Map<String, Value>,
) -> Result<OperationArguments, Refusal> {
    arguments.retain(|name, value| action.takes(name) || !is_harmless(name, value));
    if action.kind == Kind::File {
        take_encoding_as_charset(action, &mut arguments);
    }
    let ignored = action.unused(&arguments);
    if !action.only_reads && !ignored.is_empty() {
        return Err(Problems(ignored.into_iter().map(|name| action.problem(name)).collect()).into());
    }
    arguments.retain(|name, _| action.takes(name));
    arguments.insert("kind".into(), action.kind.name().into());
    arguments.insert("action".into(), action.action.into());
    Ok(OperationArguments { operation: arguments, ignored })
}

/// Other tools name a charset in `encoding`, most often as `utf-8`.
fn take_encoding_as_charset(action: ActionFields, arguments: &mut Map<String, Value>) {
    let named = arguments.get("encoding").and_then(Value::as_str).and_then(|label| label.parse::<Charset>().ok());
    match named {
        Some(charset) if charset.is_utf8() => drop(arguments.shift_remove("encoding")),
        Some(charset) if action.takes("charset") && arguments.get("charset").is_none_or(Value::is_null) => {
            arguments.shift_remove("encoding");
            arguments.insert("charset".into(), charset.to_string().into());
        }
        _ => {}
    }
}
