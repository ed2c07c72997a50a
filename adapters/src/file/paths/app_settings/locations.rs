//! Where each agent app keeps its settings, hooks, plugins and agent definitions.
//!
//! Text for the model, such as rules, skills and commands, is a project's ordinary content and is not listed.

/// Joins each folder to each of its names.
macro_rules! paths {
    ($($folder:literal => [$($name:literal),+ $(,)?]),+ $(,)?) => {
        &[$($(concat!($folder, $name)),+),+]
    };
}

/// The endings of paths that hold an app's settings. They are protected wherever they are, with anything below them.
///
/// A path that a shorter one already covers is still listed if an app reads it, so that a link there is followed and
/// a command's change to it is noticed.
pub(crate) const AGENT_SETTINGS: &[&str] = paths! {
    // The team's rules for MELRA itself.
    ".melra/" => ["rules.json"],

    // Several apps read these.
    "" => [".mcp.json"],
    ".agents/" => ["plugins", "hooks.json"],

    // Amp
    ".amp/" => ["settings.json", "settings.jsonc", "plugins"],
    ".config/amp/" => ["settings.json", "settings.jsonc", "plugins"],
    // Auggie
    ".augment/" => ["settings.json", "settings.local.json", "agents", "hooks", "plugins"],
    // Claude Code
    "" => [".claude.json"],
    ".claude/" => ["settings.json", "settings.local.json", "agents", "hooks", "plugins"],
    // Claude Desktop
    ".config/Claude/" => ["claude_desktop_config.json"],
    "Application Support/Claude/" => ["claude_desktop_config.json"],
    // Cline
    ".cline/" => ["agents", "hooks", "plugins"],
    ".cline/data/settings/" => ["cline_mcp_settings.json", "global-settings.json"],
    ".clinerules/" => ["hooks"],
    ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/" => ["cline_mcp_settings.json"],
    "Application Support/Code/User/globalStorage/saoudrizwan.claude-dev/settings/" => ["cline_mcp_settings.json"],
    // Codex
    ".codex/" => [
        "config.toml", "managed_config.toml", "requirements.toml", ".env", "hooks.json", "agents", "hooks", "plugins",
        "rules",
    ],
    // Continue
    ".continue/" => [
        "config.json", "config.ts", "config.yaml", "permissions.yaml", "settings.json", "settings.local.json", ".env",
        "agents", "mcpServers",
    ],
    "" => [".continuerc.json"],
    // Cursor
    ".cursor/" => [
        "mcp.json", "cli.json", "cli-config.json", "hooks.json", "permissions.json", "sandbox.json", "agents", "hooks",
        "plugins",
    ],
    // Factory Droid
    ".factory/" => [
        "mcp.json", "config.json", "settings.json", "settings.local.json", "hooks.json", "droids", "hooks", "plugins",
    ],
    // Gemini CLI
    ".gemini/" => [
        "settings.json", "mcp-server-enablement.json", "trustedFolders.json", ".env", "config/hooks.json", "agents",
        "extensions", "hooks", "policies",
    ],
    // GitHub Copilot CLI
    ".copilot/" => [
        "mcp-config.json", "config.json", "settings.json", "agents", "extensions", "hooks", "installed-plugins",
    ],
    ".github/" => [
        "mcp.json", "lsp.json", "copilot/settings.json", "copilot/settings.local.json", "agents", "extensions", "hooks",
    ],
    // Goose
    ".config/goose/" => ["config.yaml", "permission.yaml"],
    // Hermes Agent
    ".hermes/" => ["config.yaml", "shell-hooks-allowlist.json", ".env", "hooks", "plugins"],
    // JetBrains Junie
    ".junie/" => ["mcp/mcp.json", "allowlist.json", "config.json", "agents"],
    // Kilo Code, which also reads files with OpenCode's names
    "" => ["kilo.json", "kilo.jsonc"],
    ".kilo/" => [
        "kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc", "config.json", "mcp.json", "package.json",
        "agent", "agents", "mode", "modes", "plugin", "plugins", "tool", "tools",
    ],
    ".kilocode/" => [
        "kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc", "config.json", "mcp.json", "package.json",
        "agent", "agents", "mode", "modes", "plugin", "plugins", "tool", "tools",
    ],
    ".config/kilo/" => [
        "kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc", "config.json", "package.json", "agent", "agents",
        "mode", "modes", "plugin", "plugins", "tool", "tools",
    ],
    // Kimi Code CLI
    ".kimi-code/" => ["mcp.json", "config.toml", "local.toml", "agents", "hooks", "plugins"],
    // Kiro
    ".kiro/" => ["settings/mcp.json", "settings/cli.json", "agents", "hooks"],
    // LM Studio
    "" => [".lmstudio-home-pointer"],
    ".lmstudio/" => ["mcp.json"],
    ".cache/lm-studio/" => ["mcp.json"],
    // OpenClaw
    ".openclaw/" => ["openclaw.json", ".env", "extensions", "hooks"],
    // OpenCode
    "" => ["opencode.json", "opencode.jsonc"],
    ".opencode/" => [
        "node_modules",
        "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc", "package.json", "agent", "agents", "mode", "modes",
        "plugin", "plugins", "tool", "tools",
    ],
    ".config/opencode/" => [
        "opencode.json", "opencode.jsonc", "config.json", "tui.json", "tui.jsonc", "package.json", "agent", "agents",
        "mode", "modes", "plugin", "plugins", "tool", "tools",
    ],
    // Qwen Code
    ".qwen/" => ["settings.json", "trustedFolders.json", ".env", "agents", "extensions", "hooks"],
    // VS Code
    ".vscode/" => ["mcp.json", "settings.json", "tasks.json"],
    ".config/Code/User/" => ["mcp.json", "settings.json"],
    "Application Support/Code/User/" => ["mcp.json", "settings.json"],
    // Warp
    ".warp/" => [".mcp.json"],
    // Windsurf
    ".windsurf/" => ["hooks.json"],
    ".codeium/windsurf/" => ["mcp_config.json", "hooks.json"],
    // Zed
    ".zed/" => ["settings.json", "tasks.json"],
    ".config/zed/" => ["settings.json", "tasks.json"],
};

/// The folders of `AGENT_SETTINGS` that a project also uses for ordinary content.
pub(crate) const MIXED_FOLDERS: &[&str] = &[".agents", ".clinerules", ".github", ".github/copilot"];

/// Folders that many tools make in a project. They hold an agent's settings only in the user's home.
pub(crate) const SHARED_FOLDERS: &[&str] = &[".cache", ".config"];

/// Files that are protected only in the workspace's root. OpenCode loads the plugins that they name. Deeper in a
/// project, such a name is more likely another program's.
pub(super) const IN_WORKSPACE_ROOT: &[&str] = &["tui.json", "tui.jsonc"];

/// Paths that are protected only below the user's home folder.
pub(super) const IN_USER_HOME: &[&str] = paths! { "Documents/Cline/" => ["Hooks", "Plugins"] };

/// The folders that hold an administrator's settings, which outrank a user's.
pub(super) const IN_SYSTEM: &[&str] = paths! {
    "/etc/" => ["claude-code", "codex", "cursor", "gemini-cli", "github-copilot", "opencode", "qwen-code", "windsurf"],
};

/// The environment variables that move a folder of `AGENT_SETTINGS`. Each row has the variable's name, the usual
/// folder, and the subfolder of the variable's value that takes its place.
pub(super) const FOLDER_VARIABLES: &[(&str, &str, &str)] = &[
    ("CLAUDE_CONFIG_DIR", ".claude", ""),
    ("CLINE_DATA_DIR", ".cline/data", ""),
    ("CLINE_DIR", ".cline", ""),
    ("CODEX_HOME", ".codex", ""),
    ("CONTINUE_GLOBAL_DIR", ".continue", ""),
    ("COPILOT_HOME", ".copilot", ""),
    ("FACTORY_HOME_OVERRIDE", ".factory", ".factory"),
    ("GEMINI_CLI_HOME", ".gemini", ".gemini"),
    ("GOOSE_PATH_ROOT", ".config/goose", "config"),
    ("HERMES_HOME", ".hermes", ""),
    ("KILO_CONFIG_DIR", ".config/kilo", ""),
    ("KIMI_CODE_HOME", ".kimi-code", ""),
    ("OPENCLAW_HOME", ".openclaw", ".openclaw"),
    ("OPENCLAW_STATE_DIR", ".openclaw", ""),
    ("OPENCODE_CONFIG_DIR", ".config/opencode", ""),
    ("QWEN_HOME", ".qwen", ""),
    ("XDG_CONFIG_HOME", ".config", ""),
];

/// The environment variables whose value is itself a file of settings or a folder of plugins.
pub(super) const PATH_VARIABLES: &[&str] = &[
    "AMP_SETTINGS_FILE",
    "CLAUDE_CODE_PLUGIN_CACHE_DIR",
    "CLINE_MCP_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_TRUSTED_FOLDERS_PATH",
    "KILO_CONFIG",
    "OPENCLAW_CONFIG_PATH",
    "OPENCODE_CONFIG",
    "OPENCODE_TUI_CONFIG",
    "QWEN_CODE_SYSTEM_DEFAULTS_PATH",
    "QWEN_CODE_SYSTEM_SETTINGS_PATH",
];
