//! The assertions that the conformance checks make about a server's JSON replies. A failed one gives a sentence for
//! the report.

use serde_json::Value;

use super::client::CallError;

// This lets a check fail with `?` when a call does.
impl From<CallError> for String {
    fn from(error: CallError) -> Self {
        error.to_string()
    }
}

pub(super) fn require(condition: bool, failure_message: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(failure_message.into()) }
}

/// Fails if the server's policy blocked `task`, since the suite then cannot test approvals.
pub(super) fn require_not_blocked(task: &Value) -> Result<(), String> {
    if task["status"] != "policy_blocked" {
        return Ok(());
    }
    let reason = task["policyDecision"]["reason"].as_str().unwrap_or_default();
    Err(format!("the policy forbids it ({reason:.80}); use one that only asks"))
}

/// Requires each field of `reply`, given as a dotted path, to hold the text that is paired with it.
pub(super) fn require_fields(reply: &Value, expected_fields: &[(&str, &str)]) -> Result<(), String> {
    for (path, expected) in expected_fields {
        let pointer = format!("/{}", path.replace('.', "/"));
        let found = reply.pointer(&pointer).unwrap_or(&Value::Null);
        if found != expected {
            return Err(format!("{path} is {:.80}, not {expected:?}", found.to_string()));
        }
    }
    Ok(())
}

/// Requires the server to have refused a call, rather than to have accepted it or failed to answer.
pub(super) fn require_refusal(result: Result<Value, CallError>) -> Result<(), String> {
    match result {
        Err(CallError::Refused(_)) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => Err("the server accepted a call that it must refuse".into()),
    }
}

/// Returns the items of an array, or none if `value` is no array.
pub(super) fn array_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn is_sha256_hex(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Returns the approval phrase that developer mode would have given for `task`, which an agent could work out too.
pub(super) fn derive_approval_phrase(task: &Value) -> String {
    format!("APPROVE {:.12}", task["approval"]["actionDigest"].as_str().unwrap_or_default())
}

/// Returns whether `value` holds, at any depth, the text `phrase` or a field that is named "phrase".
pub(super) fn reveals_phrase(value: &Value, phrase: &str) -> bool {
    match value {
        Value::String(text) => text.contains(phrase),
        Value::Array(items) => items.iter().any(|item| reveals_phrase(item, phrase)),
        Value::Object(members) => members.iter().any(|(key, member)| key == "phrase" || reveals_phrase(member, phrase)),
        _ => false,
    }
}
