use std::path::PathBuf;

use super::*;

fn read_bytes(app: HookApp, event_name: Option<&str>, input: impl AsRef<[u8]>) -> Result<HookEvent, WireError> {
    read_event_in_environment(app, event_name, input.as_ref(), &|_| None)
}

#[test]
fn events_are_named_and_only_the_persons_text_is_a_prompt() {
    let prompt = || EventKind::Prompt { text: "go".into(), id: None };
    let cases = [
        (ClaudeCode, "SessionStart", json!({"source": "startup"}), EventKind::SessionStart),
        (ClaudeCode, "UserPromptSubmit", json!({"prompt": "go"}), prompt()),
        (ClaudeCode, "UserPromptSubmit", json!({"prompt": "<task-notification>\n<task-id>"}), EventKind::Other),
        (ClaudeCode, "SubagentStop", json!({"agent_id": "a"}), EventKind::Stop),
        (ClaudeCode, "SessionEnd", json!({}), EventKind::SessionEnd),
        (ClaudeCode, "PermissionRequest", json!({"tool_name": "Bash"}), EventKind::Other),
        (ClaudeCode, "Stop", json!({"session_id": null}), EventKind::Other),
        (Codex, "Stop", json!({}), EventKind::Stop),
        (OpenCode, "UserPromptSubmit", json!({"prompt": "go", "agent_id": "a"}), EventKind::Other),
        (Gemini, "BeforeAgent", json!({"prompt": "go"}), prompt()),
        (Gemini, "AfterAgent", json!({"prompt": "go"}), EventKind::Stop),
        (Copilot, "userPromptSubmitted", json!({"prompt": "go"}), prompt()),
        (Copilot, "agentStop", json!({}), EventKind::Stop),
        (Qwen, "UserPromptSubmit", json!({"prompt": "go, with context", "submitted_prompt": "go"}), prompt()),
        (Qwen, "UserPromptSubmit", json!({"prompt": ""}), EventKind::Other),
        (Cursor, "beforeSubmitPrompt", json!({"prompt": "go"}), prompt()),
        (Cursor, "subagentStop", json!({"status": "completed"}), EventKind::Other),
        (Cursor, "stop", json!({}), EventKind::Stop),
    ];
    for (app, name, fields, expected) in cases {
        assert_eq!(read(app, &payload(app, name, fields)).unwrap().kind, expected, "{app:?} {name}");
    }
}

#[test]
fn an_event_is_the_same_through_the_hook_of_another_app() {
    let ls = || json!({"command": "ls"});
    let vscode_in_camel_case = json!({"hookEventName": "Stop", "sessionId": "s", "timestamp": TIME});
    let cases = [
        (Cursor, before_payload(Cursor, "Shell", ls())),
        (Codex, before_payload(Codex, "Bash", ls())),
        (Gemini, before_payload(Gemini, "run_shell_command", ls())),
        (Qwen, before_payload(Qwen, "run_shell_command", ls())),
        (VsCode, before_payload(VsCode, "run_in_terminal", ls())),
        (VsCode, payload(VsCode, "UserPromptSubmit", json!({"prompt": "go"}))),
        (VsCode, payload(VsCode, "Stop", json!({}))),
        (VsCode, vscode_in_camel_case),
        (Copilot, before_payload(Copilot, "Bash", ls())),
        (Copilot, payload(Copilot, "UserPromptSubmit", json!({"prompt": "go"}))),
        (Copilot, payload(Copilot, "Stop", json!({"transcript_path": "/t", "stop_reason": "end_turn"}))),
    ];
    for (sender, payload) in cases {
        let event = read(sender, &payload).unwrap();
        assert_eq!((event.app, event.session.as_str()), (sender, "s"), "{payload}");
        for installed_for in [ClaudeCode, Copilot] {
            assert_eq!(read(installed_for, &payload).unwrap(), event, "{payload}");
        }
    }
}

#[test]
fn both_spellings_of_copilot_give_the_same_event_in_the_main_agents_session() {
    let arguments = json!({"path": "a", "file_text": "x"});
    let mut snake_case = before_payload(Copilot, "Write", arguments.clone());
    for (field, id) in [("session_id", "sub"), ("agent_id", "sub"), ("parent_agent_id", "s")] {
        snake_case[field] = id.into();
    }
    let expected = read(ClaudeCode, &snake_case).unwrap();
    assert_eq!((expected.session.as_str(), expected.subagent.as_deref()), ("s", Some("sub")));

    for arguments in [arguments.to_string().into(), arguments] {
        let camel_case = json!({
            "sessionId": "sub", "agentId": "sub", "parentAgentId": "s", "timestamp": 1, "cwd": "/w/src",
            "toolName": "create", "toolArgs": arguments,
        });
        assert_eq!(read_bytes(Copilot, Some("preToolUse"), camel_case.to_string()).unwrap(), expected);
    }
}

#[test]
fn the_project_folder_comes_only_from_the_sender() {
    let variables = [
        ("CLAUDE_PROJECT_DIR", "/claude"),
        ("GEMINI_PROJECT_DIR", "/gemini"),
        ("QWEN_PROJECT_DIR", "/qwen"),
        ("COPILOT_PROJECT_DIR", "/copilot"),
    ];
    let cases = [
        (ClaudeCode, Some("/claude")),
        (Gemini, Some("/gemini")),
        (Qwen, Some("/qwen")),
        (Copilot, Some("/copilot")),
        (Cursor, Some("/w")),
        (Codex, None),
        (VsCode, None),
    ];
    for (sender, expected) in cases {
        let event = read_with_variables(ClaudeCode, &before_payload(sender, "x", json!({})), &variables).unwrap();
        assert_eq!((event.project_folder, event.folder), (expected.map(PathBuf::from), Some("/w/src".into())));
    }
}

#[test]
fn a_byte_order_mark_and_halves_of_surrogate_pairs_are_read() {
    let cases = [
        (r"\ud83d", "\u{fffd}"),
        (r"\uDE00a\ud83d\n", "\u{fffd}a\u{fffd}\n"),
        (r"\ud83d\ud83d\ude00", "\u{fffd}😀"),
        (r"\\ud83d", r"\ud83d"),
        (r"\\\ud83déé", "\\\u{fffd}éé"),
    ];
    for (escaped, text) in cases {
        let json = payload(ClaudeCode, "UserPromptSubmit", json!({"prompt": "TEXT"})).to_string();
        let input = format!("\u{feff}{}\r\n", json.replace("TEXT", escaped));
        assert_eq!(
            read_bytes(ClaudeCode, None, input).unwrap().kind,
            EventKind::Prompt { text: text.into(), id: None }
        );
    }
}

#[test]
fn an_unreadable_payload_is_an_error_that_quotes_none_of_it() {
    let deep = "[".repeat(100_000);
    let cases = [
        (" \n", "hook_input_empty:"),
        ("{SECRET", "hook_input_not_json:"),
        (r#"{"a": "\uééé\"#, "hook_input_not_json:"),
        (deep.as_str(), "hook_input_not_json:"),
        (r#""SECRET""#, "hook_input_not_object:"),
        (r#"{"session_id": "SECRET"}"#, "hook_event_unnamed:"),
        (r#"{"hook_event_name": "PreToolUse", "tool_name": "SECRET"}"#, "hook_session_missing:"),
        (r#"{"hook_event_name": "PreToolUse", "session_id": "SECRET"}"#, "hook_field_invalid:"),
    ];
    for (input, code) in cases {
        let error = read_bytes(ClaudeCode, None, input).unwrap_err().to_string();
        assert!(error.starts_with(code) && !error.contains("SECRET"), "{error}");
    }
}
