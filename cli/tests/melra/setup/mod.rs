//! `melra setup`, `init` and `completions`. The user's home is the site's scratch root.

mod project;
mod reruns;

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::{requests::write, screen::Screen, site::MELRA, *};

/// Each app, its file from the user's home, and the place of the entry in it.
const APPS: &[(&str, &str, &str)] = &[
    ("claude-code", "workspace/.mcp.json", "/mcpServers/melra"),
    ("claude-desktop", ".config/Claude/claude_desktop_config.json", "/mcpServers/melra"),
    ("cursor", ".cursor/mcp.json", "/mcpServers/melra"),
    ("windsurf", ".codeium/windsurf/mcp_config.json", "/mcpServers/melra"),
    ("gemini", ".gemini/settings.json", "/mcpServers/melra"),
    ("kiro", ".kiro/settings/mcp.json", "/mcpServers/melra"),
    ("cline", ".cline/data/settings/cline_mcp_settings.json", "/mcpServers/melra"),
    ("vscode", "workspace/.vscode/mcp.json", "/servers/melra"),
    ("zed", ".config/zed/settings.json", "/context_servers/melra"),
    ("opencode", ".config/opencode/opencode.json", "/mcp/melra"),
    ("codex", ".codex/config.toml", "/mcp_servers/melra"),
    ("goose", ".config/goose/config.yaml", "/extensions/melra"),
    ("continue", "workspace/.continue/mcpServers/melra.yaml", "/mcpServers/0"),
    ("amp", ".config/amp/settings.json", "/amp.mcpServers/melra"),
    ("openclaw", ".openclaw/openclaw.json", "/mcp/servers/melra"),
    ("hermes", ".hermes/config.yaml", "/mcp_servers/melra"),
    ("copilot", ".copilot/mcp-config.json", "/mcpServers/melra"),
    ("qwen", ".qwen/settings.json", "/mcpServers/melra"),
    ("auggie", ".augment/settings.json", "/mcpServers/melra"),
    ("warp", ".warp/.mcp.json", "/mcpServers/melra"),
    ("junie", ".junie/mcp/mcp.json", "/mcpServers/melra"),
    ("droid", ".factory/mcp.json", "/mcpServers/melra"),
    ("kimi", ".kimi-code/mcp.json", "/mcpServers/melra"),
    ("kilo", ".config/kilo/kilo.jsonc", "/mcp/melra"),
    ("lmstudio", ".lmstudio/mcp.json", "/mcpServers/melra"),
];

fn connect(site: &Site, app: &str) -> Value {
    site.melra(&["init", "--client", app, "--write"]).json(0)
}

fn put(file: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}

/// Gives the app a file with this content.
fn given(site: &Site, app: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let file = site.root.join(APPS.iter().find(|(id, ..)| *id == app).unwrap().1);
    put(&file, content);
    file
}

fn content(file: impl AsRef<Path>) -> String {
    fs::read_to_string(file).unwrap()
}

fn mode(file: impl AsRef<Path>) -> u32 {
    fs::metadata(file).unwrap().permissions().mode() & 0o777
}

fn command() -> String {
    fs::canonicalize(MELRA).unwrap().display().to_string()
}

#[test]
fn every_app_gets_its_entry_in_its_file_once() {
    let mut site = Site::new();
    site.set("PATH", "/opt/my tools/bin:/usr/bin");
    let policy = site.home.join("policy.json");
    let command = command();
    let env = json!({
        "MELRA_WORKSPACE": site.workspace, "MELRA_HOME": site.home, "MELRA_POLICY": policy,
        "MELRA_HARNESS_TOOLS": "1", "MELRA_MAX_REPLY_CHARS": "30000", "PATH": "/opt/my tools/bin:/usr/bin",
    });
    for &(app, file, place) in APPS {
        let file = site.root.join(file);
        let first = connect(&site, app);
        assert_eq!((&first["configPath"], &first["written"]), (&json!(file), &json!(true)), "{app}");
        let written = content(&file);
        let standard = json!({"command": command, "args": ["serve"], "env": env});
        let expected = match app {
            "vscode" | "droid" => requests::with(standard, json!({"type": "stdio"})),
            "copilot" => requests::with(standard, json!({"type": "local", "tools": ["*"]})),
            "continue" => requests::with(standard, json!({"name": "melra"})),
            "opencode" | "kilo" => {
                json!({"type": "local", "command": [command, "serve"], "environment": env, "enabled": true})
            }
            "goose" => json!({
                "name": "melra", "type": "stdio", "enabled": true,
                "cmd": command, "args": ["serve"], "envs": env,
            }),
            _ => standard,
        };
        let timeout = match app {
            "claude-code" | "gemini" | "kiro" | "opencode" | "copilot" | "qwen" | "droid" | "kilo" => {
                json!({"timeout": 1_200_000})
            }
            "cline" | "zed" | "goose" | "hermes" => json!({"timeout": 1200}),
            "openclaw" => json!({"requestTimeoutMs": 1_200_000}),
            "auggie" => json!({"timeoutMs": 1_200_000}),
            "kimi" => json!({"toolTimeoutMs": 1_200_000}),
            _ => json!({}),
        };
        let expected = requests::with(expected, timeout);
        if app == "codex" {
            let start = format!("[mcp_servers.melra]\ncommand = {command:?}\nargs = [\"serve\"]\n");
            assert_starts(&written, &format!("{start}tool_timeout_sec = 1200\n\n[mcp_servers.melra.env]\n"));
            assert_has(&written, "\n[mcp_servers.melra.tools.read_file]\noutput_token_limit = 30000\n");
        } else {
            // JSON is YAML too.
            let document: Value = yaml_serde::from_str(&written).unwrap();
            assert_eq!(document.pointer(place), Some(&expected), "{app}");
            assert_eq!(document.get("$schema").is_some(), app == "opencode");
        }
        assert!(first["config"] == written || first["config"] == serde_json::from_str::<Value>(&written).unwrap());
        assert_eq!((&connect(&site, app)["unchanged"], content(&file)), (&json!(true), written), "{app}");
        assert!(!file.with_added_extension("bak").exists());
    }
    assert_eq!((mode(&site.home), mode(policy)), (0o700, 0o600));
    let doctor = site.melra(&["doctor"]).json(0);
    let is_sound = |client: &&Value| {
        client["command"] == command && client["problems"] == json!([]) && client.get("note").is_none()
    };
    assert_eq!(doctor["clients"].as_array().unwrap().iter().filter(is_sound).count(), 25);
}

#[test]
fn each_app_is_found_where_its_variables_put_it() {
    let mut site = Site::new();
    for name in ["XDG_CONFIG_HOME", "GEMINI_CLI_HOME", "QWEN_HOME", "FACTORY_HOME_OVERRIDE"] {
        site.set(name, site.root.join(name));
    }
    for (app, file) in [
        ("opencode", "XDG_CONFIG_HOME/opencode/opencode.json"),
        ("kilo", "XDG_CONFIG_HOME/kilo/kilo.jsonc"),
        ("amp", "XDG_CONFIG_HOME/amp/settings.json"),
        ("zed", "XDG_CONFIG_HOME/zed/settings.json"),
        ("goose", "XDG_CONFIG_HOME/goose/config.yaml"),
        ("gemini", "GEMINI_CLI_HOME/.gemini/settings.json"),
        ("qwen", "QWEN_HOME/settings.json"),
        ("droid", "FACTORY_HOME_OVERRIDE/.factory/mcp.json"),
    ] {
        connect(&site, app);
        assert_has(&content(site.root.join(file)), "MELRA_HOME");
    }
    assert!(!site.root.join(".config").exists() && !site.root.join(".gemini").exists());
    assert_eq!(site.melra(&["doctor"]).json(0)["clients"].as_array().unwrap().len(), 8);
}

#[test]
fn the_note_says_what_an_app_needs_besides() {
    let site = Site::new();
    let note = |app| text(&connect(&site, app)["note"]).to_owned();
    assert_has(&note("codex"), "default_tools_approval_mode = \"approve\"");
    assert_has(&note("copilot"), "COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES");
    assert_has(&note("qwen"), "MELRA_MAX_REPLY_CHARS to 25000");
    assert_has(&note("gemini"), "trusted folder");
    assert_has(&note("claude-code"), "keep .mcp.json out of version control");
    assert!(!note("cursor").contains("version control"));
}

#[test]
fn an_agent_cannot_change_any_file_that_setup_writes() {
    let moves: [&[(&str, &str)]; 5] = [
        &[],
        &[("GEMINI_CLI_HOME", "m"), ("QWEN_HOME", "n"), ("FACTORY_HOME_OVERRIDE", "o"), ("AMP_SETTINGS_FILE", "p")],
        &[("CLINE_DIR", "a"), ("OPENCLAW_HOME", "b"), ("XDG_CONFIG_HOME", "c"), ("CODEX_HOME", "d")],
        &[("CLINE_DATA_DIR", "e"), ("OPENCLAW_STATE_DIR", "f"), ("GOOSE_PATH_ROOT", "g"), ("HERMES_HOME", "h")],
        &[
            ("CLINE_MCP_SETTINGS_PATH", "i"),
            ("OPENCLAW_CONFIG_PATH", "j"),
            ("COPILOT_HOME", "k"),
            ("KIMI_CODE_HOME", "l"),
        ],
    ];
    for moved in moves {
        let mut site = Site::new();
        let user = site.workspace.join("user");
        site.set("HOME", &user);
        for (name, place) in moved {
            site.set(name, if *name == "CODEX_HOME" { Path::new("~") } else { &user }.join(place));
        }
        let is_moved = |name| moved.iter().any(|(moved, _)| *moved == name);
        let mut others = Vec::new();
        if is_moved("XDG_CONFIG_HOME") {
            others = vec!["c/amp/settings.jsonc", "c/kilo/kilo.json", "studio/mcp.json"];
            others.iter().for_each(|file| put(&user.join(file), ""));
            put(&user.join(".lmstudio-home-pointer"), format!("\u{feff}{}\r\n", user.join("studio").display()));
        }
        let files: Vec<_> = APPS.iter().map(|(app, ..)| text(&connect(&site, app)["configPath"]).to_owned()).collect();
        for place in moved.iter().map(|(_, place)| place).chain(&others) {
            assert!(files.iter().any(|file| Path::new(file).starts_with(user.join(place))), "{place}");
        }
        let agent = site.serve();
        for file in &files {
            assert_starts(text(&agent.run(&write(file, "{}"))["task"]["error"]), "path_harness_config");
            assert_has(&content(file), "MELRA_HOME");
        }
    }
}

#[test]
fn all_but_the_entry_stays_byte_for_byte() {
    let files = [
        (
            "zed",
            "// mine\n{\n\n\t\"theme\": \"夜\", // why\n\t/* last */\n\n}\n",
            "\n\t\t\"melra\": {\n\t\t\t\"command\"",
        ),
        (
            "cursor",
            "{\n    \"mcpServers\": {\n        \"a\": {\"n\": 1.50} // a\n    }\n}",
            "}, // a\n        \"melra\"",
        ),
        ("cursor", "{\"mcpServers\":{\"a\":{}},\"b\":1}", "{}, \"melra\": {"),
        ("cursor", "// only this", "this\n{\n  \"mcpServers\""),
        ("openclaw", "{\n  mcp: {servers: {}}, // c\n  name: 'it\\'s', n: 0x1F,\n}\n", "{servers: {\n    \"melra\""),
        ("codex", "a.x = 1\nb = 'é'\na.y = 2 # c\n[mcp_servers.other]\nargs = [ ]", "[ ]\n\n[mcp_servers.melra]\n"),
        ("codex", "# c\nmcp_servers = { a = { b = 1 } }\nc = \"\"\"\nd\n\"\"\"\n", "melra = { command = \""),
        ("goose", "# c\nextensions: # d\n    # é\n    dev:\n        on: yes\nz: |\n  text\n", "# d\n    melra:\n"),
        ("hermes", "---\nmodel: &m 'x'\nother: *m\nlist:\n- 1\n# end", "# end\nmcp_servers:\n  melra:\n"),
        ("hermes", "mcp_servers:\n\nmodel: x\n", "mcp_servers:\n  melra:\n"),
        ("hermes", "# only this\n", "this\nmcp_servers:\n"),
    ];
    let site = Site::new();
    for (app, plain, part) in files {
        for (bom, newline) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let old = format!("{bom}{}", plain.replace('\n', newline));
            let file = given(&site, app, &old);
            let reply = connect(&site, app);
            let new = content(&file);
            assert_eq!(content(text(&reply["backup"])), old);
            let mut rest = new.chars();
            assert!(
                new.starts_with(bom) && old.chars().all(|letter| rest.any(|it| it == letter)),
                "{old:?} became {new:?}"
            );
            if plain.contains('\n') {
                assert_has(&new, &part.replace('\n', newline));
                assert_eq!(new.matches('\n').count(), new.matches(newline).count(), "{new:?}");
            }
            assert_eq!(connect(&site, app)["unchanged"], true, "{new}");
        }
    }
}

#[test]
fn an_entry_that_connects_to_a_url_is_not_mixed_with_a_command() {
    let site = Site::new();
    let old = r#"{"mcpServers": {"melra": {"type": "http", "url": "http://127.0.0.1:7457/mcp"}}}"#;
    let file = given(&site, "cursor", old);
    assert_has(site.melra(&["init", "--client", "cursor", "--write"]).error(), "connects to a URL");
    assert_eq!(content(file), old);
}

#[test]
fn a_file_that_cannot_be_edited_safely_is_left_alone() {
    let files: [(&str, &[u8], &str); 16] = [
        ("goose", b"a: !!int secret", "not valid YAML"),
        ("goose", &[b'['; 100_000], "over 120 deep"),
        ("cursor", b"{\"a\": \"secret\" \"b\": 2}", "not valid JSON"),
        ("cursor", b"{a: 'secret'}", "not valid JSON"),
        ("cursor", b"[]", "the top level is not an object"),
        ("cursor", b"{\"mcpServers\": null}", "mcpServers is not an object"),
        ("cursor", b"{\"mcpServers\": {}, \"mcpServers\": {}}", "appears twice"),
        ("cursor", b"\xff\xfe{\0}\0", "not UTF-8"),
        ("codex", b"a = 1\nb = \"secret", "on line 2"),
        ("codex", b"[[mcp_servers]]\n", "not an object"),
        ("goose", b"extensions:\n\ta: secret\n", "not valid YAML"),
        ("goose", b"extensions:\n    a: 1\n  b: 2\n", "not valid YAML"),
        ("goose", b"extensions:\nextensions:\n", "not valid YAML"),
        ("goose", b"extensions: {}\n", "flow style"),
        ("goose", b"{a: 1}\n", "flow style"),
        ("goose", b"extensions: &all\n  a: 1\nb: *all\n", "without changing something else"),
    ];
    let site = Site::new();
    for (app, bytes, cause) in files {
        let file = given(&site, app, bytes);
        let ran = site.melra(&["setup", "--client", app, "--write"]);
        [cause, file.to_str().unwrap(), "by hand"].into_iter().for_each(|part| assert_has(ran.error(), part));
        assert!(!ran.stderr.contains("secret"));
        assert_eq!(fs::read(&file).unwrap(), bytes);
        assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
    }
    assert!(!site.home.exists());
}

#[test]
fn links_and_modes_survive_and_no_backup_is_overwritten() {
    let site = Site::new();
    let link = site.workspace.join(".mcp.json");
    let target = site.root.join("dotfiles/mcp.json");
    symlink(&target, &link).unwrap();
    assert_has(site.melra(&["init", "--client", "claude", "--write"]).error(), "leads nowhere");
    put(&target, "{}");
    fs::set_permissions(&target, Permissions::from_mode(0o440)).unwrap();
    site.write(".mcp.json.bak", "older");
    let backup = site.workspace.join(".mcp.json.bak.1");
    assert_eq!(connect(&site, "claude")["backup"], json!(backup));
    assert!(link.is_symlink() && content(&target).contains("melra"));
    assert_eq!((mode(&target), mode(backup), site.read(".mcp.json.bak").unwrap()), (0o440, 0o440, "older".into()));

    let twin = site.root.join("twin.json");
    fs::hard_link(given(&site, "cursor", "{}"), &twin).unwrap();
    connect(&site, "cursor");
    assert_has(&content(twin), "melra");

    put(&site.root.join(".claude.json"), "{}");
    fs::remove_file(&link).and_then(|()| symlink("../.claude.json", &link)).unwrap();
    assert_has(site.melra(&["init", "--client", "claude", "--write"]).error(), "never edits");
    assert_eq!(content(link), "{}");
}

#[test]
fn a_refusal_writes_nothing_and_a_policy_is_made_only_once() {
    let mut site = Site::new();
    assert_has(site.melra(&["init", "--client", "cursr"]).error(), "lmstudio");
    assert_starts(site.melra(&["init", "--write"]).error(), "client_has_no_file");
    site.set("MELRA_POLICY", site.root.join("missing.json"));
    assert_starts(site.melra(&["init"]).error(), "policy_invalid");
    site.set("MELRA_POLICY", "");
    site.set("MELRA_WORKSPACE", "");
    site.set("HOME", site.workspace.clone());
    assert_starts(site.melra(&["setup"]).error(), "workspace_too_broad");
    let mut screen = Screen::open(&site, &["init"]);
    screen.await_text("[y/N]");
    screen.press("\n");
    screen.finish(1);
    assert!(!site.home.exists());

    site.set("HOME", site.root.clone());
    site.set("MELRA_PAYLOAD_KEY", "hidden");
    let reply = site.melra(&["init", "--mode", "enforced"]).json(0);
    assert!(text(&reply["note"]).contains("MELRA_PAYLOAD_KEY") && !reply.to_string().contains("hidden"));
    assert_eq!(keys(&reply), "client config initialized note policyPath workspace");
    let policy = content(text(&reply["policyPath"]));
    assert_eq!(site.melra(&["init"]).json(0)["config"]["mcpServers"]["melra"]["env"]["MELRA_MODE"], "enforced");
    assert_eq!(content(text(&reply["policyPath"])), policy);
}

#[test]
fn completions_know_the_commands_and_the_apps() {
    for shell in ["bash", "zsh", "fish"] {
        let ran = Site::new().melra(&["completions", shell]);
        assert!(
            ran.code == Some(0) && ran.stdout.contains("conformance") && ran.stdout.contains("lmstudio"),
            "{shell}"
        );
    }
}
