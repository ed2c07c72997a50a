//! Tests that a command's changes to the files that decide what runs later are put on its receipt.

use melra_core::adapter::Adapter;
use serde_json::json;

use super::fixture::*;

/// A script that creates a repository with a hook, the settings of an agent app, a policy and a linked `.mcp.json`.
const CREATE_PROJECT: &str = "git init -q --template= .; mkdir -p .git/hooks .claude sub; echo a > .git/hooks/pre-push
    echo {} | tee .claude/settings.json policy.json linked; ln -s linked .mcp.json";

#[tokio::test]
async fn every_kind_of_change_is_listed_and_ordinary_work_is_not() {
    // Each case has a script, and the paths that its receipt must list.
    let cases: [(&str, &[&str]); 14] = [
        ("echo b > file; git add file; git -c user.name=a -c user.email=a@b commit -m first", &[]),
        ("echo {} > .claude/settings.json; touch .git/config .melra/record", &[]),
        ("git config core.fsmonitor x", &[".git/config"]),
        ("echo b > .git/hooks/pre-commit; exit 1", &[".git/hooks/pre-commit"]),
        ("chmod +x .git/hooks/pre-push", &[".git/hooks/pre-push"]),
        (
            "cp -p .git/hooks/pre-push old; echo b > .git/hooks/pre-push; touch -r old .git/hooks/pre-push",
            &[".git/hooks/pre-push"],
        ),
        ("rm -r .claude; echo [] > policy.json", &[".claude/settings.json", "policy.json"]),
        ("echo {} > .melra/policy.json", &[".melra/policy.json"]),
        ("echo [] > linked", &[".mcp.json"]),
        ("mkdir -p .codex/rules; mkfifo .codex/rules/a", &[".codex/rules/a"]),
        ("echo ../sub > .git/commondir", &[".git/commondir"]),
        ("mv .git sub; echo 'gitdir: sub/.git' > .git", &[".git", ".git/config", ".git/hooks/pre-push"]),
        ("cd .git/hooks; seq 30 | xargs touch", &[".git/hooks"]),
        ("ln -s . .git/hooks/a; ln -s . .git/hooks/b", &[".git/hooks"]),
    ];
    for (script, changed) in cases {
        let fixture = Fixture::new();
        fixture.set_up(CREATE_PROJECT);
        let (outcome, receipt) = fixture.dispatch_with_receipt(sh(script)).await;
        assert_eq!(receipt.protected_files_changed, changed, "{script}");
        assert_eq!(outcome.unwrap().result["success"], !script.ends_with("exit 1"), "{script}");
    }
}

#[tokio::test]
async fn a_change_is_listed_in_the_folder_of_the_command_and_when_it_is_cut_short() {
    let fixture = Fixture::new();
    let task = TestTask::default();
    fixture.set_up(CREATE_PROJECT);
    let script = with_fields(sh("echo {} > .mcp.json; kill -KILL $$"), json!({"cwd": "sub"}));
    assert_eq!(fixture.dispatch_with_receipt(script).await.1.protected_files_changed, ["sub/.mcp.json"]);

    let handle = task.handle();
    let recorded = handle.recorded();
    let script = node(&format!("require('fs').writeFileSync('linked', ''); {PROCESS_TREE_SCRIPT}"));
    tokio::select! {
        outcome = fixture.adapter.dispatch(permit(script), handle) => panic!("{outcome:?}"),
        _ = fixture.wait_for_pids() => {}
    }
    task.wait_until_handles_are_dropped().await;
    assert_eq!(recorded.get().unwrap().protected_files_changed, [".mcp.json"]);
}

#[tokio::test]
async fn a_jobs_changes_are_listed_by_the_action_that_sees_it_ended() {
    let fixture = Fixture::new();
    let job = with_fields(sh("echo {} > .mcp.json; echo done; cat"), json!({"action": "start", "interactive": true}));
    let (started, at_start) = fixture.dispatch_with_receipt(job).await;
    let job = started.unwrap().result;
    eventually("it has written", async || fixture.result(job_action(&job, "output")).await["stdout"] == "done\n").await;
    assert!(at_start.sandbox.is_some() && at_start.protected_files_changed.is_empty());
    assert_eq!(fixture.dispatch_with_receipt(job_action(&job, "status")).await.1, at_start);
    for action in ["stop", "status"] {
        assert_eq!(
            fixture.dispatch_with_receipt(job_action(&job, action)).await.1.protected_files_changed,
            [".mcp.json"]
        );
    }
}
