//! MELRA's entry, in each app's dialect. Documents are `Value`s, because the rest of an app's file can hold anything.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    apps::App,
    edit::{self, Format},
    error::Flaw,
    home::POLICY_FILE,
};
use crate::settings::variable;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Standard,
    /// With `"type": "stdio"`.
    Typed,
    Copilot,
    Local,
    OpenCode,
    Goose,
    /// A whole file of MELRA's own.
    Continue,
}

/// How an app is to start MELRA. Every path is absolute.
pub(super) struct Launch {
    pub command: String,
    pub workspace: String,
    pub home: String,
    pub policy: String,
    pub enforced: bool,
}

/// The entry that an app's file already has.
#[derive(Default)]
pub(crate) struct Existing {
    /// The executable alone.
    pub command: Option<String>,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub policy: Option<String>,
    pub enforced: bool,
    pub disabled: bool,
    /// It connects to a server that is already running, and starts none.
    pub has_url: bool,
}

impl Launch {
    /// Takes over from an older entry what this shell has no word on, so that a rerun neither loosens the policy nor
    /// leaves the history behind. Returns what the person should know.
    pub(super) fn succeed(&mut self, old: Existing) -> Vec<String> {
        let mut remarks = Vec::new();
        let home_is_named = variable("MELRA_HOME").is_some();
        let old_policy_is_its_homes = old
            .home
            .as_ref()
            .zip(old.policy.as_ref())
            .is_some_and(|(home, policy)| Path::new(home).join(POLICY_FILE) == Path::new(policy));
        let policy_is_named = variable("MELRA_POLICY").is_some() || (home_is_named && old_policy_is_its_homes);
        for (what, new, old, is_named) in [
            ("workspace", &mut self.workspace, old.workspace, true),
            ("home", &mut self.home, old.home, home_is_named),
            ("policy", &mut self.policy, old.policy, policy_is_named),
        ] {
            match old.filter(|old| old != new) {
                Some(old) if is_named || is_gone(&old) => {
                    remarks.push(format!("The entry was for the {what} {old}, and is now for {new}."))
                }
                Some(old) => {
                    remarks.push(format!("The entry keeps its {what}, {old}."));
                    *new = old;
                }
                None => {}
            }
        }
        if old.enforced && !self.enforced {
            self.enforced = true;
            remarks.push("The entry stays enforced; to end that, remove MELRA_MODE from it.".into());
        }
        remarks
    }
}

/// What is not an absolute path may be a placeholder that the app fills in.
pub(crate) fn is_gone(path: &str) -> bool {
    Path::new(path).is_absolute() && !Path::new(path).exists()
}

impl App {
    /// The entry under its parent keys, as it would stand in a file of its own.
    pub(super) fn document(&self, launch: &Launch) -> Value {
        self.patch(launch, &Value::Null)
    }

    /// The file's text with the entry in it, and the remarks of [`Launch::succeed`]. `text` is empty for a new file.
    pub(super) fn merged(&self, text: &str, launch: &mut Launch) -> Result<(String, Vec<String>), Flaw> {
        let old = self.format.read(text);
        let entry = old.as_ref().ok().and_then(|old| self.existing(old)).unwrap_or_default();
        if entry.has_url {
            return Err(Flaw::HasUrl);
        }
        let remarks = launch.succeed(entry);
        let merged = match self.shape {
            Shape::Continue => Format::Yaml.render(&self.document(launch)),
            _ => edit::merge(self.format, text, &self.patch(launch, &old?)),
        };
        Ok((merged?, remarks))
    }

    pub(crate) fn existing(&self, document: &Value) -> Option<Existing> {
        let entry = self.entry_in(document)?;
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| entry.get(key)).unwrap_or(&Value::Null);
        let (command, variables) = (first_of(&["command", "cmd"]), first_of(&["env", "environment", "envs"]));
        let variable = |name: &str| variables[name].as_str().map(str::to_owned);
        let mut words = [command, &entry["args"]].into_iter().filter_map(Value::as_array).flatten();
        let is_enforced = |word: &Value| {
            word.as_str().is_some_and(|word| word.trim().trim_start_matches("--mode=").eq_ignore_ascii_case("enforced"))
        };
        Some(Existing {
            command: command.as_str().or(command[0].as_str()).map(str::to_owned),
            workspace: variable("MELRA_WORKSPACE"),
            home: variable("MELRA_HOME"),
            policy: variable("MELRA_POLICY"),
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
        let Launch { command, workspace, home, policy, enforced } = launch;
        let mut env = json!({"MELRA_WORKSPACE": workspace, "MELRA_HOME": home, "MELRA_POLICY": policy});
        if *enforced {
            env["MELRA_MODE"] = "enforced".into();
        }
        let (args, parents) = (["serve"], self.parents_in(old));
        // A person who has tuned one of these does not want it reset.
        let kept = |key: &str, usual: Value| self.entry_in(old).and_then(|it| it.get(key)).cloned().unwrap_or(usual);
        let entry = match self.shape {
            Shape::Standard => json!({"command": command, "args": args, "env": env}),
            Shape::Typed => json!({"type": "stdio", "command": command, "args": args, "env": env}),
            Shape::Copilot => {
                json!({"type": "local", "command": command, "args": args, "env": env, "tools": kept("tools", json!(["*"]))})
            }
            Shape::OpenCode if parents != self.parents => {
                json!({"type": "local", "command": [command, "serve"], "environment": env})
            }
            Shape::Local | Shape::OpenCode => {
                json!({"type": "local", "command": [command, "serve"], "environment": env, "enabled": true})
            }
            Shape::Goose => json!({
                "name": "melra", "type": "stdio", "enabled": true,
                "cmd": command, "args": args, "envs": env, "timeout": kept("timeout", json!(300)),
            }),
            Shape::Continue => {
                let server = json!({"name": "melra", "command": command, "args": args, "env": env});
                return json!({"name": "MELRA", "version": "0.0.1", "schema": "v1", "mcpServers": [server]});
            }
        };
        let patch = parents.iter().rev().fold(json!({"melra": entry}), |inner, key| json!({*key: inner}));
        if self.shape == Shape::OpenCode && old.get("$schema").is_none() {
            return json!({"$schema": "https://opencode.ai/config.json", "mcp": patch["mcp"]});
        }
        patch
    }
}
