//! Tests of the checks that enforced mode adds, and of those that unsafe-local mode takes away.

use serde_json::json;

use super::fixture::*;

/// A script that creates a repository outside the workspace.
const CREATE_OUTSIDE_REPOSITORY: &str =
    "git init -q ../outside; (cd ../outside; echo private > file; git add .; git commit -qm private)";
/// A script that makes the current folder a repository.
const CREATE_OWN_REPOSITORY: &str = "git init -q .; echo own > file; git add file; git commit -qm own";

fn enforced_fixture() -> Fixture {
    Fixture::with_policy(json!({"mode": "enforced", "commandEnv": ["GIT_DIR", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME"]}))
}

#[tokio::test]
async fn an_argument_that_looks_inside_and_links_out_is_refused_only_in_enforced_mode() {
    let enforced = enforced_fixture();
    let developer = Fixture::new();
    for fixture in [&enforced, &developer] {
        fixture.set_up(
            "echo a | tee file ../outside/file; ln -s ../outside out; ln -s file in; mkdir -p a/b; ln -s .. a/b/up",
        );
    }
    let absolute = enforced.workspace.join("out/file");
    for arg in ["out/file", "out/absent", "out/..", "--file=out/file", "-fout/file", absolute.to_str().unwrap()] {
        assert_eq!(enforced.refusal_code(run("cat", &[arg])).await, "terminal_path_outside_workspace", "{arg}");
    }
    let climbing = with_fields(run("cat", &["../../outside/file"]), json!({"cwd": "a/b/up"}));
    assert_eq!(enforced.refusal_code(climbing).await, "terminal_path_outside_workspace");
    // The last is outside by its spelling, so an operator has seen where it leads.
    for (fixture, arg) in [(&developer, "out/file"), (&enforced, "in"), (&enforced, "../outside/file")] {
        assert_eq!(fixture.result(run("cat", &[arg])).await["stdout"], "a\n", "{arg}");
    }
}

#[tokio::test]
async fn a_repository_that_points_out_of_the_workspace_is_refused() {
    let own_repository_then = |script: &str| format!("{CREATE_OWN_REPOSITORY}; {script}");
    let setups = [
        "echo 'gitdir: ../outside/.git' > .git".into(),
        r"printf 'gitdir: ../outside/.git\r\n' > .git".into(),
        "ln -s ../outside/.git .git".into(),
        "echo 'ref: refs/heads/x' > HEAD; echo ../outside/.git > commondir".into(),
        own_repository_then("echo ../../outside/.git > .git/commondir"),
        own_repository_then("echo ../../../outside/.git/objects > .git/objects/info/alternates"),
        own_repository_then("rm -r .git/objects; ln -s ../../outside/.git/objects .git/objects"),
        own_repository_then("git config core.worktree ../../outside"),
    ];
    for setup in setups {
        let fixture = enforced_fixture();
        fixture.set_up(&format!("{CREATE_OUTSIDE_REPOSITORY}; mkdir sub; {setup}"));
        let diff = with_fields(run("git", &["diff"]), json!({"cwd": "sub"}));
        assert_eq!(fixture.refusal_code(diff).await, "terminal_git_repository_outside_workspace", "{setup}");
    }
}

#[tokio::test]
async fn submodules_and_work_trees_inside_the_workspace_are_ordinary() {
    let fixture = enforced_fixture();
    let add_submodule_and_work_tree =
        "git -c protocol.file.allow=always submodule add -q ../outside module; git worktree add -q tree";
    fixture.set_up(&format!("{CREATE_OUTSIDE_REPOSITORY}; {CREATE_OWN_REPOSITORY}; {add_submodule_and_work_tree}"));
    for (cwd, subject) in [(".", "own\n"), ("tree", "own\n"), ("module", "private\n")] {
        let log = with_fields(run("git", &["log", "--format=%s"]), json!({"cwd": cwd}));
        assert_eq!(fixture.result(log).await["stdout"], subject);
    }
}

#[tokio::test]
async fn a_git_read_looks_above_the_workspace_only_in_developer_mode() {
    for (fixture, finds_repository) in [(enforced_fixture(), false), (Fixture::new(), true)] {
        fixture.set_up(&format!("cd ..; {CREATE_OWN_REPOSITORY}"));
        assert_eq!(fixture.result(run("git", &["log"])).await["success"], finds_repository);
    }
}

#[tokio::test]
async fn a_request_cannot_steer_git_through_its_environment() {
    let fixture = enforced_fixture();
    fixture.set_up(CREATE_OWN_REPOSITORY);
    let log = |name: &str| with_fields(run("git", &["log"]), json!({"env": {name: "x"}}));
    for name in ["GIT_DIR", "GIT_CONFIG_GLOBAL"] {
        assert_eq!(fixture.refusal_code(log(name)).await, format!("terminal_git_environment_not_allowed:{name}"));
    }
    assert_eq!(fixture.result(log("GIT_AUTHOR_NAME")).await["success"], true);
}

#[tokio::test]
async fn unsafe_local_confines_neither_cwd_nor_path_nor_the_command() {
    let fixture = Fixture::with_policy(json!({"unhinged": true}));
    write_program(&fixture.outside.join("ls"), "#!/bin/sh\necho $PATH > written\n");
    let ls = with_fields(run("ls", &[]), json!({"cwd": "../outside", "env": {"PATH": ".:/bin"}}));
    let (outcome, receipt) = fixture.dispatch_with_receipt(ls).await;
    assert_eq!(outcome.unwrap().result["cwd"], fixture.outside.to_str().unwrap());
    assert_eq!(std::fs::read_to_string(fixture.outside.join("written")).unwrap(), ".:/bin\n");
    assert_eq!(receipt.sandbox.unwrap(), "none");
}
