//! Finds the entry for MELRA that an app's file already has, and reads its settings.
//!
//! The file is read as a JSON value, because people and apps may have put anything in it.
//!
//! An entry tells the app how to start MELRA as an MCP server.

use serde_json::Value;

use super::app::{App, EntryDialect};
use crate::environment::REPLY_LIMIT_VARIABLE;

/// The length of the longest call that a request's budget allows.
pub(super) const MAX_CALL_SECONDS: u64 = 900;

/// The settings of the entry that an app's file already has. Each optional text is absent if the entry does not set it.
#[derive(Default)]
pub(crate) struct ExistingEntry {
    /// The program that the entry starts, without its arguments.
    pub command: Option<String>,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub policy: Option<String>,
    /// The value of `PATH`.
    pub search_path: Option<String>,
    pub reply_limit: Option<String>,
    /// Whether the entry has the app give up on a call that MELRA may still be running.
    pub has_short_timeout: bool,
    pub is_enforced: bool,
    pub is_disabled: bool,
    /// Whether the entry connects to a server that is already running, rather than starting one.
    pub has_url: bool,
}

impl ExistingEntry {
    /// Reads MELRA's entry in `document`, the parsed file of `app`. Returns `None` if there is no such entry.
    pub(crate) fn find(app: &App, document: &Value) -> Option<Self> {
        let entry = find_raw_entry(app, document)?;
        let command = first_field(entry, &["command", "cmd"]);
        let url = first_field(entry, &["url", "serverUrl", "httpUrl", "uri"]);

        let variables = variables_of(entry);
        let variable = |name: &str| match &variables[name] {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        // Some dialects keep the arguments in one list with the program.
        let mut arguments = [command, &entry["args"]].into_iter().filter_map(Value::as_array).flatten();

        Some(Self {
            command: command.as_str().or(command[0].as_str()).map(str::to_owned),
            workspace: variable("MELRA_WORKSPACE"),
            home: variable("MELRA_HOME"),
            policy: variable("MELRA_POLICY"),
            search_path: variable("PATH"),
            reply_limit: variable(REPLY_LIMIT_VARIABLE),
            has_short_timeout: has_short_timeout(app, entry),
            is_enforced: names_enforced_mode(&variables["MELRA_MODE"]) || arguments.any(names_enforced_mode),
            is_disabled: entry["enabled"] == false || entry["disabled"] == true,
            has_url: url.as_str().is_some_and(|url| !url.is_empty()),
        })
    }
}

/// Returns MELRA's entry in `document`, as it is written there.
pub(super) fn find_raw_entry<'a>(app: &App, document: &'a Value) -> Option<&'a Value> {
    let mut servers = document;
    for key in parent_keys_in(app, document) {
        servers = servers.get(key)?;
    }
    match app.dialect {
        EntryDialect::Continue => servers.as_array()?.iter().find(|server| server["name"] == "melra"),
        _ => servers.get("melra"),
    }
}

/// Returns the keys under which `document` has, or should get, MELRA's entry.
pub(super) fn parent_keys_in(app: &App, document: &Value) -> &'static [&'static str] {
    if uses_opencode_2_layout(app, document) { &["mcp", "servers"] } else { app.parent_keys }
}

/// Returns whether OpenCode 2 has moved the entry to its own layout, where it must then be updated.
pub(super) fn uses_opencode_2_layout(app: &App, document: &Value) -> bool {
    app.dialect == EntryDialect::OpenCode && document["mcp"]["servers"]["melra"].is_object()
}

/// Returns the environment variables that an entry of any dialect sets.
pub(super) fn variables_of(entry: &Value) -> &Value {
    first_field(entry, &["env", "environment", "envs"])
}

/// Returns the value of the first of `keys` that `entry` has, or null.
fn first_field<'a>(entry: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().find_map(|key| entry.get(key)).unwrap_or(&Value::Null)
}

fn has_short_timeout(app: &App, entry: &Value) -> bool {
    let Some(setting) = app.timeout else { return false };
    let Some(timeout) = entry[setting.key].as_f64() else { return false };
    timeout <= (MAX_CALL_SECONDS * setting.units_per_second) as f64
}

/// Returns whether an argument or a variable's value is `enforced` or `--mode=enforced`.
fn names_enforced_mode(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.trim().trim_start_matches("--mode=").eq_ignore_ascii_case("enforced"))
}
