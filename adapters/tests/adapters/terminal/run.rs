//! Tests of what `run` returns, and of its errors when there is no result.

use std::fs;

use melra_adapters::GuardConfig;
use melra_core::adapter::{Adapter, Fault, Verdict};
use serde_json::json;

use super::fixture::*;

#[tokio::test]
async fn arguments_reach_the_program_and_no_shell() {
    let fixture = Fixture::new();
    let args = ["$(touch a)", "; touch b", "", "é"];
    let output = fixture.dispatch(run("echo", &args)).await.unwrap();
    let expected = json!({
        "command": "echo", "args": args, "cwd": ".", "exitCode": 0, "signal": null, "timedOut": false,
        "stdout": "$(touch a) ; touch b  é\n", "stderr": "", "truncated": false, "success": true,
    });
    assert_eq!((output.result, output.verdict), (expected, Verdict::Succeeded));
}

#[tokio::test]
async fn the_verdict_follows_how_the_command_ended() {
    let fixture = Fixture::new();
    let cases = [
        ("exit 3", Verdict::Declined("terminal_exit_code:3".into()), json!([3, null])),
        ("kill -KILL $$", Verdict::Unknown("terminal_signal:SIGKILL".into()), json!([null, "SIGKILL"])),
        ("kill -TERM 0", Verdict::Unknown("terminal_signal:SIGTERM".into()), json!([null, "SIGTERM"])),
    ];
    for (ending, verdict, exit) in cases {
        let output = fixture.dispatch(sh(&format!("cat; echo no >&2; {ending}"))).await.unwrap();
        let result = output.result;
        assert_eq!((output.verdict, json!([result["exitCode"], result["signal"]])), (verdict, exit));
        assert_eq!(json!([result["stderr"], result["success"]]), json!(["no\n", false]));
    }
}

#[tokio::test]
async fn a_flood_keeps_its_head_and_tail_with_secrets_masked() {
    let secret = format!("ghp_{}", "a".repeat(36));
    let flood = sh(&format!("echo first; yes | head -c 5000000; echo last {secret}; echo {secret} >&2"));
    let result = Fixture::new().result(with_fields(flood, json!({"maxOutputChars": 1000}))).await;
    let stdout = result["stdout"].as_str().unwrap();
    assert!(stdout.starts_with("first\ny\n") && stdout.ends_with("last [REDACTED_GITHUB_TOKEN]\n"), "{stdout}");
    assert!(stdout.len() <= 1000 && stdout.contains("characters omitted"), "{stdout}");
    assert_eq!(json!([result["stderr"], result["truncated"]]), json!(["[REDACTED_GITHUB_TOKEN]\n", true]));
}

#[tokio::test]
async fn a_command_that_cannot_start_is_refused() {
    let fixture = Fixture::new();
    fs::write(fixture.workspace.join("plain"), "").unwrap();
    write_program(&fixture.workspace.join("no-interpreter"), "#!/nowhere\n");
    write_program(&fixture.workspace.join("needs-a-shell"), "touch ran\n");
    let cases = [
        (run("no-such-program", &[]), "terminal_command_not_found:no-such-program"),
        (run("./absent", &[]), "terminal_command_not_found:./absent"),
        (run("./plain", &[]), "terminal_command_not_executable:./plain"),
        (run("./no-interpreter", &[]), "terminal_command_not_executable:./no-interpreter"),
        (run("./needs-a-shell", &[]), "terminal_command_not_executable:./needs-a-shell"),
        (run("echo", &["a\0"]), "terminal_input_contains_null"),
    ];
    for (fields, code) in cases {
        assert_eq!(fixture.obstacle_code(fields.clone()).await.as_deref(), Some(code));
        assert_eq!(fixture.refusal_code(fields.clone()).await, code);
        assert_eq!(fixture.refusal_code(with_fields(fields, json!({"action": "start"}))).await, code);
    }
    assert!(!fixture.workspace.join("ran").exists());
}

#[tokio::test]
async fn nothing_runs_in_a_survey_after_a_cancel_after_closing_or_without_a_guard() {
    let fixture = Fixture::new();
    let touch = run("touch", &["ran"]);
    assert_eq!(fixture.obstacle_code(touch.clone()).await, None);

    let task = TestTask::default();
    task.stop.cancel();
    assert_eq!(task.dispatch(&fixture.adapter, touch.clone()).await, Err(Fault::Stopped));

    fixture.adapter.close().await;
    assert!(matches!(fixture.dispatch(touch.clone()).await, Err(Fault::Unreachable(_))));

    for program in ["/nowhere", "/usr/bin/true"] {
        let unguarded = new_adapter(&fixture.workspace, GuardConfig { program: program.into(), liveness: None });
        assert!(matches!(TestTask::default().dispatch(&unguarded, touch.clone()).await, Err(Fault::Unreachable(_))));
    }
    assert!(!fixture.workspace.join("ran").exists());
}

#[tokio::test]
async fn a_survey_names_the_obstacle_that_a_dispatch_would_meet() {
    let fixture = Fixture::new();
    let start = |fields| with_fields(fields, json!({"action": "start"}));
    let not_interactive = fixture.result(start(run("sleep", &["600"]))).await;
    let ended = fixture.result(with_fields(start(run("cat", &[])), json!({"interactive": true}))).await;
    assert_eq!(fixture.obstacle_code(send(&ended, "x")).await, None);
    fixture.result(job_action(&ended, "stop")).await;
    assert_eq!(fixture.obstacle_code(job_action(&ended, "stop")).await, None);
    let unknown = json!({"jobId": "00000000-0000-4000-8000-000000000000"});
    let touch = |overrides| with_fields(run("touch", &["a"]), overrides);
    let cases = [
        (touch(json!({"cwd": "absent"})), "ENOENT"),
        (touch(json!({"cwd": ".."})), "cwd_outside_workspace"),
        (touch(json!({"env": {"HOME": "x"}})), "environment_variable_not_allowed:HOME"),
        (run("touch", &[".melra/a"]), "terminal_path_reserved"),
        (run("mkdir", &["-p", "~/notes"]), "terminal_home_not_expanded"),
        (job_action(&unknown, "stop"), "terminal_job_not_found"),
        (send(&unknown, "x"), "terminal_job_not_found"),
        (send(&not_interactive, "x"), "terminal_job_not_interactive"),
        (send(&ended, "x"), "terminal_job_not_running"),
    ];
    for (fields, code) in cases {
        assert_eq!(fixture.obstacle_code(fields.clone()).await.as_deref(), Some(code));
        assert_eq!(fixture.refusal_code(fields).await, code);
    }
}

#[tokio::test]
async fn a_search_without_a_match_succeeds_with_its_real_exit_code() {
    let fixture = Fixture::new();
    fixture.set_up("git init -q .; echo text > a; git add a");
    // The pattern is also the name of a reserved file.
    for search in [run("grep", &["policy.json", "a"]), run("git", &["grep", "policy.json"])] {
        let output = fixture.dispatch(search).await.unwrap();
        assert_eq!(output.verdict, Verdict::Succeeded);
        assert_eq!(json!([output.result["exitCode"], output.result["success"]]), json!([1, true]));
    }
    let failed = fixture.dispatch(run("grep", &["text", "absent"])).await.unwrap();
    assert_eq!(failed.verdict, Verdict::Declined("terminal_exit_code:2".into()));
}

#[tokio::test]
async fn a_result_names_the_streams_that_were_not_utf8() {
    let result = Fixture::new().result(sh(r"printf 'caf\351\n'; printf 'caf\303\251\n' >&2")).await;
    let fields = ["stdout", "stderr", "invalidUtf8"].map(|name| &result[name]);
    assert_eq!(json!(fields), json!(["caf\u{fffd}\n", "café\n", ["stdout"]]));
}
