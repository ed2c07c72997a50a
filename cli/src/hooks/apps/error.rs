//! The reasons that a hook's payload cannot be read.

/// No message quotes a value from the payload, since that may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum WireError {
    #[error("hook_input_empty: stdin is empty; an agent app runs this command and writes one JSON event to it")]
    Empty,
    #[error("hook_input_not_json: the event is not valid JSON at line {line}, column {column}")]
    NotJson { line: usize, column: usize },
    #[error("hook_input_not_object: the event must be a JSON object")]
    NotAnObject,
    #[error("hook_event_unnamed: the event has no `hook_event_name`; name it with --event in the hook's command")]
    NoEventName,
    #[error("hook_session_missing: the event has no `session_id`; check that the hook's command names the right app")]
    NoSession,
    #[error("hook_field_invalid: the call needs `{field}` as {expected}; send it again with that field")]
    InvalidField { field: &'static str, expected: &'static str },
    #[error(
        "hook_patch_names_no_file: the patch has no `*** Add File:`, `*** Update File:` or `*** Delete File:` line"
    )]
    PatchNamesNoFile,
}
