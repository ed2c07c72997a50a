//! Tests of the limits that policy gives a command, with the real binary. Where the suite runs as root, each is tried
//! as an ordinary user too.

#![cfg(target_os = "linux")]

mod network;
mod paths;
mod put_back;

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{Fixture, McpClient, as_str, fixture::MELRA_BINARY, requests::terminal_run};

/// The user and group that root runs MELRA as. Unlike `nobody`, it is not what a user namespace shows for a stranger.
const ORDINARY_ID: &str = "54321";

/// Who runs MELRA.
#[derive(Debug, Clone, Copy, PartialEq)]
enum User {
    Current,
    Ordinary,
}

fn users() -> Vec<User> {
    if rustix::process::geteuid().is_root() { vec![User::Current, User::Ordinary] } else { vec![User::Current] }
}

/// A fixture that belongs to one user, with a policy.
struct Site {
    fixture: Fixture,
    user: User,
}

impl Site {
    fn new(user: User, policy: &Value) -> Self {
        let mut fixture = Fixture::with_policy(policy.clone());
        fixture.set_env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin");
        fs::write(fixture.root.join(".gitconfig"), "[user]\nname = A\nemail = a@example.com\n").unwrap();
        if user == User::Ordinary {
            let owner = format!("{ORDINARY_ID}:{ORDINARY_ID}");
            assert!(Command::new("chown").args(["-R", &owner]).arg(&fixture.root).status().unwrap().success());
        }
        // The build may lie where another user cannot reach it.
        let binary = fixture.root.join("melra");
        fs::hard_link(MELRA_BINARY, &binary).or_else(|_| fs::copy(MELRA_BINARY, &binary).map(drop)).unwrap();
        Self { fixture, user }
    }

    /// Prepares a line of shell to run as the site's user, outside any sandbox. MELRA is `~/melra` there.
    fn shell(&self, line: &str) -> Command {
        let mut command = self.fixture.command_for("setpriv");
        if self.user == User::Ordinary {
            command.args(["--reuid", ORDINARY_ID, "--regid", ORDINARY_ID, "--clear-groups"]);
        }
        command.args(["sh", "-ec", line]);
        command
    }

    /// Runs a line of shell that must succeed, and returns its output.
    #[track_caller]
    fn by_hand(&self, line: &str) -> String {
        let output = self.shell(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Builds a request to run `script` from a file, so that policy sees none of it and only the sandbox limits it.
    fn unseen(&self, script: &str) -> Value {
        let file = self.fixture.root.join("script.sh");
        fs::write(&file, format!("set -e\n{script}")).unwrap();
        terminal_run("sh", &[file.to_str().unwrap()])
    }

    fn serve(&self) -> McpClient {
        let client = McpClient::start_command(&mut self.shell("exec ~/melra serve"));
        client.initialize("2025-11-25");
        client
    }
}

/// Runs a request that must need no approval.
#[track_caller]
fn run_unasked(agent: &McpClient, request: &Value) -> Value {
    let task = agent.plan(request);
    assert_eq!(task["status"], "planned", "{task}");
    agent.execute(&task)
}

#[track_caller]
fn stdout_of_success(reply: &Value) -> &str {
    assert_eq!(reply["task"]["status"], "verified_success", "{} {}", reply["task"]["error"], reply["output"]);
    as_str(&reply["output"]["stdout"])
}

fn receipt_names(reply: &Value, word: &str) -> bool {
    as_str(&reply["receipt"]["sandbox"]).split('+').any(|named| named == word)
}

/// Builds a request to run a Python program.
fn python(program: &str) -> Value {
    terminal_run("python3", &["-c", program])
}

/// A policy under which Python runs unasked, and has only the local network.
fn local_network_policy() -> Value {
    json!({
        "sandbox": {"network": "local"},
        "allowedCommands": ["python3"],
        "autoApprove": [{"id": "all", "capability": "terminal.*"}],
    })
}
