//! Tests of `melra policy replay`, on transcripts in the formats of Claude Code and Codex.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::{Value, json};

use crate::support::{fixture::MELRA_BINARY, pty::PtySession, *};

const LONG_AGO: &str = "2020-01-01T00:00:00.000Z";
const PUSH: &str = "git push origin main";
const CLAUDE_FILE: &str = ".claude/projects/p/first.jsonl";
const CODEX_FILE: &str = ".codex/sessions/2020/01/01/rollout-1.jsonl";

fn claude_call(folder: &Path, id: &str, name: &str, input: Value) -> Value {
    let content =
        json!([{"type": "text", "text": "Next."}, {"type": "tool_use", "id": id, "name": name, "input": input}]);
    let message = json!({"role": "assistant", "content": content});
    json!({"type": "assistant", "message": message, "cwd": folder, "sessionId": folder, "timestamp": LONG_AGO})
}

fn claude_command(folder: &Path, id: &str, command: &str) -> Value {
    claude_call(folder, id, "Bash", json!({"command": command}))
}

fn codex_line(line_type: &str, payload: Value) -> Value {
    json!({"timestamp": LONG_AGO, "type": line_type, "payload": payload})
}

fn codex_call(id: &str, name: &str, arguments: Value) -> Value {
    let call = json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()});
    codex_line("response_item", call)
}

fn write_bytes(fixture: &Fixture, path: &str, bytes: impl AsRef<[u8]>) {
    let file = fixture.root.join(path);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, bytes).unwrap();
}

fn write_transcript(fixture: &Fixture, path: &str, lines: &[Value]) {
    write_bytes(fixture, path, lines.iter().map(|line| format!("{line}\n")).collect::<String>());
}

#[track_caller]
fn replay(fixture: &Fixture, arguments: &[&str]) -> Value {
    fixture.run_melra(&[&["policy", "replay"], arguments].concat()).expect_json(0)
}

fn passed_asked_denied(summary: &Value) -> [u64; 3] {
    ["passed", "asked", "denied"].map(|total| summary[total].as_u64().unwrap())
}

/// Writes each group as `calls reason: example`.
fn reasons(summary: &Value) -> Vec<String> {
    let describe =
        |group: &Value| format!("{} {}: {}", group["calls"], as_str(&group["reason"]), as_str(&group["example"]));
    summary["reasons"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn past_calls_are_counted_under_the_policy_that_setup_would_create_and_nothing_runs() {
    let fixture = Fixture::new();
    let folder = &fixture.workspace;
    let calls = [
        json!({"type": "user", "cwd": folder, "message": {"role": "user", "content": "git push"}}),
        claude_command(folder, "1", "touch ran"),
        claude_command(folder, "2", PUSH),
        claude_call(folder, "3", "Read", json!({"file_path": folder.join(".env")})),
        claude_call(folder, "4", "TodoWrite", json!({"todos": []})),
        claude_command(folder, "5", "melra approve 12345678 --yes"),
    ];
    write_transcript(&fixture, CLAUDE_FILE, &calls);
    let start = codex_line("session_meta", json!({"id": "s", "cwd": folder}));
    write_transcript(&fixture, CODEX_FILE, &[start, codex_call("1", "exec_command", json!({"cmd": "git push"}))]);

    let summary = replay(&fixture, &[]);
    assert_eq!(passed_asked_denied(&summary), [2, 3, 1], "{summary:#}");
    assert_eq!([&summary["calls"], &summary["notJudged"], &summary["transcripts"]["files"]], [6, 1, 2]);
    assert_eq!(summary["policyFile"], Value::Null);
    assert_eq!(reasons(&summary)[0], "2 outward_change:push: git push origin main");
    assert_contains(as_str(&summary["reasons"][1]["advice"]), "Do this yourself");
    assert!(!fixture.home.exists() && !folder.join("ran").exists());

    let shortened = replay(&fixture, &["--limit", "1"]);
    assert_eq!((reasons(&shortened).len(), &shortened["otherReasons"]), (1, &json!(2)));
}

#[test]
fn the_offered_rule_makes_the_calls_pass() {
    let fixture = Fixture::with_policy(json!({"mutations": "auto"}));
    write_transcript(&fixture, CLAUDE_FILE, &[claude_command(&fixture.workspace, "1", PUSH)]);
    let summary = replay(&fixture, &[]);
    assert_eq!(passed_asked_denied(&summary), [0, 1, 0]);

    let command = as_str(&summary["reasons"][0]["toStopAsking"]).replacen("melra", MELRA_BINARY, 1);
    assert!(fixture.command_for("sh").args(["-c", &command]).output().unwrap().status.success(), "{command}");
    assert_eq!(passed_asked_denied(&replay(&fixture, &[])), [1, 0, 0]);
}

#[test]
fn replay_and_the_hook_decide_alike() {
    let rule = json!({"decision": "deny", "path": "migrations/"});
    let mut fixture = Fixture::with_policy(json!({"mutations": "auto", "rules": [rule]}));
    fixture.set_env("MELRA_WORKSPACE", "");
    let (project, user_home) = (&fixture.workspace, &fixture.root);
    let cases = [
        (project, "Bash", json!({"command": "npm install && npm test"}), "passed"),
        (project, "Bash", json!({"command": "rm -r ~/Documents"}), "asked"),
        (project, "Bash", json!({}), "denied"),
        (project, "Write", json!({"file_path": "migrations/1.sql", "content": ""}), "denied"),
        (project, "mcp__tracker__close", json!({"id": 1}), "passed"),
        (user_home, "Bash", json!({"command": "ls workspace"}), "passed"),
        (user_home, "Bash", json!({"command": "python3 tidy.py"}), "asked"),
    ];
    for (number, (folder, tool, input, expected)) in cases.into_iter().enumerate() {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": number.to_string(), "cwd": folder,
            "permission_mode": "default", "tool_name": tool, "tool_input": input, "tool_use_id": "1",
        });
        let hook = fixture.start_with_stdin(&["hook", "claude-code"], event.to_string()).finish();
        let answer: Value = serde_json::from_str(&hook.stdout).unwrap_or_default();
        let by_hook = match (hook.code, answer["hookSpecificOutput"]["permissionDecision"].as_str()) {
            (Some(0), None) => "passed",
            (Some(0), Some("ask")) => "asked",
            _ => "denied",
        };
        assert_eq!(by_hook, expected, "{input}: {hook:#?}");

        write_transcript(&fixture, CLAUDE_FILE, &[claude_call(folder, "1", tool, input)]);
        let summary = replay(&fixture, &[]);
        assert_eq!(summary[expected], 1, "{summary:#}");
    }
}

#[test]
fn a_call_is_judged_in_the_workspace_where_its_session_began_even_if_that_is_gone() {
    let fixture = Fixture::new();
    let (gone, team) = (fixture.root.join("gone"), fixture.root.join("team"));
    write_bytes(&fixture, "team/.git/HEAD", "");
    write_bytes(&fixture, "team/.melra/rules.json", r#"{"rules": [{"id": "no", "decision": "deny", "path": "a"}]}"#);
    let write =
        |folder: &Path, id, file: &Path| claude_call(folder, id, "Write", json!({"file_path": file, "content": ""}));
    let in_gone = [write(&gone, "1", &gone.join("a")), claude_command(&gone, "2", "rm -r build")];
    write_transcript(&fixture, CLAUDE_FILE, &in_gone);
    write_transcript(&fixture, ".claude/projects/q/second.jsonl", &[write(&team.join("src"), "3", &team.join("a"))]);
    // The session's shell had left the workspace when it started this subagent.
    let mut after_cd = claude_command(&gone, "4", "rm b");
    after_cd["cwd"] = json!(fixture.workspace);
    write_transcript(&fixture, ".claude/projects/p/first/subagents/agent-1.jsonl", &[after_cd]);

    let summary = replay(&fixture, &[]);
    let denied = format!("1 rule:no: Write {}/a", team.display());
    assert_eq!(reasons(&summary), [denied.as_str(), "1 change_outside_workspace: rm b"]);
    assert_eq!(summary["passed"], 2);
    assert_contains(as_str(&summary["reasons"][0]["advice"]), "melra policy remove no");
}

#[test]
fn each_form_of_a_codex_call_is_read() {
    let rules = json!([
        {"id": "path", "decision": "deny", "path": "/db/old"},
        {"id": "tool", "decision": "deny", "tool": "tracker/close"},
    ]);
    let fixture = Fixture::with_policy(json!({"mutations": "auto", "rules": rules}));
    let patch = "*** Begin Patch\n*** Delete File: db/old\n*** End Patch";
    let item = |payload| codex_line("response_item", payload);
    let action = json!({"type": "exec", "command": ["rm", "old"], "working_directory": "db"});
    let lines = [
        codex_line("session_meta", json!({"id": "s", "cwd": fixture.workspace})),
        item(json!({"type": "message", "role": "user", "content": []})),
        codex_call("1", "exec_command", json!({"cmd": "rm old", "workdir": "db"})),
        codex_call("2", "exec_command", json!({"cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF")})),
        codex_call("3", "shell_command", json!({"command": "rm db/old"})),
        codex_call("4", "shell", json!({"command": ["bash", "-lc", "rm db/old"]})),
        codex_call("5", "shell", json!({"command": ["apply_patch", patch]})),
        codex_call("6", "apply_patch", json!({"input": patch})),
        item(json!({"type": "custom_tool_call", "call_id": "7", "name": "apply_patch", "input": patch})),
        item(json!({"type": "local_shell_call", "call_id": "8", "action": action})),
        codex_call("9", "mcp__tracker__close", json!({})),
        item(
            json!({"type": "function_call", "call_id": "10", "namespace": "mcp__tracker", "name": "close", "arguments": "{}"}),
        ),
        codex_call("11", "shell", json!({"command": ["echo", "; rm db/old"]})),
        codex_line("turn_context", json!({"cwd": fixture.workspace.join("db")})),
        codex_call("12", "exec_command", json!({"cmd": "rm old"})),
    ];
    write_transcript(&fixture, ".codex/archived_sessions/rollout-1.jsonl", &lines);

    let summary = replay(&fixture, &[]);
    assert_eq!(reasons(&summary), ["9 rule:path: rm old", "2 rule:tool: mcp__tracker__close"]);
    assert_eq!([&summary["passed"], &summary["transcripts"]["damagedLines"]], [1, 0]);
}

#[test]
fn calls_that_codex_made_from_javascript_are_read_and_no_call_counts_twice() {
    let rule = json!({"id": "path", "decision": "deny", "path": "/my db/old"});
    let fixture = Fixture::with_policy(json!({"mutations": "auto", "rules": [rule]}));
    let done = |item| codex_line("event_msg", json!({"type": "item_completed", "item": item}));
    let cwd = format!("file://{}/my%20db", fixture.workspace.display());
    let ran = |id, script, source| {
        let command = ["/usr/bin/zsh", "-lc", script];
        done(json!({"type": "CommandExecution", "id": id, "command": command, "cwd": cwd, "source": source}))
    };
    let moved = json!({"a": {"type": "update", "unified_diff": "", "move_path": "my db/old"}, "b": {"type": "add", "content": ""}});
    let lines = [
        codex_line("session_meta", json!({"cwd": fixture.workspace})),
        codex_line(
            "response_item",
            json!({"type": "custom_tool_call", "call_id": "1", "name": "exec", "input": "go()"}),
        ),
        ran("exec-1", "rm old", "unified_exec_startup"),
        done(json!({"type": "FileChange", "id": "exec-2", "changes": moved})),
        done(json!({"type": "McpToolCall", "id": "exec-3", "server": "notes", "tool": "add", "arguments": {}})),
        done(json!({"type": "AgentMessage", "id": "2"})),
        codex_line("event_msg", json!({"type": "token_count"})),
        ran("3", PUSH, "user_shell"),
        codex_call("4", "exec_command", json!({"cmd": PUSH})),
        ran("4", PUSH, "unified_exec_startup"),
    ];
    write_transcript(&fixture, CODEX_FILE, &lines);

    let summary = replay(&fixture, &[]);
    assert_eq!(reasons(&summary), ["2 rule:path: rm old", "1 outward_change:push: git push origin main"]);
    assert_eq!([&summary["calls"], &summary["transcripts"]["damagedLines"]], [4, 0]);
}

#[test]
fn a_call_that_a_resumed_session_repeats_counts_once_and_at_its_first_time() {
    let fixture = Fixture::new();
    let call = |id, command| claude_command(&fixture.workspace, id, command);
    let recent = |line| requests::merge(line, json!({"timestamp": jiff::Timestamp::now().to_string()}));
    write_transcript(&fixture, CLAUDE_FILE, &[call("1", PUSH)]);
    let resumed = [call("1", PUSH), call("2", PUSH), call("1", "ls")].map(recent);
    write_transcript(&fixture, ".claude/projects/p/resumed.jsonl", &resumed);

    assert_eq!(passed_asked_denied(&replay(&fixture, &[])), [1, 2, 0]);
    assert_eq!(passed_asked_denied(&replay(&fixture, &["--since", "1d"])), [1, 1, 0]);
}

#[test]
fn what_cannot_be_read_is_counted_and_the_rest_is_judged() {
    let fixture = Fixture::new();
    let call = |id, command| claude_command(&fixture.workspace, id, command).to_string();
    let lines = [
        format!("\u{feff}{}\r", call("1", "cat café")).into_bytes(),
        b"\xff\xfe not JSON".to_vec(),
        Vec::new(),
        call("2", &"x".repeat(9 << 20)).into_bytes(),
        call("3", "echo HALF").replace("HALF", r"\ud83d").into_bytes(),
        br#"{"type": "assistant", "message": 3}"#.to_vec(),
        br#"{"type": "from-a-later-version"}"#.to_vec(),
        call("4", PUSH).into_bytes(),
        call("5", PUSH).as_bytes()[..60].to_vec(),
    ];
    write_bytes(&fixture, CLAUDE_FILE, lines.join(&b'\n'));
    write_bytes(&fixture, ".codex/sessions/rollout-1.jsonl.zst", "compressed");
    write_bytes(&fixture, ".claude/projects/p/memory/notes.md", "not a transcript");
    symlink("..", fixture.root.join(".claude/projects/p/loop")).unwrap();

    let summary = replay(&fixture, &[]);
    assert_eq!(passed_asked_denied(&summary), [2, 1, 0]);
    assert_eq!(
        summary["transcripts"],
        json!({"files": 1, "unreadableFiles": 1, "damagedLines": 3, "overlongLines": 1})
    );
}

#[test]
fn transcripts_are_found_by_the_apps_variables_or_by_paths() {
    let mut fixture = Fixture::new();
    write_transcript(&fixture, "c/projects/p/1.jsonl", &[claude_command(&fixture.workspace, "1", PUSH)]);
    let start = codex_line("session_meta", json!({"cwd": fixture.workspace}));
    write_transcript(&fixture, "x/sessions/1.jsonl", &[start, codex_call("1", "exec_command", json!({"cmd": "ls"}))]);
    assert_eq!(replay(&fixture, &[])["calls"], 0);
    assert_contains(&PtySession::open(&fixture, &["policy", "replay"]).finish(0), "No transcripts were found");

    assert_eq!(passed_asked_denied(&replay(&fixture, &["../c", "../x/sessions/1.jsonl"])), [1, 1, 0]);
    assert_contains(fixture.run_melra(&["policy", "replay", "missing"]).expect_error(), "missing: No such file");

    fixture.set_env("CLAUDE_CONFIG_DIR", fixture.root.join("c"));
    fixture.set_env("CODEX_HOME", fixture.root.join("x"));
    assert_eq!(passed_asked_denied(&replay(&fixture, &[])), [1, 1, 0]);

    fixture.set_policy("{");
    assert_contains(fixture.run_melra(&["policy", "replay"]).expect_error(), "policy_invalid");
}

#[test]
fn the_report_shows_no_secret_and_no_control_character() {
    let fixture = Fixture::new();
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let command = format!("git push https://me:{token}@example.com/r.git # \u{1b}[2J\necho done");
    write_transcript(&fixture, CLAUDE_FILE, &[claude_command(&fixture.workspace, "1", &command)]);

    let report = PtySession::open(&fixture, &["policy", "replay"]).finish(0);
    let expected = [
        "Judged 1 call from 1 transcript",
        "the auto policy that melra setup would create",
        "1 call would ask (outward_change:push)",
        r"\u001b[2J\u000aecho done",
        "To stop asking: melra policy allow",
    ];
    for part in expected {
        assert_contains(&report, part);
    }
    assert!(!report.contains(&token) && !report.contains("\u{1b}[2J"), "{report}");
    assert!(!replay(&fixture, &[]).to_string().contains(&token));
}
