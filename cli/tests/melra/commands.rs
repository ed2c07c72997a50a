//! Tests of the commands as a script sees them: their JSON keys and exit codes.

use std::{collections::HashMap, net::TcpListener};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{process::Process, requests::*, *};

#[test]
fn the_exit_code_of_run_tells_the_outcome() {
    let fixture = Fixture::new();
    for (request, code, status, expected) in [
        (system_info(), 0, "verified_success", "certificate output receipt task"),
        (file_read("missing"), 2, "failed", "certificate next receipt task"),
        (file_write("a", "a"), 3, "awaiting_approval", "next task"),
        (terminal_run("bash", &[]), 4, "policy_blocked", "certificate next task"),
    ] {
        let output = fixture.run_request(&request);
        let report = output.expect_json(code);
        assert_eq!((as_str(&report["task"]["status"]), sorted_keys(&report).as_str()), (status, expected));
        assert_eq!((output.stdout, output.stderr), (format!("{report:#}\n"), String::new()));
    }

    let output = fixture.run_request(&merge(system_info(), json!({"goal": 1, "extra": 1})));
    assert_starts_with(output.expect_error(), "invalid_arguments");
    assert!(output.expect_error().contains("\ngoal: ") && output.expect_error().contains("\nextra: "), "{output:?}");
    assert_contains(fixture.run_melra(&["run", "--request", "missing.json"]).expect_error(), "missing.json");
}

#[test]
fn approve_binds_what_was_shown_and_runs_nothing() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_APPROVER", "ana");
    let agent = fixture.serve();

    let task = agent.plan(&file_write("a", "a"));
    let id = &as_str(&task["id"])[..8];
    assert_eq!(fixture.run_melra(&["execute", id]).expect_json(3)["task"]["status"], "awaiting_approval");
    let shown = fixture.run_melra(&["approve", &id[..3]]).expect_json(3);
    assert_eq!(sorted_keys(&shown), "contract next preview renderDigest taskId undoable");
    assert_starts_with(
        fixture.run_melra(&["approve", id, "--yes", "--render", "00"]).expect_error(),
        "approval_render_mismatch",
    );

    let approved =
        fixture.run_melra(&["approve", id, "--yes", "--render", as_str(&shown["renderDigest"])]).expect_json(0);
    assert_eq!(sorted_keys(&approved["decision"]), "approvalId approver channel decidedAt renderDigest taskId");
    assert_eq!(fixture.read_file("a"), None);
    let done = agent.call("melra_execute", json!({"taskId": task["id"]}));
    assert_eq!(done["receipt"]["policyDecision"]["approval"]["approver"], "cli:ana");
    assert_eq!(fixture.read_file("a").unwrap(), "a");
    assert_starts_with(fixture.run_melra(&["execute", id]).expect_error(), "task_not_executable:verified_success");
    assert_starts_with(fixture.run_melra(&["approve", id, "--yes"]).expect_error(), "task_not_found:");
}

#[test]
fn a_denial_cancels_the_task_and_tells_the_agent_why() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let task = agent.plan(&file_write("a", "a"));
    let denied =
        fixture.run_melra(&["approve", as_str(&task["id"]), "--deny", "--reason", "too_broad", "--note", "only b"]);
    assert_eq!(sorted_keys(&denied.expect_json(0)), "task");

    let denial = agent.status(&task)["denial"].take();
    assert_eq!((as_str(&denial["reason"]), as_str(&denial["note"])), ("too_broad", "only b"));
    assert_eq!(
        agent.expect_refusal("melra_execute", execute_arguments(&task)),
        "task_not_executable:cancelled: the person denied it (too_broad) and wrote: only b"
    );
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn a_prefix_must_name_one_task() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let mut seen = HashMap::new();
    let (digit, id) = wait_for("two ids start alike", || {
        let id = as_str(&agent.plan(&system_info())["id"]).to_owned();
        let digit = id[..1].to_owned();
        let is_first_with_digit = seen.insert(digit.clone(), id.clone()).is_none();
        if is_first_with_digit { None } else { Some((digit, id)) }
    });

    assert_starts_with(fixture.run_melra(&["inspect", &digit]).expect_error(), &format!("task_id_ambiguous:{digit}"));
    assert_starts_with(fixture.run_melra(&["inspect", "zé"]).expect_error(), "task_not_found:zé");
    assert_starts_with(fixture.run_melra(&["execute", &id[..7]]).expect_error(), "task_id_too_short");
    fixture.run_melra(&["execute", &id[..8].to_uppercase()]).expect_json(0);
    assert_eq!(sorted_keys(&fixture.run_melra(&["export", &id[..7]]).expect_json(0)), "certificate receipts task");
}

#[test]
fn commands_that_look_create_nothing_and_show_no_phrase() {
    let fixture = Fixture::new();
    assert_eq!(fixture.run_melra(&["tasks"]).expect_json(0), json!({"tasks": []}));
    let empty = fixture.run_melra(&["status"]).expect_json(0);
    assert_eq!((&empty["database"]["exists"], &empty["lastActivity"]), (&json!(false), &Value::Null));
    assert_starts_with(fixture.run_melra(&["inspect", "3f2a"]).expect_error(), "task_not_found:3f2a");
    assert!(!fixture.home.exists());

    let waiting = fixture.run_request(&file_write("a", "a")).expect_json(3)["task"].take();
    let done = fixture.run_request(&system_info()).expect_json(0)["task"].take();
    for (arguments, task) in
        [(["tasks", "--limit", "1"], &done), (["tasks", "--status", "awaiting_approval"], &waiting)]
    {
        let listed = fixture.run_melra(&arguments).expect_json(0)["tasks"].take();
        assert_eq!((listed.as_array().unwrap().len(), &listed[0]["id"]), (1, &task["id"]));
        assert_eq!(listed[0].get("approval"), None);
    }
    assert!(!fixture.inspect(&waiting).to_string().contains("APPROVE "));
}

#[test]
fn status_counts_tasks_and_finds_a_listening_server() {
    let mut fixture = Fixture::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    fixture.run_request(&file_write("a", "a")).expect_json(3);
    let status = fixture.run_melra(&["status"]).expect_json(0);
    assert_eq!(
        sorted_keys(&status),
        "awaitingApproval awaitingJudgement dataDirectory database expiredApprovals expiredJudgements \
         expiredWorkflowSteps lastActivity mode policy policyDigest product server tasks unhinged version workflows \
         workspace"
    );
    assert_eq!((&status["tasks"], &status["awaitingApproval"]), (&json!({"awaiting_approval": 1}), &json!(1)));
    assert_eq!(status["server"]["http"]["state"], "not running");

    fixture.set_env("MELRA_HTTP_PORT", listener.local_addr().unwrap().port().to_string());
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["server"]["http"]["state"], "reachable");
}

#[test]
fn policy_test_decides_without_making_a_task() {
    let fixture = Fixture::new();
    let test =
        |request: Value| fixture.start_with_stdin(&["policy", "test"], request.to_string()).finish().expect_json(0);
    let verdict = test(file_write("./a", "a"));
    assert_eq!(sorted_keys(&verdict), "challenge classified decision requiredEvidence toStopAsking why");
    assert_eq!(verdict["classified"], json!({"capability": "file.write", "target": "a"}));
    assert_eq!(test(terminal_run("bash", &[]))["decision"]["outcome"], "deny");
    assert_eq!(fixture.run_melra(&["tasks"]).expect_json(0)["tasks"], json!([]));
}

#[test]
fn watch_prints_each_change_after_its_baseline() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let fixture = Fixture::new();
        let agent = fixture.serve();
        let task = agent.plan(&system_info());
        let mut watch = Process::start(&mut fixture.melra_command(&["watch"]));
        wait_until("watch is ready", || !watch.stderr().is_empty());

        agent.call("melra_task_cancel", json!({"taskId": task["id"]}));
        wait_until("watch reports", || watch.stdout().ends_with('\n'));
        watch.signal(signal);
        let change = watch.finish().expect_json(code);
        assert_eq!(sorted_keys(&change), "at effect id operation previous risk status summary target type");
        assert_eq!((as_str(&change["previous"]), as_str(&change["status"])), ("planned", "cancelled"));
    }
}

#[test]
fn help_has_examples_and_misuse_exits_with_1() {
    let fixture = Fixture::new();
    let melra = |line: &str| fixture.run_melra(&line.split_whitespace().collect::<Vec<_>>());
    for command in ",serve,run,execute,approve,resolve,inspect,tasks,status,watch,policy test,version".split(',') {
        let help = melra(&format!("{command} --help"));
        assert!(help.code == Some(0) && help.stdout.contains("Example"), "{help:?}");
    }

    for line in ["version", "--version", "-v", "version --json"] {
        assert_eq!(melra(line).stdout, concat!(env!("CARGO_PKG_VERSION"), "\n"));
    }

    for (line, expected) in [
        ("taks", "tasks"),
        ("tasks --limit 0", "--limit"),
        ("tasks --status done", "verified_success"),
        ("approve 3f2a --reason never", "--deny"),
        ("resolve 3f2a9c1e --outcome maybe", "not-applied"),
        ("run --request", "--request"),
        ("policy", "test"),
    ] {
        assert_contains(melra(line).expect_error(), expected);
    }
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let fixture = Fixture::new();
    for command in ["--help", "version", "tasks"] {
        let mut process = Process::start_redirected(&mut fixture.melra_command(&[command]), |command| {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            command.stdout(writer);
        });
        let output = process.finish();
        assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""), "{command}");
    }
}
