//! Tests of a project's own tools. A change finds such a tool and shows which file will run, and a read never uses one.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{pty::PtySession, requests::*, *};

/// Creates a fixture whose `PATH` begins with the project's `.venv/bin` and, as a relative entry, `node_modules/.bin`.
fn fixture_with_project_path(policy: Value) -> Fixture {
    let mut fixture = Fixture::with_policy(policy);
    fixture.set_env("PATH", format!("{}/.venv/bin:node_modules/.bin:/usr/bin:/bin", fixture.workspace.display()));
    fixture
}

/// Creates a program that prints its own path from the workspace.
///
/// A shell writes the file. If this process did, a child forked by a parallel test could inherit the open descriptor,
/// and the program could then not be started.
fn install_tool(fixture: &Fixture, path: &str) {
    let script = r#"mkdir -p "$(dirname "$0")"; printf '#!/bin/sh\necho %s\n' "$0" > "$0"; chmod +x "$0""#;
    assert!(fixture.command_for("/bin/sh").args(["-ec", script, path]).status().unwrap().success());
}

/// Asserts that a command's task succeeded, and returns its stdout without trailing whitespace.
#[track_caller]
fn stdout_of(reply: &Value) -> &str {
    assert_eq!(reply["task"]["status"], "verified_success", "{reply}");
    as_str(&reply["output"]["stdout"]).trim_end()
}

/// Sets the folder in which a command runs.
fn with_cwd(cwd: &str, request: Value) -> Value {
    merge(request, json!({"operation": {"cwd": cwd}}))
}

#[test]
fn an_activated_environment_is_the_one_that_runs_and_is_shown() {
    let rule = json!({"id": "check", "capability": "terminal.run", "target": "command:python3", "argsPrefix": ["-c"]});
    let fixture = fixture_with_project_path(json!({"allowedCommands": ["python3"], "autoApprove": [rule]}));
    assert!(fixture.command_for("python3").args(["-m", "venv", "--without-pip", ".venv"]).status().unwrap().success());
    install_tool(&fixture, "node_modules/.bin/helper");
    let agent = fixture.serve();
    let script = "import os, sys; print(sys.prefix, os.environ['VIRTUAL_ENV'], flush=True); os.execvp('helper', ['h'])";
    let task = agent.plan(&terminal_run("python3", &["-c", script]));
    assert_eq!(
        (as_str(&task["status"]), as_str(&task["contract"]["target"])),
        ("planned", "command:./.venv/bin/python3")
    );
    let venv = fixture.workspace.join(".venv");
    assert_eq!(stdout_of(&agent.execute(&task)), format!("{0} {0}\nnode_modules/.bin/helper", venv.display()));

    let task = agent.plan(&terminal_run("python3", &["-V"]));
    let mut terminal = PtySession::open(&fixture, &["approve", as_str(&task["id"])]);
    let shown: String = terminal.await_text("[y/N]").split_whitespace().collect();
    assert_contains(&shown, &format!("Runs\"{}/bin/python3\",whichleadsto", venv.display()));
    terminal.type_keys("n\n");
    terminal.finish(1);
}

#[test]
fn a_read_never_runs_a_projects_file() {
    let fixture = fixture_with_project_path(json!({}));
    fixture.write_file("a", "text");
    install_tool(&fixture, ".venv/bin/git");
    install_tool(&fixture, "node_modules/.bin/cat");
    let agent = fixture.serve();
    assert_eq!(stdout_of(&agent.run(&terminal_run("cat", &["a"]))), "text");
    assert_starts_with(stdout_of(&agent.run(&terminal_run("git", &["--version"]))), "git version");
}

#[test]
fn a_tool_that_hides_a_system_program_is_approved_in_advance_only_by_its_path() {
    let rules = ["git", "lint"].map(|name| json!({"id": name, "capability": "terminal.run", "target": name}));
    let fixture = fixture_with_project_path(json!({"allowedCommands": ["git", "lint"], "autoApprove": rules}));
    let agent = fixture.serve();
    let init = terminal_run("git", &["init"]);
    let planned_before = agent.plan(&init);
    assert_eq!(planned_before["status"], "planned");

    install_tool(&fixture, ".venv/bin/git");
    install_tool(&fixture, "node_modules/.bin/lint");
    assert_eq!(agent.execute(&planned_before)["task"]["status"], "awaiting_approval");
    assert_eq!(agent.plan(&init)["status"], "awaiting_approval");
    assert_eq!(agent.plan(&terminal_run("lint", &[]))["status"], "planned");

    let warning = |target| fixture.run_melra(&["allow", "terminal.run", "--target", target]).stderr;
    assert_contains(&warning("git"), "allow command:./.venv/bin/git instead");
    assert!(!warning("lint").contains("Warning"));
    assert_eq!(agent.plan(&init)["status"], "awaiting_approval");

    fixture.run_melra(&["allow", "terminal.run", "--target", ".venv/bin/git"]).expect_json(0);
    let task = agent.plan(&init);
    assert_eq!((as_str(&task["status"]), stdout_of(&agent.execute(&task))), ("planned", ".venv/bin/git"));
}

#[test]
fn only_the_file_that_was_shown_runs() {
    let mut fixture = fixture_with_project_path(json!({"allowedCommands": ["echo", "lint", "late"]}));
    install_tool(&fixture, "one");
    install_tool(&fixture, "two");
    install_tool(&fixture, ".venv/bin/other");
    let link = fixture.workspace.join(".venv/bin/lint");
    symlink("../../one", &link).unwrap();
    let agent = fixture.serve();
    let tasks = ["echo", "lint", "late"].map(|name| agent.plan(&terminal_run(name, &[])));
    let executed_elsewhere = agent.plan(&terminal_run("echo", &["system"]));

    install_tool(&fixture, ".venv/bin/echo");
    install_tool(&fixture, ".venv/bin/late");
    fs::remove_file(&link).unwrap();
    symlink("../../two", &link).unwrap();
    for task in &tasks {
        assert_starts_with(as_str(&agent.execute(task)["task"]["error"]), "terminal_command_changed");
    }

    install_tool(&fixture, "../bin/echo");
    fixture.set_env("PATH", fixture.root.join("bin"));
    assert_eq!(stdout_of(&fixture.serve().execute(&executed_elsewhere)), "system");
}

#[test]
fn a_listed_file_runs_by_any_spelling_of_its_path_and_no_other_file_does() {
    let fixture = fixture_with_project_path(json!({"allowedCommands": [".venv/bin/tool", "~/bin/own"]}));
    for path in [".venv/bin/tool", "sub/deep/other", "sub/.venv/bin/tool", "../bin/own"] {
        install_tool(&fixture, path);
    }
    symlink("sub/deep", fixture.workspace.join("deep")).unwrap();
    symlink(&fixture.workspace, fixture.root.join("alias")).unwrap();
    let agent = fixture.serve();
    let absolute = |path: &str| fixture.root.join(path).display().to_string();
    for (cwd, spelling) in [
        (".", "./.venv/bin/tool"),
        (".", "sub/../.venv//bin/tool"),
        (".", &absolute("workspace/.venv/bin/tool")),
        (".", &absolute("alias/.venv/bin/tool")),
        ("sub", "../.venv/bin/tool"),
        (".venv/bin", "./tool"),
        ("~/workspace/.venv", "bin/tool"),
        ("sub", "~/workspace/.venv/bin/tool"),
        (".", "tool"),
    ] {
        assert_eq!(stdout_of(&agent.run(&with_cwd(cwd, terminal_run(spelling, &[])))), ".venv/bin/tool");
    }
    for spelling in ["~/bin/own", "../bin/own", &absolute("bin/own")] {
        assert_eq!(stdout_of(&agent.run(&terminal_run(spelling, &[]))), "../bin/own");
    }
    // The first case is spelt like the listed file, but the link leads it to another file.
    for (cwd, spelling) in [(".", "deep/../.venv/bin/tool"), ("sub", "./.venv/bin/tool"), (".", "deep/other")] {
        let task = agent.plan(&with_cwd(cwd, terminal_run(spelling, &[])));
        assert_eq!(task["policyDecision"]["reason"], "command_not_allowlisted", "{spelling}");
    }
}

#[test]
fn a_tilde_as_cwd_is_the_home_and_not_a_folder_of_that_name() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.workspace.join("~")).unwrap();
    let reply = fixture.serve().run(&with_cwd("~", terminal_run("pwd", &[])));
    assert_starts_with(as_str(&reply["task"]["error"]), "cwd_outside_workspace");
}

#[test]
fn a_step_may_run_what_an_earlier_one_made_but_asks_if_that_hides_a_system_program() {
    let fixture = fixture_with_project_path(json!({"allowedCommands": ["cp", "./later", "git"]}));
    install_tool(&fixture, ".venv/bin/tool");
    let nodes = [
        operation_node("make", &[], terminal_run("cp", &[".venv/bin/tool", "later"])),
        operation_node("use", &["make"], terminal_run("./later", &[])),
        operation_node("plant", &["use"], terminal_run("cp", &["later", ".venv/bin/git"])),
        operation_node("git", &["plant"], terminal_run("git", &["init"])),
    ];
    fixture.write_file("flow.json", workflow_definition(nodes).to_string());

    let id = fixture.run_melra(&["workflow", "plan", "--definition", "flow.json"]).expect_json(0)["id"].take();
    fixture.run_melra(&["workflow", "approve", as_str(&id), "--yes"]).expect_json(0);
    let nodes = fixture.run_melra(&["workflow", "run", as_str(&id)]).expect_json(3)["run"]["nodes"].take();
    assert_eq!(["use", "git"].map(|node| as_str(&nodes[node]["status"])), ["verified_complete", "awaiting_approval"]);
}
