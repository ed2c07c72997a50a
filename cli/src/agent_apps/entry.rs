//! Builds MELRA's entry in each app's dialect, and merges it into the text of the app's file.
//!
//! Documents are JSON values, because the rest of an app's file can hold anything.
//!
//! An entry is the part of an agent app's configuration file that tells the app how to start MELRA. A dialect is the
//! set of fields that an app expects there.

use serde_json::{Map, Value, json};

use super::{
    app::{App, EntryDialect, TimeoutSetting},
    edit::Format,
    existing_entry::{
        ExistingEntry, MAX_CALL_SECONDS, find_raw_entry, parent_keys_in, uses_opencode_2_layout, variables_of,
    },
    launch::LaunchSettings,
};
use crate::{environment::REPLY_LIMIT_VARIABLE, setup_error::ConfigFileError};

const DEFAULT_REPLY_LIMIT_CHARS: u64 = 30_000;

/// The timeout that a new entry gets. The margin is for a person to answer an approval that is asked within the call.
const DEFAULT_TIMEOUT_SECONDS: u64 = MAX_CALL_SECONDS + 300;
/// A Goose entry with this timeout and no reply limit has the default of an older release, not a person's choice.
const LEGACY_GOOSE_TIMEOUT_SECONDS: u64 = 300;

/// The tools that return a file's text, a page or a command's output. With a model that it does not know, Codex cuts
/// the middle out of a reply over 12,000 bytes, and an entry can raise that only tool by tool.
const LONG_REPLY_TOOLS: [&str; 9] = [
    "read_file",
    "search_files",
    "list_files",
    "run_command",
    "browse",
    "browser_read",
    "approve",
    "melra_execute",
    "melra_task_status",
];

/// An app's file as it is before MELRA's entry is merged into it.
pub(crate) struct OriginalConfig {
    /// The file's text, or `None` if there is no such file.
    pub text: Option<String>,
    document: Value,
    /// The entry that the file has. All its settings are absent if the file has none.
    pub entry: ExistingEntry,
}

/// An app's file as it is with MELRA's entry in it.
pub(crate) struct MergedConfig {
    pub text: String,
    /// The part of the document that was merged in.
    pub patch: Value,
    /// Whether the entry keeps a timeout that is shorter than MELRA's longest call.
    pub has_short_timeout: bool,
}

impl OriginalConfig {
    /// Parses the `text` of the file of `app`. A file whose entry connects to a URL is refused.
    pub(crate) fn parse(app: &App, text: Option<String>) -> Result<Self, ConfigFileError> {
        let document = match app.format.parse(text.as_deref().unwrap_or_default()) {
            Ok(document) => document,
            // This file is replaced whole, so it need not parse.
            Err(_) if app.dialect == EntryDialect::Continue => Value::Null,
            Err(error) => return Err(error),
        };
        let entry = ExistingEntry::find(app, &document).unwrap_or_default();
        if entry.has_url {
            return Err(ConfigFileError::EntryHasUrl);
        }
        Ok(Self { text, document, entry })
    }

    /// Returns the file with an entry that starts MELRA as `launch` says.
    pub(crate) fn merge_entry(&self, app: &App, launch: &LaunchSettings) -> Result<MergedConfig, ConfigFileError> {
        let patch = build_patch(app, launch, &self.document);
        let text = match app.dialect {
            EntryDialect::Continue => Format::Yaml.render(&patch)?,
            _ => app.format.merge(self.text.as_deref().unwrap_or_default(), &patch)?,
        };
        let has_short_timeout = ExistingEntry::find(app, &patch).is_some_and(|entry| entry.has_short_timeout);
        Ok(MergedConfig { text, patch, has_short_timeout })
    }
}

/// Returns the `text` of the file of `app` without MELRA's entry, or `None` if it has none.
pub(super) fn remove_entry(app: &App, text: &str) -> Result<Option<String>, ConfigFileError> {
    let document = app.format.parse(text)?;
    if find_raw_entry(app, &document).is_none() {
        return Ok(None);
    }
    if app.dialect == EntryDialect::Continue {
        // Setup writes this file whole, so another server in it is one that a person added.
        let has_other_servers = document["mcpServers"].as_array().is_some_and(|servers| servers.len() > 1);
        return if has_other_servers { Err(ConfigFileError::UnsupportedLayout) } else { Ok(Some(String::new())) };
    }
    let edited = app.format.remove_key(text, parent_keys_in(app, &document), "melra")?;
    // OpenCode's file may have an entry in each of its two layouts.
    Ok(Some(remove_entry(app, &edited)?.unwrap_or(edited)))
}

/// Returns the entry under its parent keys, as it would stand in a file that holds nothing else.
pub(crate) fn standalone_document(app: &App, launch: &LaunchSettings) -> Value {
    build_patch(app, launch, &Value::Null)
}

/// Returns what must be merged into `old_document`: the entry under its parent keys.
fn build_patch(app: &App, launch: &LaunchSettings, old_document: &Value) -> Value {
    let entry = build_entry(app, launch, old_document);
    if app.dialect == EntryDialect::Continue {
        return json!({"name": "MELRA", "version": "0.0.1", "schema": "v1", "mcpServers": [entry]});
    }

    let mut patch = json!({"melra": entry});
    for key in parent_keys_in(app, old_document).iter().rev() {
        patch = json!({*key: patch});
    }
    if app.dialect == EntryDialect::OpenCode && old_document.get("$schema").is_none() {
        return json!({"$schema": "https://opencode.ai/config.json", "mcp": patch["mcp"]});
    }
    patch
}

/// Returns the entry itself. Values that a person may have tuned are kept from the entry in `old_document`.
fn build_entry(app: &App, launch: &LaunchSettings, old_document: &Value) -> Value {
    let old_entry = find_raw_entry(app, old_document).unwrap_or(&Value::Null);
    let is_opencode_2 = uses_opencode_2_layout(app, old_document);
    let command = &launch.command;
    let args = ["serve"];
    let env = build_variables(launch, variables_of(old_entry));

    let mut entry = match app.dialect {
        EntryDialect::Standard => json!({"command": command, "args": args, "env": env}),
        EntryDialect::Typed => json!({"type": "stdio", "command": command, "args": args, "env": env}),
        EntryDialect::Codex => {
            json!({"command": command, "args": args, "env": env, "tools": codex_tool_limits(&old_entry["tools"])})
        }
        EntryDialect::Copilot => {
            let tools = existing_or(&old_entry["tools"], json!(["*"]));
            json!({"type": "local", "command": command, "args": args, "env": env, "tools": tools})
        }
        EntryDialect::OpenCode if is_opencode_2 => {
            json!({"type": "local", "command": [command, "serve"], "environment": env})
        }
        EntryDialect::Local | EntryDialect::OpenCode => {
            json!({"type": "local", "command": [command, "serve"], "environment": env, "enabled": true})
        }
        EntryDialect::Goose => {
            json!({"name": "melra", "type": "stdio", "enabled": true, "cmd": command, "args": args, "envs": env})
        }
        EntryDialect::Continue => json!({"name": "melra", "command": command, "args": args, "env": env}),
    };

    // In OpenCode 2's layout the timeout is an object, whose keys differ between its versions, so it is left alone.
    if let Some(setting) = app.timeout
        && !is_opencode_2
    {
        entry[setting.key] = choose_timeout(app, setting, old_entry);
    }
    entry
}

/// Returns the timeout of `old_entry` if a person chose it, and otherwise the default.
fn choose_timeout(app: &App, setting: TimeoutSetting, old_entry: &Value) -> Value {
    let default = DEFAULT_TIMEOUT_SECONDS * setting.units_per_second;
    let old_timeout = &old_entry[setting.key];
    let is_legacy_default = app.dialect == EntryDialect::Goose
        && *old_timeout == LEGACY_GOOSE_TIMEOUT_SECONDS
        && variables_of(old_entry)[REPLY_LIMIT_VARIABLE].is_null();
    if is_legacy_default { default.into() } else { existing_or(old_timeout, default) }
}

/// Returns the `existing` value unless it is absent, since a person who has tuned a value does not want it reset.
fn existing_or(existing: &Value, default: impl Into<Value>) -> Value {
    if existing.is_null() { default.into() } else { existing.clone() }
}

/// Returns the environment variables with which the app is to start MELRA.
fn build_variables(launch: &LaunchSettings, old_variables: &Value) -> Value {
    let mut env = json!({"MELRA_WORKSPACE": launch.workspace, "MELRA_HOME": launch.home});
    if let Some(policy) = &launch.policy {
        env["MELRA_POLICY"] = policy.as_str().into();
    }
    if launch.is_enforced {
        env["MELRA_MODE"] = "enforced".into();
    }
    env["MELRA_HARNESS_TOOLS"] = existing_or(&old_variables["MELRA_HARNESS_TOOLS"], "1");
    env[REPLY_LIMIT_VARIABLE] =
        existing_or(&old_variables[REPLY_LIMIT_VARIABLE], DEFAULT_REPLY_LIMIT_CHARS.to_string());
    if let Some(search_path) = &launch.search_path {
        env["PATH"] = search_path.as_str().into();
    }
    env
}

/// Returns Codex's settings that raise the output limit of each of the [`LONG_REPLY_TOOLS`].
fn codex_tool_limits(old_tools: &Value) -> Map<String, Value> {
    let mut tools = Map::new();
    for tool in LONG_REPLY_TOOLS {
        // No text has more tokens than bytes, so this many tokens hold every reply.
        let limit = existing_or(&old_tools[tool]["output_token_limit"], DEFAULT_REPLY_LIMIT_CHARS);
        tools.insert(tool.to_owned(), json!({"output_token_limit": limit}));
    }
    tools
}
