//! A project's own tools: a change finds them and shows which file runs, and a read never uses them.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{requests::*, screen::Screen, *};

/// A site whose `PATH` begins with the project's `.venv/bin` and, as a relative entry, `node_modules/.bin`.
fn activated(policy: Value) -> Site {
    let mut site = Site::with_policy(policy);
    site.set("PATH", format!("{}/.venv/bin:node_modules/.bin:/usr/bin:/bin", site.workspace.display()));
    site
}

/// Makes a program that prints its own path from the workspace. Another process writes it, because a child forked by
/// a parallel test could hold our descriptor, and then it could not be started.
fn install(site: &Site, path: &str) {
    let script = r#"mkdir -p "$(dirname "$0")"; printf '#!/bin/sh\necho %s\n' "$0" > "$0"; chmod +x "$0""#;
    assert!(site.program("/bin/sh").args(["-ec", script, path]).status().unwrap().success());
}

#[track_caller]
fn printed(reply: &Value) -> &str {
    assert_eq!(reply["task"]["status"], "verified_success", "{reply}");
    text(&reply["output"]["stdout"]).trim_end()
}

fn in_folder(cwd: &str, request: Value) -> Value {
    with(request, json!({"operation": {"cwd": cwd}}))
}

#[test]
fn an_activated_environment_is_the_one_that_runs_and_is_shown() {
    let rule = json!({"id": "check", "capability": "terminal.run", "target": "command:python3", "argsPrefix": ["-c"]});
    let site = activated(json!({"allowedCommands": ["python3"], "autoApprove": [rule]}));
    assert!(site.program("python3").args(["-m", "venv", "--without-pip", ".venv"]).status().unwrap().success());
    install(&site, "node_modules/.bin/helper");
    let agent = site.serve();
    let script = "import os, sys; print(sys.prefix, os.environ['VIRTUAL_ENV'], flush=True); os.execvp('helper', ['h'])";
    let task = agent.plan(&command("python3", &["-c", script]));
    assert_eq!((text(&task["status"]), text(&task["contract"]["target"])), ("planned", "command:./.venv/bin/python3"));
    let venv = site.workspace.join(".venv");
    assert_eq!(printed(&agent.execute(&task)), format!("{0} {0}\nnode_modules/.bin/helper", venv.display()));

    let task = agent.plan(&command("python3", &["-V"]));
    let mut screen = Screen::open(&site, &["approve", text(&task["id"])]);
    let shown: String = screen.await_text("[y/N]").split_whitespace().collect();
    assert_has(&shown, &format!("Runs\"{}/bin/python3\",whichleadsto", venv.display()));
    screen.press("n\n");
    screen.finish(1);
}

#[test]
fn a_read_never_runs_a_projects_file() {
    let site = activated(json!({}));
    site.write("a", "text");
    install(&site, ".venv/bin/git");
    install(&site, "node_modules/.bin/cat");
    let agent = site.serve();
    assert_eq!(printed(&agent.run(&command("cat", &["a"]))), "text");
    assert_starts(printed(&agent.run(&command("git", &["--version"]))), "git version");
}

#[test]
fn a_tool_that_hides_a_system_program_is_approved_in_advance_only_by_its_path() {
    let rules = ["git", "lint"].map(|name| json!({"id": name, "capability": "terminal.run", "target": name}));
    let site = activated(json!({"allowedCommands": ["git", "lint"], "autoApprove": rules}));
    let agent = site.serve();
    let init = command("git", &["init"]);
    let planned_before = agent.plan(&init);
    assert_eq!(planned_before["status"], "planned");
    install(&site, ".venv/bin/git");
    install(&site, "node_modules/.bin/lint");
    assert_eq!(agent.execute(&planned_before)["task"]["status"], "awaiting_approval");
    assert_eq!(agent.plan(&init)["status"], "awaiting_approval");
    assert_eq!(agent.plan(&command("lint", &[]))["status"], "planned");

    let warning = |target| site.melra(&["allow", "terminal.run", "--target", target]).stderr;
    assert_has(&warning("git"), "allow command:./.venv/bin/git instead");
    assert!(!warning("lint").contains("Warning"));
    assert_eq!(agent.plan(&init)["status"], "awaiting_approval");

    site.melra(&["allow", "terminal.run", "--target", ".venv/bin/git"]).json(0);
    let task = agent.plan(&init);
    assert_eq!((text(&task["status"]), printed(&agent.execute(&task))), ("planned", ".venv/bin/git"));
}

#[test]
fn only_the_file_that_was_shown_runs() {
    let mut site = activated(json!({"allowedCommands": ["echo", "lint", "late"]}));
    install(&site, "one");
    install(&site, "two");
    install(&site, ".venv/bin/other");
    let link = site.workspace.join(".venv/bin/lint");
    symlink("../../one", &link).unwrap();
    let agent = site.serve();
    let tasks = ["echo", "lint", "late"].map(|name| agent.plan(&command(name, &[])));
    let executed_elsewhere = agent.plan(&command("echo", &["system"]));
    install(&site, ".venv/bin/echo");
    install(&site, ".venv/bin/late");
    fs::remove_file(&link).unwrap();
    symlink("../../two", &link).unwrap();
    for task in &tasks {
        assert_starts(text(&agent.execute(task)["task"]["error"]), "terminal_command_changed");
    }

    install(&site, "../bin/echo");
    site.set("PATH", site.root.join("bin"));
    assert_eq!(printed(&site.serve().execute(&executed_elsewhere)), "system");
}

#[test]
fn a_listed_file_runs_by_any_spelling_of_its_path_and_no_other_file_does() {
    let site = activated(json!({"allowedCommands": [".venv/bin/tool", "~/bin/own"]}));
    for path in [".venv/bin/tool", "sub/deep/other", "sub/.venv/bin/tool", "../bin/own"] {
        install(&site, path);
    }
    symlink("sub/deep", site.workspace.join("deep")).unwrap();
    symlink(&site.workspace, site.root.join("alias")).unwrap();
    let agent = site.serve();
    let absolute = |path: &str| site.root.join(path).display().to_string();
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
        assert_eq!(printed(&agent.run(&in_folder(cwd, command(spelling, &[])))), ".venv/bin/tool");
    }
    for spelling in ["~/bin/own", "../bin/own", &absolute("bin/own")] {
        assert_eq!(printed(&agent.run(&command(spelling, &[]))), "../bin/own");
    }
    // The first is the listed file by its spelling, and another by way of the link.
    for (cwd, spelling) in [(".", "deep/../.venv/bin/tool"), ("sub", "./.venv/bin/tool"), (".", "deep/other")] {
        let task = agent.plan(&in_folder(cwd, command(spelling, &[])));
        assert_eq!(task["policyDecision"]["reason"], "command_not_allowlisted", "{spelling}");
    }
}

#[test]
fn a_tilde_as_cwd_is_the_home_and_not_a_folder_of_that_name() {
    let site = Site::new();
    fs::create_dir(site.workspace.join("~")).unwrap();
    let reply = site.serve().run(&in_folder("~", command("pwd", &[])));
    assert_starts(text(&reply["task"]["error"]), "cwd_outside_workspace");
}

#[test]
fn a_step_may_run_what_an_earlier_one_made_but_asks_if_that_hides_a_system_program() {
    let site = activated(json!({"allowedCommands": ["cp", "./later", "git"]}));
    install(&site, ".venv/bin/tool");
    fn step(id: &str, after: &[&str], request: Value) -> Value {
        json!({"id": id, "type": "operation", "dependsOn": after, "request": request})
    }
    let nodes = [
        step("make", &[], command("cp", &[".venv/bin/tool", "later"])),
        step("use", &["make"], command("./later", &[])),
        step("plant", &["use"], command("cp", &["later", ".venv/bin/git"])),
        step("git", &["plant"], command("git", &["init"])),
    ];
    site.write("flow.json", json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes}).to_string());
    let id = site.melra(&["workflow", "plan", "--definition", "flow.json"]).json(0)["id"].take();
    site.melra(&["workflow", "approve", text(&id), "--yes"]).json(0);
    let nodes = site.melra(&["workflow", "run", text(&id)]).json(3)["run"]["nodes"].take();
    assert_eq!(["use", "git"].map(|node| text(&nodes[node]["status"])), ["verified_complete", "awaiting_approval"]);
}
