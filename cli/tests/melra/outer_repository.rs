//! Tests of Git in the sandbox, when the workspace's git directory lies outside the workspace.

#![cfg(target_os = "linux")]

use std::fs;

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Shell commands that create the repository `main` with one commit.
const CREATE_MAIN_REPOSITORY: &str = "git init -q main; git -C main commit -q --allow-empty -m first";
/// A shell command that creates `tree` as a worktree of `main`.
const ADD_WORKTREE: &str = "git -C main worktree add -q ../tree";
/// Shell commands that create the repository `super`, with `main` as its submodule `module`.
const ADD_SUBMODULE: &str =
    "git init -q super; git -C super -c protocol.file.allow=always submodule add -q ../main module";

/// Creates the repository `main`, runs `script` beside it, and makes `folder` the workspace.
fn fixture_with_repositories(script: &str, folder: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fs::write(fixture.root.join(".gitconfig"), "[user]\nname = Ana\nemail = ana@a.test\n").unwrap();
    let mut shell = fixture.command_for("sh");
    let output = shell
        .current_dir(&fixture.root)
        .args(["-ec", &format!("{CREATE_MAIN_REPOSITORY}; {script}")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    fixture.workspace = fixture.root.join(folder);
    fixture.set_env("MELRA_WORKSPACE", fixture.workspace.clone());
    fixture
}

/// Runs `git` as a task, with the space-separated arguments in `line`.
fn run_git(agent: &McpClient, line: &str) -> Value {
    agent.run(&terminal_run("git", &line.split(' ').collect::<Vec<_>>()))
}

#[test]
fn git_changes_work_and_a_changed_configuration_is_reported() {
    for (script, folder, git_dir) in [
        (ADD_WORKTREE, "tree", "main/.git"),
        (ADD_SUBMODULE, "super/module", "super/.git/modules/module"),
        ("mkdir -p main/packages/app", "main/packages/app", "main/.git"),
        (&format!("{ADD_WORKTREE}; mkdir tree/app"), "tree/app", "main/.git"),
    ] {
        let fixture = fixture_with_repositories(script, folder);
        let agent = fixture.serve();
        // This closure runs git in the sandbox, and returns the protected files that its receipt reports as changed.
        let git_succeeds = |line| {
            let reply = run_git(&agent, line);
            assert_eq!(reply["task"]["status"], "verified_success", "{folder}: {}", reply["output"]);
            assert_starts_with(as_str(&reply["receipt"]["sandbox"]), "landlock");
            reply["receipt"]["protectedFilesChanged"].clone()
        };

        fixture.write_file("a", "one");
        for line in ["add a", "commit -m second", "checkout -b topic", "tag v1", "tag -d v1"] {
            assert_eq!(git_succeeds(line), Value::Null, "{line}");
        }

        fixture.write_file("a", "two");
        // This file keeps the folder from being removed while the other file is stashed.
        fixture.write_file("kept", "");
        git_succeeds("stash");
        assert_eq!(fixture.read_file("a").as_deref(), Some("one"));
        git_succeeds("stash pop");
        assert_eq!(git_succeeds("config core.fsmonitor x"), json!([fixture.root.join(git_dir).join("config")]));

        let hook = fixture.root.join(git_dir).join("hooks/pre-commit");
        agent.run(&terminal_run("node", &["-e", &format!("fs.writeFileSync({hook:?}, '')")]));
        assert!(!hook.exists(), "a program other than git wrote to {git_dir}");
    }
}

#[test]
fn no_pointer_in_the_workspace_opens_another_repository() {
    let forged = "mkdir -p workspace/worktrees/x; cd workspace; cp ../main/.git/HEAD worktrees/x
        echo $PWD/.git > worktrees/x/gitdir; echo ../../../main/.git > worktrees/x/commondir
        echo gitdir: worktrees/x > .git";
    for (script, folder) in [
        ("echo gitdir: ../main/.git > workspace/.git", "workspace"),
        ("ln -s ../main/.git workspace/.git", "workspace"),
        (&format!("{ADD_WORKTREE}; cp tree/.git workspace"), "workspace"),
        (&format!("{ADD_SUBMODULE}; echo gitdir: ../super/.git/modules/module > workspace/.git"), "workspace"),
        ("git init -q workspace; echo ../../main/.git > workspace/.git/commondir", "workspace"),
        (forged, "workspace"),
        (
            &format!(
                "git clone -q main other; {ADD_WORKTREE}; echo $PWD/other/.git > main/.git/worktrees/tree/commondir"
            ),
            "tree",
        ),
        // This case makes the user's home folder a repository.
        ("git init -q .", "workspace"),
    ] {
        let fixture = fixture_with_repositories(script, folder);
        fixture.write_file("a", "one");
        let reply = run_git(&fixture.serve(), "add a");
        assert_contains(&as_str(&reply["output"]["stderr"]).to_lowercase(), "permission");
    }
}

#[test]
fn removing_the_workspaces_repository_does_not_open_the_one_above() {
    let fixture = fixture_with_repositories("git init -q main/inner", "main/inner");
    let agent = fixture.serve();

    fixture.write_file("a", "one");
    assert_eq!(run_git(&agent, "add a")["task"]["status"], "verified_success");
    fs::remove_dir_all(fixture.workspace.join(".git")).unwrap();
    assert_contains(as_str(&run_git(&agent, "add a")["output"]["stderr"]), "Permission denied");
}
