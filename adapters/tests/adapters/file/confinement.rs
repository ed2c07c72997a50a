//! The paths that no operation may reach, however they are spelt or linked.

use std::{fs, sync::Arc};

use melra_core::adapter::{Adapter, SurveyPurpose};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;

use super::fixture::{TestWorkspace, assert_refused, parse_op};
use crate::support::{is_rerun, refusal, rerun_with};

/// Asserts that both the survey and the dispatch refuse each operation with `code`.
async fn assert_forbidden(workspace: &TestWorkspace, code: &str, lines: &[&str]) {
    for line in lines {
        assert_refused(workspace, &[(line, code)]).await;
        assert_eq!(refusal(workspace.adapter.survey(&parse_op(line), SurveyPurpose::Claim).await), code, "{line}");
    }
}

#[tokio::test]
async fn any_spelling_that_stays_inside_works() {
    let workspace =
        TestWorkspace::with_entries(&["d/e/", "d/a", "absolute -> $ROOT/d", "deep -> d/e", "../alias -> workspace"]);
    let absolute = workspace.root.join("d/a");
    let aliased = workspace.root.with_file_name("alias").join("d/a");
    let absolute = absolute.to_str().unwrap();
    let aliased = aliased.to_str().unwrap();
    for path in ["./d//a", "absolute/a", "deep/../a", "../workspace/d/a", absolute, aliased] {
        assert_eq!(workspace.run(parse_op(&format!("read {path}"))).await.unwrap()["path"], "d/a", "{path}");
    }
}

#[tokio::test]
async fn nothing_leaves_the_workspace() {
    let workspace = TestWorkspace::with_entries(&[
        "a",
        "out -> ../outside",
        "lost -> ../outside/new",
        "self -> .",
        "../workspace2/a",
    ]);
    let absolute = format!("read {}", workspace.root.with_file_name("outside").join("secret").display());
    let lines = [
        "read ../outside/secret",
        "read ../workspace2/a",
        &absolute,
        "read out/secret",
        "read out/missing",
        "read missing/../out/secret",
        "stat out/secret",
        "list out",
        "list ..",
        "write out/new",
        "write lost",
        "mkdir out/new",
        "move a out/new",
        "move out/secret b",
        "delete out/secret",
        "stat .",
        "delete . --recursive",
        "delete self/../workspace --recursive",
        "move a . --overwrite",
    ];
    assert_forbidden(&workspace, "path_outside_workspace", &lines).await;
}

#[tokio::test]
async fn melras_own_files_are_out_of_reach() {
    let files = ["a", ".melra/key", ".melra/artifacts/shot", "real/policy.json", "conf -> real", "home -> .melra"];
    let workspace = TestWorkspace::with_entries(&files);
    let lines = [
        "read .melra/key",
        "read .MELRA/key",
        "read home/key",
        "read .melra/artifacts/../key",
        "list .melra",
        "stat .melra/missing",
        "write .melra/artifacts/shot",
        "read conf/policy.json",
        "write real/policy.json",
        "delete conf",
        "move real other",
        "delete .melra --recursive",
        "write keys/token",
        "move a keys",
    ];
    assert_forbidden(&workspace, "path_reserved", &lines).await;

    assert_eq!(workspace.run(parse_op("read .melra/artifacts/shot")).await.unwrap()["content"], "abc");
    workspace.run(parse_op("write real/neighbour")).await.unwrap();
    let listed = workspace.run(parse_op("list . --recursive")).await.unwrap().to_string();
    assert!(listed.contains("real/neighbour") && !listed.contains(".melra/"), "{listed}");
}

#[tokio::test]
async fn nothing_is_put_into_git_metadata() {
    let workspace = TestWorkspace::with_entries(&[
        "a",
        ".git/config",
        ".git/index.lock",
        "hooks -> .git",
        "sub/.git -> ../store",
        "store/",
    ]);
    let lines = [
        "write .git/config",
        "write .GIT/config",
        "write hooks/pre-commit",
        "write sub/.git/config",
        "write other/.git",
        "mkdir .git/hooks",
        "move a .git/a",
        "move store new/.git",
    ];
    assert_forbidden(&workspace, "path_git_metadata", &lines).await;
    for line in ["read .git/config", "delete .git/index.lock", "write .gitignore", "write .github/a"] {
        assert!(workspace.run(parse_op(line)).await.is_ok(), "{line}");
    }
}

#[tokio::test]
async fn an_agent_cannot_change_its_own_settings() {
    let workspace = TestWorkspace::with_entries(&[
        "d/a",
        ".claude/settings.json",
        "link -> .claude",
        ".mcp.json -> d/shared",
        ".cache/a",
    ]);
    let lines = [
        "write .mcp.json",
        "write d/shared",
        "write sub/.MCP.json",
        "write link/settings.local.json",
        "write .codex/rules/a/b",
        "write .continue/mcpServers/melra.yaml",
        "write user/.config/Claude/claude_desktop_config.json",
        "mkdir .vscode/tasks.json --recursive",
        "delete .mcp.json",
        "delete .claude --recursive",
        "move .claude old",
        "move link .vscode",
        "move d/a .cursor/mcp.json",
    ];
    assert_forbidden(&workspace, "path_harness_config", &lines).await;
    let allowed = [
        "read .claude/settings.json",
        "write .claude/notes.md",
        "write my.mcp.json",
        "write settings.json",
        "mkdir .vscode",
        "delete .cache --recursive",
    ];
    for line in allowed {
        assert!(workspace.run(parse_op(line)).await.is_ok(), "{line}");
    }
}

#[tokio::test]
async fn settings_are_found_where_the_environment_puts_them() {
    if !is_rerun() {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join(".lmstudio-home-pointer"), "studio\n").unwrap();
        return rerun_with(&[("CODEX_HOME", "tools/codex".as_ref()), ("HOME", home.path().as_ref())]);
    }
    let lines = ["write tools/codex/config.toml", "delete tools --recursive", "write studio/mcp.json"];
    assert_forbidden(&TestWorkspace::with_entries(&["tools/"]), "path_harness_config", &lines).await;
}

#[tokio::test]
async fn a_path_that_leads_elsewhere_since_the_claim_is_refused() {
    for line in ["read d/a", "write d/a", "delete d/a", "move b d/c"] {
        let workspace = TestWorkspace::with_entries(&["d/a", "b"]);
        let permit = workspace.plan(parse_op(line)).await;
        fs::rename(workspace.root.join("d"), workspace.root.join("other")).unwrap();
        workspace.add("d -> other");
        assert_eq!(refusal(workspace.execute(permit).await), "path_changed", "{line}");
        assert_eq!(workspace.tree(), ["b=abc", "d -> other", "other/", "other/a=abc"]);
    }
}

#[tokio::test]
async fn a_folder_that_keeps_turning_into_a_link_is_no_way_out() {
    let workspace = TestWorkspace::with_entries(&["d/secret=inside", "swap -> ../outside"]);
    let folder = workspace.root.join("d");
    let link = workspace.root.join("swap");
    // The thread swaps for as long as `running` lives, so it also ends if the test fails.
    let running = Arc::new(());
    let still_running = Arc::downgrade(&running);
    let swapper = std::thread::spawn(move || {
        while still_running.strong_count() > 0 {
            renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });
    for _ in 0..300 {
        match workspace.run(parse_op("read d/secret")).await {
            Ok(read) => assert_eq!(read["content"], "inside"),
            refused => assert!(["path_changed", "path_outside_workspace"].contains(&refusal(refused).as_str())),
        }
        // The write may land or be refused. Only where it lands matters.
        let _ = workspace.run(parse_op("write d/new")).await;
    }
    drop(running);
    swapper.join().unwrap();
    assert!(!workspace.tree().iter().any(|entry| entry.starts_with("../outside")));
}
