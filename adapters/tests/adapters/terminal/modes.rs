//! What enforced mode adds, and what unsafe-local mode takes away.

use serde_json::json;

use super::site::*;

const OTHER_REPOSITORY: &str =
    "git init -q ../outside; (cd ../outside; echo private > file; git add .; git commit -qm private)";
const OWN_REPOSITORY: &str = "git init -q .; echo own > file; git add file; git commit -qm own";

fn enforced() -> Site {
    Site::with_policy(json!({"mode": "enforced", "commandEnv": ["GIT_DIR", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME"]}))
}

#[tokio::test]
async fn an_argument_that_looks_inside_and_links_out_is_refused_only_in_enforced_mode() {
    let strict = enforced();
    let easy = Site::new();
    for site in [&strict, &easy] {
        site.arrange(
            "echo a | tee file ../outside/file; ln -s ../outside out; ln -s file in; mkdir -p a/b; ln -s .. a/b/up",
        );
    }
    let absolute = strict.workspace.join("out/file");
    for arg in ["out/file", "out/absent", "out/..", "--file=out/file", "-fout/file", absolute.to_str().unwrap()] {
        assert_eq!(strict.refusal(run("cat", &[arg])).await, "terminal_path_outside_workspace", "{arg}");
    }
    let climbing = with(run("cat", &["../../outside/file"]), json!({"cwd": "a/b/up"}));
    assert_eq!(strict.refusal(climbing).await, "terminal_path_outside_workspace");
    // The last is outside by its spelling, so an operator has seen where it leads.
    for (site, arg) in [(&easy, "out/file"), (&strict, "in"), (&strict, "../outside/file")] {
        assert_eq!(site.result(run("cat", &[arg])).await["stdout"], "a\n", "{arg}");
    }
}

#[tokio::test]
async fn a_repository_that_points_out_of_the_workspace_is_refused() {
    let own = |then: &str| format!("{OWN_REPOSITORY}; {then}");
    let setups = [
        "echo 'gitdir: ../outside/.git' > .git".into(),
        r"printf 'gitdir: ../outside/.git\r\n' > .git".into(),
        "ln -s ../outside/.git .git".into(),
        "echo 'ref: refs/heads/x' > HEAD; echo ../outside/.git > commondir".into(),
        own("echo ../../outside/.git > .git/commondir"),
        own("echo ../../../outside/.git/objects > .git/objects/info/alternates"),
        own("rm -r .git/objects; ln -s ../../outside/.git/objects .git/objects"),
        own("git config core.worktree ../../outside"),
    ];
    for setup in setups {
        let site = enforced();
        site.arrange(&format!("{OTHER_REPOSITORY}; mkdir sub; {setup}"));
        let diff = with(run("git", &["diff"]), json!({"cwd": "sub"}));
        assert_eq!(site.refusal(diff).await, "terminal_git_repository_outside_workspace", "{setup}");
    }
}

#[tokio::test]
async fn submodules_and_work_trees_inside_the_workspace_are_ordinary() {
    let site = enforced();
    let more = "git -c protocol.file.allow=always submodule add -q ../outside module; git worktree add -q tree";
    site.arrange(&format!("{OTHER_REPOSITORY}; {OWN_REPOSITORY}; {more}"));
    for (cwd, subject) in [(".", "own\n"), ("tree", "own\n"), ("module", "private\n")] {
        let log = with(run("git", &["log", "--format=%s"]), json!({"cwd": cwd}));
        assert_eq!(site.result(log).await["stdout"], subject);
    }
}

#[tokio::test]
async fn a_git_read_looks_above_the_workspace_only_in_developer_mode() {
    for (site, finds_it) in [(enforced(), false), (Site::new(), true)] {
        site.arrange(&format!("cd ..; {OWN_REPOSITORY}"));
        assert_eq!(site.result(run("git", &["log"])).await["success"], finds_it);
    }
}

#[tokio::test]
async fn a_request_cannot_steer_git_through_its_environment() {
    let site = enforced();
    site.arrange(OWN_REPOSITORY);
    let log = |name: &str| with(run("git", &["log"]), json!({"env": {name: "x"}}));
    for name in ["GIT_DIR", "GIT_CONFIG_GLOBAL"] {
        assert_eq!(site.refusal(log(name)).await, format!("terminal_git_environment_not_allowed:{name}"));
    }
    assert_eq!(site.result(log("GIT_AUTHOR_NAME")).await["success"], true);
}

#[tokio::test]
async fn unsafe_local_confines_neither_cwd_nor_path_nor_the_command() {
    let site = Site::with_policy(json!({"unhinged": true}));
    write_program(&site.outside.join("ls"), "#!/bin/sh\necho $PATH > written\n");
    let ls = with(run("ls", &[]), json!({"cwd": "../outside", "env": {"PATH": ".:/bin"}}));
    let (outcome, receipt) = site.receipted(ls).await;
    assert_eq!(outcome.unwrap().result["cwd"], site.outside.to_str().unwrap());
    assert_eq!(std::fs::read_to_string(site.outside.join("written")).unwrap(), ".:/bin\n");
    assert_eq!(receipt.sandbox.unwrap(), "none");
}
