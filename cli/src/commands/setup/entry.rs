//! MELRA's entry, in each app's dialect. Documents are `Value`s, because the rest of an app's file can hold anything.

use serde_json::{Map, Value, json};

use super::{
    apps::App,
    edit::{self, Format},
    error::Flaw,
    launch::Launch,
};
use crate::settings::REPLY_LIMIT_VARIABLE;

const REPLY_LIMIT_CHARS: u64 = 30_000;

/// The most that a request's budget allows.
const LONGEST_CALL_S: u64 = 900;
/// The margin is for a person to answer an approval that is asked within the call.
const TOOL_TIMEOUT_S: u64 = LONGEST_CALL_S + 300;
/// What setup wrote for Goose before entries had a reply limit.
const EARLIER_GOOSE_TIMEOUT_S: u64 = 300;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Standard,
    /// With `"type": "stdio"`.
    Typed,
    Codex,
    Copilot,
    Local,
    OpenCode,
    Goose,
    /// A whole file of MELRA's own.
    Continue,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeout {
    pub key: &'static str,
    pub units_per_second: u64,
}

/// The entry that an app's file already has.
#[derive(Default)]
pub(crate) struct Existing {
    /// The executable alone.
    pub command: Option<String>,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub policy: Option<String>,
    pub search_path: Option<String>,
    pub reply_limit: Option<String>,
    /// Whether it has the app give up on a call that MELRA may still be running.
    pub has_short_timeout: bool,
    pub enforced: bool,
    pub disabled: bool,
    /// It connects to a server that is already running, and starts none.
    pub has_url: bool,
}

/// An app's file, before MELRA's entry is merged into it.
pub(super) struct AppFile {
    /// `None` if there is no such file.
    pub text: Option<String>,
    document: Value,
    pub entry: Existing,
}

/// An app's file with MELRA's entry in it.
pub(super) struct Merged {
    pub text: String,
    /// What was merged in.
    pub patch: Value,
    pub has_short_timeout: bool,
}

impl App {
    /// The entry under its parent keys, as it would stand in a file of its own.
    pub(super) fn document(&self, launch: &Launch) -> Value {
        self.patch(launch, &Value::Null)
    }

    pub(super) fn parse(&self, text: Option<String>) -> Result<AppFile, Flaw> {
        let document = match self.format.read(text.as_deref().unwrap_or_default()) {
            // This file is replaced whole, so it need not parse.
            Err(_) if self.shape == Shape::Continue => Value::Null,
            read => read?,
        };
        let entry = self.existing(&document).unwrap_or_default();
        if entry.has_url {
            return Err(Flaw::HasUrl);
        }
        Ok(AppFile { text, document, entry })
    }

    pub(super) fn merge(&self, old: &AppFile, launch: &Launch) -> Result<Merged, Flaw> {
        let patch = self.patch(launch, &old.document);
        let text = match self.shape {
            Shape::Continue => Format::Yaml.render(&patch)?,
            _ => edit::merge(self.format, old.text.as_deref().unwrap_or_default(), &patch)?,
        };
        let has_short_timeout = self.existing(&patch).is_some_and(|entry| entry.has_short_timeout);
        Ok(Merged { text, patch, has_short_timeout })
    }

    pub(crate) fn existing(&self, document: &Value) -> Option<Existing> {
        let entry = self.entry_in(document)?;
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| entry.get(key)).unwrap_or(&Value::Null);
        let command = first_of(&["command", "cmd"]);
        let variables = variables_of(entry);
        let is_short = |timeout: Timeout| {
            entry[timeout.key].as_f64().is_some_and(|units| units <= (LONGEST_CALL_S * timeout.units_per_second) as f64)
        };
        let variable = |name: &str| match &variables[name] {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let mut words = [command, &entry["args"]].into_iter().filter_map(Value::as_array).flatten();
        let is_enforced = |word: &Value| {
            word.as_str().is_some_and(|word| word.trim().trim_start_matches("--mode=").eq_ignore_ascii_case("enforced"))
        };
        Some(Existing {
            command: command.as_str().or(command[0].as_str()).map(str::to_owned),
            workspace: variable("MELRA_WORKSPACE"),
            home: variable("MELRA_HOME"),
            policy: variable("MELRA_POLICY"),
            search_path: variable("PATH"),
            reply_limit: variable(REPLY_LIMIT_VARIABLE),
            has_short_timeout: self.timeout.is_some_and(is_short),
            enforced: is_enforced(&variables["MELRA_MODE"]) || words.any(is_enforced),
            disabled: entry["enabled"] == false || entry["disabled"] == true,
            has_url: first_of(&["url", "serverUrl", "httpUrl", "uri"]).as_str().is_some_and(|url| !url.is_empty()),
        })
    }

    fn entry_in<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        let servers = self.parents_in(document).iter().try_fold(document, |object, key| object.get(key))?;
        match self.shape {
            Shape::Continue => servers.as_array()?.iter().find(|server| server["name"] == "melra"),
            _ => servers.get("melra"),
        }
    }

    /// An entry that OpenCode 2 has moved to its own layout is updated there.
    fn parents_in(&self, document: &Value) -> &'static [&'static str] {
        let is_moved = self.shape == Shape::OpenCode && document["mcp"]["servers"]["melra"].is_object();
        if is_moved { &["mcp", "servers"] } else { self.parents }
    }

    /// What to merge into `old`.
    fn patch(&self, launch: &Launch, old: &Value) -> Value {
        let old_entry = self.entry_in(old).unwrap_or(&Value::Null);
        let parents = self.parents_in(old);
        let is_opencode_2 = parents != self.parents;
        let command = &launch.command;
        let args = ["serve"];
        let env = variables(launch, variables_of(old_entry));
        let mut entry = match self.shape {
            Shape::Standard => json!({"command": command, "args": args, "env": env}),
            Shape::Typed => json!({"type": "stdio", "command": command, "args": args, "env": env}),
            Shape::Codex => {
                json!({"command": command, "args": args, "env": env, "tools": codex_tools(&old_entry["tools"])})
            }
            Shape::Copilot => {
                let tools = kept_or(&old_entry["tools"], json!(["*"]));
                json!({"type": "local", "command": command, "args": args, "env": env, "tools": tools})
            }
            Shape::OpenCode if is_opencode_2 => {
                json!({"type": "local", "command": [command, "serve"], "environment": env})
            }
            Shape::Local | Shape::OpenCode => {
                json!({"type": "local", "command": [command, "serve"], "environment": env, "enabled": true})
            }
            Shape::Goose => {
                json!({"name": "melra", "type": "stdio", "enabled": true, "cmd": command, "args": args, "envs": env})
            }
            Shape::Continue => {
                let server = json!({"name": "melra", "command": command, "args": args, "env": env});
                return json!({"name": "MELRA", "version": "0.0.1", "schema": "v1", "mcpServers": [server]});
            }
        };
        // In OpenCode 2's layout the timeout is an object, whose keys differ between its versions.
        if let Some(timeout) = self.timeout
            && !is_opencode_2
        {
            entry[timeout.key] = self.timeout_value(timeout, old_entry);
        }
        let patch = parents.iter().rev().fold(json!({"melra": entry}), |inner, key| json!({*key: inner}));
        if self.shape == Shape::OpenCode && old.get("$schema").is_none() {
            return json!({"$schema": "https://opencode.ai/config.json", "mcp": patch["mcp"]});
        }
        patch
    }

    fn timeout_value(&self, timeout: Timeout, old_entry: &Value) -> Value {
        let usual = TOOL_TIMEOUT_S * timeout.units_per_second;
        let old = &old_entry[timeout.key];
        let is_from_earlier_setup = self.shape == Shape::Goose
            && *old == EARLIER_GOOSE_TIMEOUT_S
            && variables_of(old_entry)[REPLY_LIMIT_VARIABLE].is_null();
        if is_from_earlier_setup { usual.into() } else { kept_or(old, usual) }
    }
}

/// A person who has tuned a value does not want it reset.
fn kept_or(old: &Value, usual: impl Into<Value>) -> Value {
    if old.is_null() { usual.into() } else { old.clone() }
}

fn variables_of(entry: &Value) -> &Value {
    ["env", "environment", "envs"].iter().find_map(|key| entry.get(key)).unwrap_or(&Value::Null)
}

fn variables(launch: &Launch, old: &Value) -> Value {
    let mut env = json!({"MELRA_WORKSPACE": launch.workspace, "MELRA_HOME": launch.home});
    if let Some(policy) = &launch.policy {
        env["MELRA_POLICY"] = policy.as_str().into();
    }
    if launch.enforced {
        env["MELRA_MODE"] = "enforced".into();
    }
    env["MELRA_HARNESS_TOOLS"] = kept_or(&old["MELRA_HARNESS_TOOLS"], "1");
    env[REPLY_LIMIT_VARIABLE] = kept_or(&old[REPLY_LIMIT_VARIABLE], REPLY_LIMIT_CHARS.to_string());
    if let Some(search_path) = &launch.search_path {
        env["PATH"] = search_path.as_str().into();
    }
    env
}

/// No text has more tokens than bytes, so this many tokens hold every reply.
fn codex_tools(old: &Value) -> Map<String, Value> {
    let limit =
        |tool: &str| json!({"output_token_limit": kept_or(&old[tool]["output_token_limit"], REPLY_LIMIT_CHARS)});
    LONG_REPLY_TOOLS.into_iter().map(|tool| (tool.to_owned(), limit(tool))).collect()
}
