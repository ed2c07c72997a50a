//! The table of agent apps that `melra setup` can connect. Supporting another app takes one more row of [`APPS`].

use super::{
    app::{App, CLAUDE_CODE_ID, EntryDialect},
    edit::Format,
    folders::BaseFolders,
};

/// The short name that `--client` also takes for Claude Code.
pub(crate) const CLAUDE_CODE_ALIAS: &str = "claude";

const CODEX_APPROVALS_HINT: &str = "`codex mcp get melra` shows the entry. Codex itself asks before each of MELRA's calls \
    that may change something, and `codex exec` refuses them. To leave approval to MELRA, add \
    `default_tools_approval_mode = \"approve\"` under [mcp_servers.melra].";

const COPILOT_REPLIES_HINT: &str = "Copilot gives its model only the start of a reply over about 20 KB: start it with \
    COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES=40000, or change MELRA_MAX_REPLY_CHARS to 20000 in the entry.";

const QWEN_REPLIES_HINT: &str = "Qwen gives its model only the start of a reply over 28,000 characters: change \
    MELRA_MAX_REPLY_CHARS to 25000 in the entry.";

const GEMINI_TRUST_HINT: &str = "Gemini starts MCP servers only in a trusted folder: trust the workspace when it asks, or \
    with /permissions. Without a terminal, set GEMINI_CLI_TRUST_WORKSPACE=true.";

/// Every app that setup knows, in the order in which the wizard lists them.
pub(crate) static APPS: &[App] = &[
    App::new(CLAUDE_CODE_ID, "Claude Code", |folders| folders.workspace.join(".mcp.json"))
        .timeout_ms("timeout")
        .program("claude"),
    App::new("claude-desktop", "Claude Desktop", |folders| {
        folders.application_support().join("Claude/claude_desktop_config.json")
    })
    .bundle("Claude.app"),
    App::new("cursor", "Cursor", |folders| folders.user_home.join(".cursor/mcp.json"))
        .program("cursor")
        .bundle("Cursor.app"),
    App::new("windsurf", "Windsurf", |folders| folders.user_home.join(".codeium/windsurf/mcp_config.json"))
        .program("windsurf")
        .bundle("Windsurf.app"),
    App::new("gemini", "Gemini CLI", |folders| {
        folders.variable_or("GEMINI_CLI_HOME", "").join(".gemini/settings.json")
    })
    .timeout_ms("timeout")
    .program("gemini")
    .hint(GEMINI_TRUST_HINT),
    App::new("kiro", "Kiro", |folders| folders.user_home.join(".kiro/settings/mcp.json"))
        .timeout_ms("timeout")
        .program("kiro")
        .bundle("Kiro.app"),
    App::new("cline", "Cline", BaseFolders::cline_config).timeout_s("timeout"),
    App::new("vscode", "VS Code", |folders| folders.workspace.join(".vscode/mcp.json"))
        .entry(Format::Json, &["servers"], EntryDialect::Typed)
        .program("code")
        .bundle("Visual Studio Code.app"),
    App::new("zed", "Zed", |folders| folders.xdg_config().join("zed/settings.json"))
        .entry(Format::Json, &["context_servers"], EntryDialect::Standard)
        .timeout_s("timeout")
        .program("zed")
        .bundle("Zed.app"),
    App::new("opencode", "OpenCode", |folders| folders.xdg_config().join("opencode/opencode.json"))
        .entry(Format::Json, &["mcp"], EntryDialect::OpenCode)
        .timeout_ms("timeout")
        .program("opencode")
        .hint("`opencode mcp list` confirms the entry."),
    App::new("codex", "Codex", |folders| folders.variable_or("CODEX_HOME", ".codex").join("config.toml"))
        .entry(Format::Toml, &["mcp_servers"], EntryDialect::Codex)
        .timeout_s("tool_timeout_sec")
        .program("codex")
        .hint(CODEX_APPROVALS_HINT),
    App::new("goose", "Goose", BaseFolders::goose_config)
        .entry(Format::Yaml, &["extensions"], EntryDialect::Goose)
        .timeout_s("timeout")
        .program("goose"),
    App::new("continue", "Continue", |folders| folders.workspace.join(".continue/mcpServers/melra.yaml")).entry(
        Format::Yaml,
        &["mcpServers"],
        EntryDialect::Continue,
    ),
    App::new("amp", "Amp", BaseFolders::amp_config)
        .entry(Format::Json, &["amp.mcpServers"], EntryDialect::Standard)
        .program("amp"),
    App::new("openclaw", "OpenClaw", BaseFolders::openclaw_config)
        .entry(Format::Json5, &["mcp", "servers"], EntryDialect::Standard)
        .timeout_ms("requestTimeoutMs")
        .program("openclaw")
        .hint("`openclaw mcp doctor melra --probe` confirms the entry."),
    App::new("hermes", "Hermes Agent", |folders| folders.variable_or("HERMES_HOME", ".hermes").join("config.yaml"))
        .entry(Format::Yaml, &["mcp_servers"], EntryDialect::Standard)
        .timeout_s("timeout")
        .program("hermes")
        .hint("`hermes mcp test melra` confirms the entry."),
    App::new("copilot", "GitHub Copilot CLI", |folders| {
        folders.variable_or("COPILOT_HOME", ".copilot").join("mcp-config.json")
    })
    .entry(Format::Json, &["mcpServers"], EntryDialect::Copilot)
    .timeout_ms("timeout")
    .program("copilot")
    .hint(COPILOT_REPLIES_HINT),
    App::new("qwen", "Qwen Code", |folders| folders.variable_or("QWEN_HOME", ".qwen").join("settings.json"))
        .timeout_ms("timeout")
        .program("qwen")
        .hint(QWEN_REPLIES_HINT),
    App::new("auggie", "Auggie (Augment CLI)", |folders| folders.user_home.join(".augment/settings.json"))
        .timeout_ms("timeoutMs")
        .program("auggie"),
    App::new("warp", "Warp", |folders| folders.user_home.join(".warp/.mcp.json"))
        .bundle("Warp.app")
        .hint("Accept the changed file if Warp asks."),
    App::new("junie", "JetBrains Junie", |folders| folders.user_home.join(".junie/mcp/mcp.json")).program("junie"),
    App::new("droid", "Factory Droid", |folders| {
        folders.variable_or("FACTORY_HOME_OVERRIDE", "").join(".factory/mcp.json")
    })
    .entry(Format::Json, &["mcpServers"], EntryDialect::Typed)
    .timeout_ms("timeout")
    .program("droid"),
    App::new("kimi", "Kimi Code CLI", |folders| folders.variable_or("KIMI_CODE_HOME", ".kimi-code").join("mcp.json"))
        .timeout_ms("toolTimeoutMs")
        .program("kimi"),
    App::new("kilo", "Kilo Code", |folders| folders.xdg_config_file("kilo/kilo.jsonc", "kilo/kilo.json"))
        .entry(Format::Json, &["mcp"], EntryDialect::Local)
        .timeout_ms("timeout")
        .program("kilo"),
    App::new("lmstudio", "LM Studio", BaseFolders::lm_studio_config).program("lms").bundle("LM Studio.app"),
    App::GENERIC,
];

pub(crate) fn find_app_by_id(id: &str) -> Option<App> {
    let id = if id == CLAUDE_CODE_ALIAS { CLAUDE_CODE_ID } else { id };
    APPS.iter().find(|app| app.id == id).copied()
}
