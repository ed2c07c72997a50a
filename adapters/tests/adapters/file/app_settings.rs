//! Agent apps' settings, hooks and plugins are protected, and the ordinary files in the same folders are not.

use super::fixture::{TestWorkspace, assert_refused, parse_op};
use crate::support::{is_rerun, rerun_with};

async fn assert_protected(workspace: &TestWorkspace, line: &str) {
    assert_refused(workspace, &[(line, "path_harness_config")]).await;
}

async fn assert_allowed(workspace: &TestWorkspace, line: &str) {
    assert!(workspace.run(parse_op(line)).await.is_ok(), "{line}");
}

#[tokio::test]
async fn each_apps_project_settings_hooks_and_plugins_are_protected() {
    let paths = "opencode.json sub/opencode.jsonc tui.json .opencode/plugin/a.js .opencode/plugins/a.ts \
        .opencode/tools/a.ts .opencode/package.json .opencode/agents/build.md kilo.json .kilo/plugin/a.js \
        .kilocode/mcp.json .claude/hooks/a.sh .claude/agents/a.md .codex/agents/a.toml .agents/plugins/marketplace.json \
        .cursor/hooks.json .cursor/cli.json .windsurf/hooks.json .gemini/.env .gemini/policies/a.toml \
        .gemini/extensions/a/b .qwen/hooks/a .kiro/hooks/a.kiro.hook .clinerules/hooks/PreToolUse .cline/plugins/a.js \
        .github/hooks/a.json .github/mcp.json .github/copilot/settings.local.json .github/extensions/a/extension.mjs \
        .zed/settings.json .continue/settings.local.json .amp/settings.json .amp/plugins/a.ts .openclaw/extensions/a/b \
        .hermes/plugins/a/b .augment/settings.local.json .factory/hooks.json .kimi-code/local.toml .junie/mcp/mcp.json";
    let workspace = TestWorkspace::with_entries(&[]);
    for path in paths.split_whitespace() {
        assert_protected(&workspace, &format!("write {path}")).await;
    }
}

#[tokio::test]
async fn ordinary_files_beside_them_are_not() {
    let paths = "AGENTS.md CLAUDE.md hooks/a.js plugins/a.js src/hooks.json src/tui.json my-opencode.json package.json \
        .github/workflows/ci.yml .github/copilot-instructions.md .github/hooks.md .cursor/rules/a.mdc \
        .clinerules/style.md .claude/commands/a.md .opencode/commands/a.md .agents/skills/a/SKILL.md \
        .kiro/specs/a.md .vscode/launch.json Documents/Cline/Hooks/a";
    let workspace = TestWorkspace::with_entries(&[]);
    for path in paths.split_whitespace() {
        assert_allowed(&workspace, &format!("write {path}")).await;
    }
}

#[tokio::test]
async fn a_mixed_folder_can_be_removed_only_if_it_holds_no_settings() {
    for folder in [".github", "Vendor/.github", ".clinerules"] {
        let ordinary = format!("{folder}/workflows/ci.yml");
        let hook = format!("{folder}/hooks/a");
        for line in [format!("delete {folder} --recursive"), format!("move {folder} old")] {
            assert_allowed(&TestWorkspace::with_entries(&[&ordinary]), &line).await;
            assert_protected(&TestWorkspace::with_entries(&[&ordinary, &hook]), &line).await;
        }
    }
    assert_protected(&TestWorkspace::with_entries(&[".github/copilot/settings.json"]), "delete .github --recursive")
        .await;
}

#[tokio::test]
async fn a_move_cannot_bring_settings_into_a_mixed_folder() {
    for existing in ["a", ".github/", ".GitHub/a"] {
        assert_protected(
            &TestWorkspace::with_entries(&["staged/hooks/a.json", existing]),
            "move staged .github --overwrite",
        )
        .await;
    }
    let workspace = TestWorkspace::with_entries(&["staged/hooks/a.json", ".github/a"]);
    assert!(workspace.run(parse_op("move staged .github --overwrite")).await.is_err());
    assert_protected(&workspace, "move staged/hooks .github/hooks").await;
}

#[tokio::test]
async fn hooks_and_plugins_follow_the_variables_that_move_them() {
    if !is_rerun() {
        return rerun_with(&[
            ("CLAUDE_CONFIG_DIR", "claude".as_ref()),
            ("COPILOT_HOME", "copilot".as_ref()),
            ("OPENCODE_CONFIG", "team.json".as_ref()),
            ("XDG_CONFIG_HOME", "xdg".as_ref()),
        ]);
    }
    let workspace = TestWorkspace::with_entries(&[]);
    for path in ["claude/settings.json", "copilot/hooks/a.json", "team.json", "xdg/opencode/plugins/a.js"] {
        assert_protected(&workspace, &format!("write {path}")).await;
    }
    for path in ["claude/CLAUDE.md", "xdg/git/config"] {
        assert_allowed(&workspace, &format!("write {path}")).await;
    }
}
