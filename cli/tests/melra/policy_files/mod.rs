//! Tests of the files that a policy comes from: how a running server follows them, and how `melra policy` edits them.

mod adapters;
mod editing;
mod reloading;
mod team;

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// The policy file that [`Fixture::set_policy`] writes.
fn policy_path(fixture: &Fixture) -> PathBuf {
    fixture.root.join("policy.json")
}

/// Edits the policy file in place, as a person would while a server runs.
fn edit_policy(fixture: &Fixture, policy: impl ToString) {
    fs::write(policy_path(fixture), policy.to_string()).unwrap();
}

/// A policy or a team's file that denies these paths.
fn denying(paths: &[&str]) -> Value {
    json!({"rules": paths.iter().map(|path| json!({"decision": "deny", "path": path})).collect::<Value>()})
}

/// Plans a write of `path`, and returns whether policy blocks it.
#[track_caller]
fn is_write_blocked(agent: &McpClient, path: &str) -> bool {
    let task = agent.plan(&file_write(path, "x"));
    assert!(["policy_blocked", "awaiting_approval"].contains(&as_str(&task["status"])), "{task}");
    task["status"] == "policy_blocked"
}

fn capabilities(agent: &McpClient) -> Value {
    agent.call("melra_capabilities", json!({}))
}
