use melra_core::task::app_call::{
    AppOutcome::{self, *},
    AppReport,
};

use super::*;

#[track_caller]
fn report_of(app: HookApp, event: &str, tool: &str, mut fields: Value) -> AppReport {
    fields["tool_name"] = tool.into();
    fields["tool_input"] = json!({"command": "*** Add File: a", "file_path": "a", "filePath": "a", "path": "a"});
    match read(app, &payload(app, event, fields)).unwrap().kind {
        EventKind::After { report, .. } => report,
        other => panic!("{other:?}"),
    }
}

/// Checks the outcome and the exit code that each value of `field` gives.
#[track_caller]
fn check(app: HookApp, event: &str, tool: &str, field: &str, cases: &[(Value, AppOutcome, Option<i32>)]) {
    for (value, outcome, exit_code) in cases {
        let report = report_of(app, event, tool, json!({field: value}));
        assert_eq!((report.outcome, report.exit_code), (*outcome, *exit_code), "{value}");
    }
}

#[test]
fn claude_code_gives_an_exit_code_only_for_a_failure() {
    let responses = [
        (json!({"stdout": "Exit code 3", "stderr": "", "interrupted": false}), Succeeded, None),
        (json!({"returnCodeInterpretation": "No matches found"}), Succeeded, None),
        (json!({"interrupted": true}), Interrupted, None),
        (json!({"backgroundTaskId": "b", "timedOutAfterMs": 1000}), StillRunning, None),
    ];
    check(ClaudeCode, "PostToolUse", "Bash", "tool_response", &responses);
    let errors = [(json!("Exit code 3\nout"), Failed, Some(3)), (json!("No shell\nExit code 3"), Failed, None)];
    check(ClaudeCode, "PostToolUseFailure", "Bash", "error", &errors);
    check(ClaudeCode, "PostToolUseFailure", "Read", "error", &[(json!("Exit code 3"), Failed, None)]);
    check(ClaudeCode, "PostToolUseFailure", "Bash", "is_interrupt", &[(json!(true), Interrupted, None)]);
}

#[test]
fn codex_gives_an_exit_code_only_for_a_patch() {
    let text = json!("Exit code: 0\nWall time: 0 seconds\nOutput:\nA a\n");
    check(Codex, "PostToolUse", "Bash", "tool_response", &[(text.clone(), NotGiven, None)]);
    check(
        Codex,
        "PostToolUse",
        "apply_patch",
        "tool_response",
        &[(text, Succeeded, Some(0)), (json!(""), NotGiven, None)],
    );
}

#[test]
fn opencode_gives_an_exit_code_unless_the_command_timed_out() {
    let responses = [
        (json!({"output": "", "exit": 0}), Succeeded, Some(0)),
        (json!({"output": "", "exit": 3}), Failed, Some(3)),
        (json!({"output": "", "exit": null}), NotGiven, None),
    ];
    check(OpenCode, "PostToolUse", "bash", "tool_response", &responses);
    check(OpenCode, "PostToolUse", "read", "tool_response", &[(json!({"output": ""}), Succeeded, None)]);
    check(OpenCode, "PostToolUseFailure", "read", "error", &[(json!("No such file"), Failed, None)]);
}

#[test]
fn gemini_leaves_out_an_exit_code_of_zero() {
    let response = |text: &str, displayed: &str| json!({"llmContent": format!("<untrusted_context>\n{text}\n</untrusted_context>"), "returnDisplay": displayed});
    let responses = [
        (response("Output: hi\nProcess Group PGID: 9", "hi"), Succeeded, None),
        (response("Output: hi\nExit Code: 3\nProcess Group PGID: 9", "hi"), Failed, Some(3)),
        (response("Output: (empty)\nExit Code: 1\nBackground PIDs: 8", "Command exited with code: 1"), Failed, Some(1)),
        (response("Output: a\nExit Code: 3\nProcess Group PGID: 9", "a\nExit Code: 3"), Succeeded, None),
        (response("Output: (empty)\nSignal: 9\nProcess Group PGID: 9", ""), Failed, None),
        (response("Command was cancelled by user before it could complete.", ""), Interrupted, None),
        (response("Command moved to background (PID: 9).", ""), NotGiven, None),
    ];
    check(Gemini, "AfterTool", "run_shell_command", "tool_response", &responses);
    let reads = [(json!({"llmContent": "a"}), Succeeded, None), (json!({"error": {"message": "x"}}), Failed, None)];
    check(Gemini, "AfterTool", "read_file", "tool_response", &reads);
}

#[test]
fn copilot_calls_a_failed_command_a_success() {
    let result = |result_type: &str, text: &str| json!({"result_type": result_type, "text_result_for_llm": text});
    let results = [
        (result("success", "hi\n<shellId: 0 completed with exit code 0>"), Succeeded, Some(0)),
        (result("success", "<x with exit code 0>\n<shellId: 1 completed with exit code 3>"), Failed, Some(3)),
        (result("success", "<command started in background with shellId: 5>"), NotGiven, None),
        (result("denied", ""), NotRun, None),
    ];
    check(Copilot, "PostToolUse", "Bash", "tool_result", &results);
    let own_spelling = json!({"resultType": "success", "textResultForLlm": "a"});
    check(Copilot, "postToolUse", "view", "toolResult", &[(own_spelling, Succeeded, None)]);
}

#[test]
fn qwen_gives_the_exit_code_after_the_output() {
    let text = |code: &str| {
        format!(
            "Output: a\nExit Code: 7\nSignal: 1\nError: (none)\nExit Code: {code}\nSignal: (none)\nProcess Group PGID: 9"
        )
    };
    let responses = [
        (json!({"llmContent": text("0")}), Succeeded, Some(0)),
        (json!({"llmContent": text("(none)")}), NotGiven, None),
    ];
    check(Qwen, "PostToolUse", "run_shell_command", "tool_response", &responses);
    check(Qwen, "PostToolUseFailure", "run_shell_command", "error", &[(json!(text("3")), Failed, Some(3))]);
}

#[test]
fn cursor_gives_an_exit_code_and_vscode_does_not() {
    let outputs = [(json!(r#"{"exitCode": 3}"#), Failed, Some(3)), (json!("text"), NotGiven, None)];
    check(Cursor, "postToolUse", "Shell", "tool_output", &outputs);
    let failures = [
        (json!("error"), Failed, None),
        (json!("timeout"), Interrupted, None),
        (json!("permission_denied"), NotRun, None),
    ];
    check(Cursor, "postToolUseFailure", "Shell", "failure_type", &failures);
    check(VsCode, "PostToolUse", "run_in_terminal", "tool_response", &[(json!("hi"), NotGiven, None)]);
}

#[test]
fn what_a_command_printed_is_kept() {
    let gemini_response = json!({"llmContent": "Output: out\nExit Code: 3", "returnDisplay": "out"});
    let cases = [
        (ClaudeCode, "PostToolUse", "Bash", json!({"tool_response": {"stdout": "out", "stderr": "err"}}), "err"),
        (ClaudeCode, "PostToolUseFailure", "Bash", json!({"error": "Exit code 3\nout"}), ""),
        (Codex, "PostToolUse", "Bash", json!({"tool_response": "out"}), ""),
        (OpenCode, "PostToolUse", "bash", json!({"tool_response": {"output": "out"}}), ""),
        (Gemini, "AfterTool", "run_shell_command", json!({"tool_response": gemini_response}), ""),
    ];
    for (app, event, tool, fields, stderr) in cases {
        let report = report_of(app, event, tool, fields);
        assert_eq!((report.stdout.as_str(), report.stderr.as_str()), ("out", stderr), "{app:?}");
    }
}
