//! What schema 1.2.0 adds to a request: `retry`, and `json` as the body of an http request. A task knows neither.

use melra_core::{input::Problem, policy::commands::is_shell};
use serde_json::Value;

use super::{OPEN, Template, TemplateError, places::PASS_AS_DATA};
use crate::{
    definition::{NEEDS_BATCH_SCHEMA, SchemaVersion},
    retry::RetryPolicy,
};

impl Template {
    /// Reads a request of a definition, whose other spellings have been rewritten.
    pub(crate) fn of_request(mut request: Value, version: SchemaVersion) -> Result<Self, TemplateError> {
        let retry = request.as_object_mut().and_then(|fields| fields.shift_remove("retry"));
        let body = request["operation"].get("json");
        if version < SchemaVersion::Batch {
            return match (retry, body) {
                (Some(_), _) => Err(Problem::new("retry", NEEDS_BATCH_SCHEMA).into()),
                (_, Some(_)) => Err(Problem::new("operation.json", NEEDS_BATCH_SCHEMA).into()),
                (None, None) => Self::new(request, version),
            };
        }
        if let Some(body) = body {
            check_json_body(&request["operation"], body)?;
        }
        check_shell_script(&request["operation"])?;

        let has_json_body = body.is_some();
        let retry = retry.filter(|retry| !retry.is_null()).map(RetryPolicy::read).transpose()?;
        Ok(Self { retry: retry.map(Box::new), ..Self::parse(request, version, has_json_body)? })
    }
}

fn check_json_body(operation: &Value, body: &Value) -> Result<(), TemplateError> {
    if operation["kind"] != "http" {
        return Err(Problem::new("operation.json", "only an http request has a json body").into());
    }
    if !operation["content"].is_null() {
        return Err(Problem::new("operation.json", "takes the place of content, so give only one of them").into());
    }
    match key_with_reference(body) {
        Some(key) => Err(TemplateError::reference(key, "a key of a json body cannot hold a reference")),
        None => Ok(()),
    }
}

fn key_with_reference(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(key_with_reference),
        Value::Object(members) => members
            .iter()
            .find_map(|(key, member)| if key.contains(OPEN) { Some(key.as_str()) } else { key_with_reference(member) }),
        _ => None,
    }
}

/// Refuses a reference in the argument that a shell runs as its script, as in `sh -c`.
fn check_shell_script(operation: &Value) -> Result<(), TemplateError> {
    if !operation["command"].as_str().is_some_and(is_shell) {
        return Ok(());
    }
    let arguments = operation["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let asks_for_script = |word: &&str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let script = arguments.skip_while(|word| !asks_for_script(word)).find(|word| !word.starts_with('-'));
    match script.filter(|script| script.replace("$${{", "").contains(OPEN)) {
        Some(script) => {
            Err(TemplateError::reference(script, format!("a shell's script cannot hold a reference; {PASS_AS_DATA}")))
        }
        None => Ok(()),
    }
}

/// Turns the filled `json` of a request into its `content`, with a content type unless the request names one.
pub(super) fn encode_json_body(request: &mut Value) {
    let Some(operation) = request.get_mut("operation").and_then(Value::as_object_mut) else { return };
    let Some(body) = operation.shift_remove("json") else { return };
    operation.insert("content".into(), body.to_string().into());
    if let Value::Object(headers) = operation.entry("headers").or_insert(Value::Object(Default::default()))
        && !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"))
    {
        headers.insert("content-type".into(), "application/json".into());
    }
}
