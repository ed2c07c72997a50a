//! The commands as a script sees them: JSON keys and exit codes.

use std::{collections::HashMap, net::TcpListener};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{process::Process, requests::*, *};

#[test]
fn the_exit_code_of_run_tells_the_outcome() {
    let site = Site::new();
    for (request, code, status, expected) in [
        (info(), 0, "verified_success", "certificate output receipt task"),
        (read("missing"), 2, "failed", "certificate next receipt task"),
        (write("a", "a"), 3, "awaiting_approval", "next task"),
        (command("bash", &[]), 4, "policy_blocked", "certificate next task"),
    ] {
        let ran = site.run(&request);
        let report = ran.json(code);
        assert_eq!((text(&report["task"]["status"]), keys(&report).as_str()), (status, expected));
        assert_eq!((ran.stdout, ran.stderr), (format!("{report:#}\n"), String::new()));
    }
    let ran = site.run(&with(info(), json!({"goal": 1, "extra": 1})));
    assert_starts(ran.error(), "invalid_arguments");
    assert!(ran.error().contains("\ngoal: ") && ran.error().contains("\nextra: "), "{ran:?}");
    assert_has(site.melra(&["run", "--request", "missing.json"]).error(), "missing.json");
}

#[test]
fn approve_binds_what_was_shown_and_runs_nothing() {
    let mut site = Site::new();
    site.set("MELRA_APPROVER", "ana");
    let agent = site.serve();
    let task = agent.plan(&write("a", "a"));
    let id = &text(&task["id"])[..8];
    assert_eq!(site.melra(&["execute", id]).json(3)["task"]["status"], "awaiting_approval");
    let shown = site.melra(&["approve", &id[..3]]).json(3);
    assert_eq!(keys(&shown), "contract next preview renderDigest taskId undoable");
    assert_starts(site.melra(&["approve", id, "--yes", "--render", "00"]).error(), "approval_render_mismatch");

    let approved = site.melra(&["approve", id, "--yes", "--render", text(&shown["renderDigest"])]).json(0);
    assert_eq!(keys(&approved["decision"]), "approvalId approver channel decidedAt renderDigest taskId");
    assert_eq!(site.read("a"), None);
    let done = agent.call("melra_execute", json!({"taskId": task["id"]}));
    assert_eq!(done["receipt"]["policyDecision"]["approval"]["approver"], "cli:ana");
    assert_eq!(site.read("a").unwrap(), "a");
    assert_starts(site.melra(&["execute", id]).error(), "task_not_executable:verified_success");
    assert_starts(site.melra(&["approve", id, "--yes"]).error(), "task_not_found:");
}

#[test]
fn a_denial_cancels_the_task_and_tells_the_agent_why() {
    let site = Site::new();
    let agent = site.serve();
    let task = agent.plan(&write("a", "a"));
    let denied = site.melra(&["approve", text(&task["id"]), "--deny", "--reason", "too_broad", "--note", "only b"]);
    assert_eq!(keys(&denied.json(0)), "task");
    let denial = agent.status(&task)["denial"].take();
    assert_eq!((text(&denial["reason"]), text(&denial["note"])), ("too_broad", "only b"));
    assert_eq!(
        agent.refusal("melra_execute", approved(&task)),
        "task_not_executable:cancelled: the person denied it (too_broad) and wrote: only b"
    );
    assert_eq!(site.read("a"), None);
}

#[test]
fn a_prefix_must_name_one_task() {
    let site = Site::new();
    let agent = site.serve();
    let mut seen = HashMap::new();
    let (digit, id) = wait_for("two ids start alike", || {
        let id = text(&agent.plan(&info())["id"]).to_owned();
        seen.insert(id[..1].to_owned(), id.clone()).map(|_| (id[..1].to_owned(), id))
    });
    assert_starts(site.melra(&["inspect", &digit]).error(), &format!("task_id_ambiguous:{digit}"));
    assert_starts(site.melra(&["inspect", "zé"]).error(), "task_not_found:zé");
    assert_starts(site.melra(&["execute", &id[..7]]).error(), "task_id_too_short");
    site.melra(&["execute", &id[..8].to_uppercase()]).json(0);
    assert_eq!(keys(&site.melra(&["export", &id[..7]]).json(0)), "certificate receipts task");
}

#[test]
fn commands_that_look_create_nothing_and_show_no_phrase() {
    let site = Site::new();
    assert_eq!(site.melra(&["tasks"]).json(0), json!({"tasks": []}));
    let empty = site.melra(&["status"]).json(0);
    assert_eq!((&empty["database"]["exists"], &empty["lastActivity"]), (&json!(false), &Value::Null));
    assert_starts(site.melra(&["inspect", "3f2a"]).error(), "task_not_found:3f2a");
    assert!(!site.home.exists());

    let waiting = site.run(&write("a", "a")).json(3)["task"].take();
    let done = site.run(&info()).json(0)["task"].take();
    for (arguments, task) in
        [(["tasks", "--limit", "1"], &done), (["tasks", "--status", "awaiting_approval"], &waiting)]
    {
        let listed = site.melra(&arguments).json(0)["tasks"].take();
        assert_eq!((listed.as_array().unwrap().len(), &listed[0]["id"]), (1, &task["id"]));
        assert_eq!(listed[0].get("approval"), None);
    }
    assert!(!site.inspect(&waiting).to_string().contains("APPROVE "));
}

#[test]
fn status_counts_tasks_and_finds_a_listening_server() {
    let mut site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.run(&write("a", "a")).json(3);
    let status = site.melra(&["status"]).json(0);
    assert_eq!(
        keys(&status),
        "awaitingApproval awaitingJudgement dataDirectory database expiredApprovals expiredJudgements \
         expiredWorkflowSteps lastActivity mode policy policyDigest product server tasks unhinged version workflows \
         workspace"
    );
    assert_eq!((&status["tasks"], &status["awaitingApproval"]), (&json!({"awaiting_approval": 1}), &json!(1)));
    assert_eq!(status["server"]["http"]["state"], "not running");
    site.set("MELRA_HTTP_PORT", listener.local_addr().unwrap().port().to_string());
    assert_eq!(site.melra(&["status"]).json(0)["server"]["http"]["state"], "reachable");
}

#[test]
fn policy_test_decides_without_making_a_task() {
    let site = Site::new();
    let test = |request: Value| site.start_with(&["policy", "test"], request.to_string()).finish().json(0);
    let held = test(write("./a", "a"));
    assert_eq!(keys(&held), "challenge classified decision requiredEvidence");
    assert_eq!(held["classified"], json!({"capability": "file.write", "target": "a"}));
    assert_eq!(test(command("bash", &[]))["decision"]["outcome"], "deny");
    assert_eq!(site.melra(&["tasks"]).json(0)["tasks"], json!([]));
}

#[test]
fn watch_prints_each_change_after_its_baseline() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let site = Site::new();
        let agent = site.serve();
        let task = agent.plan(&info());
        let mut watch = Process::start(&mut site.command(&["watch"]));
        eventually("watch is ready", || !watch.stderr().is_empty());
        agent.call("melra_task_cancel", json!({"taskId": task["id"]}));
        eventually("watch reports", || watch.stdout().ends_with('\n'));
        watch.signal(signal);
        let change = watch.finish().json(code);
        assert_eq!(keys(&change), "at effect id operation previous risk status target type");
        assert_eq!((text(&change["previous"]), text(&change["status"])), ("planned", "cancelled"));
    }
}

#[test]
fn help_has_examples_and_misuse_exits_with_1() {
    let site = Site::new();
    let melra = |line: &str| site.melra(&line.split_whitespace().collect::<Vec<_>>());
    for command in ",serve,run,execute,approve,resolve,inspect,tasks,status,watch,policy test,version".split(',') {
        let help = melra(&format!("{command} --help"));
        assert!(help.code == Some(0) && help.stdout.contains("Example"), "{help:?}");
    }
    for line in ["version", "--version", "-v", "version --json"] {
        assert_eq!(melra(line).stdout, concat!(env!("CARGO_PKG_VERSION"), "\n"));
    }
    for (line, named) in [
        ("taks", "tasks"),
        ("tasks --limit 0", "--limit"),
        ("tasks --status done", "verified_success"),
        ("approve 3f2a --reason never", "--deny"),
        ("resolve 3f2a9c1e --outcome maybe", "not-applied"),
        ("run --request", "--request"),
        ("policy", "test"),
    ] {
        assert_has(melra(line).error(), named);
    }
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let site = Site::new();
    for command in ["--help", "version", "tasks"] {
        let ran = Process::start_then(&mut site.command(&[command]), |command| {
            command.stdout(std::io::pipe().unwrap().1);
        })
        .finish();
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{command}");
    }
}
