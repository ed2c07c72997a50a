//! The settings of agent apps. An agent that could change them could take MELRA out of its own path.

use std::path::{Path, PathBuf};

use super::{
    trace::{LastLink, Trace},
    workspace::folded,
};

/// Protected wherever they are, along with anything below them.
pub(crate) const ENDINGS: &[&str] = &[
    ".augment/settings.json",
    ".cache/lm-studio/mcp.json",
    ".claude.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".cline/data/settings/cline_mcp_settings.json",
    ".codeium/windsurf/mcp_config.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".codex/managed_config.toml",
    ".codex/requirements.toml",
    ".codex/rules",
    ".config/Claude/claude_desktop_config.json",
    ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ".config/amp/settings.json",
    ".config/amp/settings.jsonc",
    ".config/goose/config.yaml",
    ".config/kilo/kilo.json",
    ".config/kilo/kilo.jsonc",
    ".config/opencode/opencode.json",
    ".config/zed/settings.json",
    ".continue/mcpServers",
    ".copilot/mcp-config.json",
    ".cursor/mcp.json",
    ".factory/mcp.json",
    ".gemini/settings.json",
    ".hermes/config.yaml",
    ".junie/mcp/mcp.json",
    ".kimi-code/mcp.json",
    ".kiro/settings/mcp.json",
    ".lmstudio/mcp.json",
    LM_STUDIO_POINTER,
    ".mcp.json",
    ".openclaw/openclaw.json",
    ".qwen/settings.json",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".vscode/tasks.json",
    ".warp/.mcp.json",
    "Application Support/Claude/claude_desktop_config.json",
    "Application Support/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
];

/// Each variable that moves settings, with the start of the endings that its value stands in for.
const RELOCATIONS: &[(&str, &str)] = &[
    ("CLINE_DATA_DIR", ".cline/data"),
    ("CLINE_DIR", ".cline"),
    ("CLINE_MCP_SETTINGS_PATH", ".cline/data/settings/cline_mcp_settings.json"),
    ("CODEX_HOME", ".codex"),
    ("COPILOT_HOME", ".copilot"),
    ("HERMES_HOME", ".hermes"),
    ("KIMI_CODE_HOME", ".kimi-code"),
    ("OPENCLAW_CONFIG_PATH", ".openclaw/openclaw.json"),
    ("OPENCLAW_STATE_DIR", ".openclaw"),
    ("XDG_CONFIG_HOME", ".config"),
];

/// Many tools make these in a project. They hold an agent's settings only in the user's home.
const SHARED_FOLDERS: &[&str] = &[".cache", ".config"];

const LM_STUDIO_POINTER: &str = ".lmstudio-home-pointer";

/// Folded path endings. An absolute one can only match from the root.
#[derive(Debug)]
pub(super) struct HarnessFiles(Vec<PathBuf>);

impl HarnessFiles {
    /// Only what lies in `reach` can be changed at all.
    pub(super) fn find(workspace: &Path, reach: &Path) -> Self {
        let mut endings: Vec<_> = ENDINGS.iter().map(|ending| folded(Path::new(ending))).collect();
        let trace = |path: PathBuf| Trace::new(workspace, &path, LastLink::Follow);
        // Settings are often links into a folder of dotfiles, where they have other names.
        let linked = ENDINGS.iter().map(PathBuf::from).map(trace).filter(|trace| !trace.aliases.is_empty());
        for trace in linked.chain(users_own().into_iter().map(trace)).filter(|trace| trace.error.is_none()) {
            endings.extend(trace.spellings().filter(|path| path.starts_with(reach)).map(folded));
        }
        Self(endings)
    }

    pub(super) fn include(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.0.iter().any(|ending| path.ends_with(ending)))
    }

    pub(super) fn have_folder(&self, path: &Path) -> bool {
        let mut folders = self.0.iter().flat_map(|ending| ending.ancestors());
        let is_shared = |folder: &Path| SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared));
        folders.any(|folder| folder.file_name().is_some() && path.ends_with(folder) && !is_shared(folder))
    }
}

/// The settings in the user's home, and wherever this process's environment moves them.
fn users_own() -> Vec<PathBuf> {
    let user_home = std::env::home_dir();
    let expanded = |path: PathBuf| {
        path.strip_prefix("~").ok().zip(user_home.as_ref()).map(|(rest, home)| home.join(rest)).unwrap_or(path)
    };
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from).map(expanded);
    let mut paths: Vec<_> = user_home.iter().flat_map(|home| ENDINGS.iter().map(|it| home.join(it))).collect();
    for (name, start) in RELOCATIONS {
        let Some(folder) = variable(*name) else { continue };
        let rests = ENDINGS.iter().filter_map(|ending| Path::new(ending).strip_prefix(start).ok());
        paths.extend(rests.map(|rest| folder.join(rest)));
    }
    paths.extend(variable("GOOSE_PATH_ROOT").map(|root| root.join("config/config.yaml")));
    paths.extend(variable("OPENCLAW_HOME").map(|home| home.join(".openclaw/openclaw.json")));
    let pointer = user_home.as_ref().map(|home| home.join(LM_STUDIO_POINTER)).filter(|pointer| pointer.is_file());
    let pointed = pointer.and_then(|pointer| std::fs::read_to_string(pointer).ok());
    paths.extend(pointed.map(|folder| Path::new(folder.trim_start_matches('\u{feff}').trim()).join("mcp.json")));
    paths
}
