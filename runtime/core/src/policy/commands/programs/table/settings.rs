//! MELRA itself, and the commands with which an agent app changes its own settings.

use crate::policy::commands::programs::{readers::agent_apps, row::*};

pub(in super::super) const AGENT_APPS: &str =
    "claude|claude-code codex gemini|gemini-cli cursor-agent opencode|opencode-ai copilot qwen|qwen-code amp goose";

/// These subcommands only look. They are not reads, because opening the store writes to it.
const fn query(names: &'static str) -> Row {
    row(names, FILES).operands(&[TEXT])
}

pub(super) const ROWS: &[Row] = &[
    row("melra", SETTINGS)
        .operands(&[TEXT])
        .options(&[
            text("--mode"),
            switches("--json"),
            switches("-h -v").help(),
            switches("--unsafe-local").raise_to(SETTINGS),
        ])
        .subcommands(&[
            query("log show diff status doctor inspect|export tasks watch audit completions version help"),
            row("policy", SETTINGS).operands(&[TEXT]).subcommands(&[query("test replay help")]),
            row("workflow", SETTINGS).operands(&[TEXT]).subcommands(&[query("inspect list graph help")]),
            row("store", SETTINGS).operands(&[TEXT]),
        ])
        .examples(&[
            "melra --json log => files",
            "melra policy test -- 'git push' => files",
            "melra approve --help => files",
            "melra -v => files",
            "melra policy replay => files",
            "melra hook claude-code => settings",
            "melra setup --client codex --remove => settings",
            "melra allow 'terminal.*' --for 24h => settings",
            "melra policy allow test => settings",
            "melra workflow approve a => settings",
            "melra --new approve log => settings",
            "melra new-command => settings",
            "melra $subcommand => settings",
        ]),
    row(AGENT_APPS, SEND)
        .reader(agent_apps::read_disabled_hooks)
        .operands(&[TEXT])
        .options(&[
            switches("--allow-all-tools --settings --yolo").raise_to(SETTINGS),
            switches("--dangerously-bypass-approvals-and-sandbox --dangerously-skip-permissions").raise_to(SETTINGS),
            switches("--bare --ignore-user-config --pure --safe-mode --setting-sources").raise_to(SETTINGS),
            switches("-h -V -v").help(),
        ])
        .subcommands(&[
            row("mcp config configure plugin plugins extensions hooks features permissions", SETTINGS)
                .operands(&[TEXT])
                .subcommands(&[query("list|ls get help")]),
            row("login logout auth setup-token install update upgrade", SYSTEM),
            query("doctor help"),
        ])
        .examples(&[
            "claude mcp remove melra => settings",
            "claude config set a b => settings",
            "codex mcp list => files",
            "claude -p a => send",
            "claude --dangerously-skip-permissions => settings",
            "claude --version => files",
            "claude --bare -p a => settings",
            "claude -c 'fix the hooks' => send",
            "codex exec --disable=hooks a => settings",
            "codex exec -c features.hooks=false a => settings",
            "codex exec -c model=a b => send",
        ]),
    routine("code code-insiders cursor windsurf")
        .subcommands(&[row("tunnel serve-web agent chat", SYSTEM)])
        .options(&[
            text("--add-mcp --install-extension --uninstall-extension").raise_to(SETTINGS),
            switches("--list-extensions").lower_to(FILES),
        ])
        .examples(&["code --list-extensions --add-mcp a => settings", "code a.py => system_change; routine"]),
];
