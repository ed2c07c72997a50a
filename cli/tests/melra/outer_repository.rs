//! Git in the sandbox, where the workspace's git directory lies outside it.

#![cfg(target_os = "linux")]

use std::fs;

use serde_json::{Value, json};

use crate::support::{requests::*, *};

const MAIN: &str = "git init -q main; git -C main commit -q --allow-empty -m first";
const WORKTREE: &str = "git -C main worktree add -q ../tree";
const SUBMODULE: &str = "git init -q super; git -C super -c protocol.file.allow=always submodule add -q ../main module";

/// Runs `script` beside a repository `main`, and then makes `folder` the workspace.
fn arranged(script: &str, folder: &str) -> Site {
    let mut site = Site::new();
    fs::write(site.root.join(".gitconfig"), "[user]\nname = Ana\nemail = ana@a.test\n").unwrap();
    let mut shell = site.program("sh");
    let ran = shell.current_dir(&site.root).args(["-ec", &format!("{MAIN}; {script}")]).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    site.workspace = site.root.join(folder);
    site.set("MELRA_WORKSPACE", site.workspace.clone());
    site
}

fn git(agent: &Client, line: &str) -> Value {
    agent.run(&command("git", &line.split(' ').collect::<Vec<_>>()))
}

#[test]
fn git_changes_work_and_a_changed_configuration_is_reported() {
    for (script, folder, git_dir) in [
        (WORKTREE, "tree", "main/.git"),
        (SUBMODULE, "super/module", "super/.git/modules/module"),
        ("mkdir -p main/packages/app", "main/packages/app", "main/.git"),
        (&format!("{WORKTREE}; mkdir tree/app"), "tree/app", "main/.git"),
    ] {
        let site = arranged(script, folder);
        let agent = site.serve();
        let succeeds = |line| {
            let reply = git(&agent, line);
            assert_eq!(reply["task"]["status"], "verified_success", "{folder}: {}", reply["output"]);
            assert_starts(text(&reply["receipt"]["sandbox"]), "landlock");
            reply["receipt"]["protectedFilesChanged"].clone()
        };
        site.write("a", "one");
        for line in ["add a", "commit -m second", "checkout -b topic", "tag v1", "tag -d v1"] {
            assert_eq!(succeeds(line), Value::Null, "{line}");
        }
        site.write("a", "two");
        // This file keeps the folder in being while the other is stashed.
        site.write("kept", "");
        succeeds("stash");
        assert_eq!(site.read("a").as_deref(), Some("one"));
        succeeds("stash pop");
        assert_eq!(succeeds("config core.fsmonitor x"), json!([site.root.join(git_dir).join("config")]));

        let hook = site.root.join(git_dir).join("hooks/pre-commit");
        agent.run(&command("node", &["-e", &format!("fs.writeFileSync({hook:?}, '')")]));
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
        (&format!("{WORKTREE}; cp tree/.git workspace"), "workspace"),
        (&format!("{SUBMODULE}; echo gitdir: ../super/.git/modules/module > workspace/.git"), "workspace"),
        ("git init -q workspace; echo ../../main/.git > workspace/.git/commondir", "workspace"),
        (forged, "workspace"),
        (
            &format!("git clone -q main other; {WORKTREE}; echo $PWD/other/.git > main/.git/worktrees/tree/commondir"),
            "tree",
        ),
        // The repository of the user's home folder.
        ("git init -q .", "workspace"),
    ] {
        let site = arranged(script, folder);
        site.write("a", "one");
        let reply = git(&site.serve(), "add a");
        assert_has(&text(&reply["output"]["stderr"]).to_lowercase(), "permission");
    }
}

#[test]
fn removing_the_workspaces_repository_does_not_open_the_one_above() {
    let site = arranged("git init -q main/inner", "main/inner");
    let agent = site.serve();
    site.write("a", "one");
    assert_eq!(git(&agent, "add a")["task"]["status"], "verified_success");
    fs::remove_dir_all(site.workspace.join(".git")).unwrap();
    assert_has(text(&git(&agent, "add a")["output"]["stderr"]), "Permission denied");
}
