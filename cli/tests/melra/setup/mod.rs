//! Tests of `melra setup`, `init` and `completions`. The fixture's root folder serves as the user's home.

mod hooks;
mod project;
mod removal;
mod reruns;

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::{fixture::MELRA_BINARY, pty::PtySession, requests::file_write, *};

/// Each supported app, with the path of its configuration file from the user's home, and the JSON pointer to MELRA's
/// entry in that file.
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

/// Runs `melra init --write` for an app, which must succeed, and returns its reply.
fn connect_app(fixture: &Fixture, app: &str) -> Value {
    fixture.run_melra(&["init", "--client", app, "--write"]).expect_json(0)
}

/// Writes a file, creating its folders first.
fn write_with_folders(file: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}

/// Writes an app's configuration file, and returns its path.
fn write_app_config(fixture: &Fixture, app: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let (_, path, _) = APPS.iter().find(|(id, ..)| *id == app).unwrap();
    let file = fixture.root.join(path);
    write_with_folders(&file, content);
    file
}

/// Reads a text file that must exist.
fn read_text(file: impl AsRef<Path>) -> String {
    fs::read_to_string(file).unwrap()
}

/// Returns a file's permission bits.
fn permission_bits(file: impl AsRef<Path>) -> u32 {
    fs::metadata(file).unwrap().permissions().mode() & 0o777
}

/// Returns the path of the binary under test, as setup writes it into an app's entry.
fn melra_path() -> String {
    fs::canonicalize(MELRA_BINARY).unwrap().display().to_string()
}

#[test]
fn every_app_gets_its_entry_in_its_file_once() {
    let mut fixture = Fixture::new();
    fixture.set_env("PATH", "/opt/my tools/bin:/usr/bin");

    let policy = fixture.home.join("policy.json");
    let command = melra_path();
    let env = json!({
        "MELRA_WORKSPACE": fixture.workspace, "MELRA_HOME": fixture.home, "MELRA_POLICY": policy,
        "MELRA_HARNESS_TOOLS": "1", "MELRA_MAX_REPLY_CHARS": "30000", "PATH": "/opt/my tools/bin:/usr/bin",
    });

    for &(app, file, pointer) in APPS {
        let file = fixture.root.join(file);
        let first = connect_app(&fixture, app);
        assert_eq!((&first["configPath"], &first["written"]), (&json!(file), &json!(true)), "{app}");
        let written = read_text(&file);

        let standard = json!({"command": command, "args": ["serve"], "env": env});
        let expected = match app {
            "vscode" | "droid" => requests::merge(standard, json!({"type": "stdio"})),
            "copilot" => requests::merge(standard, json!({"type": "local", "tools": ["*"]})),
            "continue" => requests::merge(standard, json!({"name": "melra"})),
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
        let expected = requests::merge(expected, timeout);

        if app == "codex" {
            let start = format!("[mcp_servers.melra]\ncommand = {command:?}\nargs = [\"serve\"]\n");
            assert_starts_with(&written, &format!("{start}tool_timeout_sec = 1200\n\n[mcp_servers.melra.env]\n"));
            assert_contains(&written, "\n[mcp_servers.melra.tools.read_file]\noutput_token_limit = 30000\n");
        } else {
            // One parser serves for both formats, because JSON is YAML too.
            let document: Value = yaml_serde::from_str(&written).unwrap();
            assert_eq!(document.pointer(pointer), Some(&expected), "{app}");
            assert_eq!(document.get("$schema").is_some(), app == "opencode");
        }

        assert!(first["config"] == written || first["config"] == serde_json::from_str::<Value>(&written).unwrap());
        assert_eq!((&connect_app(&fixture, app)["unchanged"], read_text(&file)), (&json!(true), written), "{app}");
        assert!(!file.with_added_extension("bak").exists());
    }

    assert_eq!((permission_bits(&fixture.home), permission_bits(policy)), (0o700, 0o600));
    let doctor = fixture.run_melra(&["doctor"]).expect_json(0);
    let is_healthy = |client: &&Value| {
        client["command"] == command && client["problems"] == json!([]) && client.get("note").is_none()
    };
    assert_eq!(doctor["clients"].as_array().unwrap().iter().filter(is_healthy).count(), 25);
}

#[test]
fn each_app_is_found_where_its_variables_put_it() {
    let mut fixture = Fixture::new();
    for name in ["XDG_CONFIG_HOME", "GEMINI_CLI_HOME", "QWEN_HOME", "FACTORY_HOME_OVERRIDE"] {
        fixture.set_env(name, fixture.root.join(name));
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
        connect_app(&fixture, app);
        assert_contains(&read_text(fixture.root.join(file)), "MELRA_HOME");
    }
    assert!(!fixture.root.join(".config").exists() && !fixture.root.join(".gemini").exists());
    assert_eq!(fixture.run_melra(&["doctor"]).expect_json(0)["clients"].as_array().unwrap().len(), 8);
}

#[test]
fn the_note_says_what_an_app_needs_besides() {
    let fixture = Fixture::new();
    let note = |app| as_str(&connect_app(&fixture, app)["note"]).to_owned();
    assert_contains(&note("codex"), "default_tools_approval_mode = \"approve\"");
    assert_contains(&note("copilot"), "COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES");
    assert_contains(&note("qwen"), "MELRA_MAX_REPLY_CHARS to 25000");
    assert_contains(&note("gemini"), "trusted folder");
    assert_contains(&note("claude-code"), "keep .mcp.json out of version control");
    assert!(!note("cursor").contains("version control"));
}

#[test]
fn an_agent_cannot_change_any_file_that_setup_writes() {
    let relocations: [&[(&str, &str)]; 5] = [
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
    for variables in relocations {
        let mut fixture = Fixture::new();
        let user = fixture.workspace.join("user");
        fixture.set_env("HOME", &user);
        for (name, place) in variables {
            let base = if *name == "CODEX_HOME" { Path::new("~") } else { &user };
            fixture.set_env(name, base.join(place));
        }
        let is_set = |name| variables.iter().any(|(variable, _)| *variable == name);
        let mut others = Vec::new();
        if is_set("XDG_CONFIG_HOME") {
            others = vec!["c/amp/settings.jsonc", "c/kilo/kilo.json", "studio/mcp.json"];
            for file in &others {
                write_with_folders(&user.join(file), "");
            }
            write_with_folders(
                &user.join(".lmstudio-home-pointer"),
                format!("\u{feff}{}\r\n", user.join("studio").display()),
            );
        }

        let files: Vec<_> =
            APPS.iter().map(|(app, ..)| as_str(&connect_app(&fixture, app)["configPath"]).to_owned()).collect();
        for place in variables.iter().map(|(_, place)| place).chain(&others) {
            assert!(files.iter().any(|file| Path::new(file).starts_with(user.join(place))), "{place}");
        }

        let agent = fixture.serve();
        for file in &files {
            assert_starts_with(as_str(&agent.run(&file_write(file, "{}"))["task"]["error"]), "path_harness_config");
            assert_contains(&read_text(file), "MELRA_HOME");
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

    let fixture = Fixture::new();
    for (app, plain, part) in files {
        for (bom, newline) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let old = format!("{bom}{}", plain.replace('\n', newline));
            let file = write_app_config(&fixture, app, &old);
            let reply = connect_app(&fixture, app);
            let new = read_text(&file);
            assert_eq!(read_text(as_str(&reply["backup"])), old);
            // Setup only inserts text, so the old characters must all appear in the new file, in order.
            let mut rest = new.chars();
            let keeps_old_text = old.chars().all(|old_char| rest.any(|new_char| new_char == old_char));
            assert!(new.starts_with(bom) && keeps_old_text, "{old:?} became {new:?}");
            if plain.contains('\n') {
                assert_contains(&new, &part.replace('\n', newline));
                assert_eq!(new.matches('\n').count(), new.matches(newline).count(), "{new:?}");
            }
            assert_eq!(connect_app(&fixture, app)["unchanged"], true, "{new}");
        }
    }
}

#[test]
fn an_entry_that_connects_to_a_url_is_not_mixed_with_a_command() {
    let fixture = Fixture::new();
    let old = r#"{"mcpServers": {"melra": {"type": "http", "url": "http://127.0.0.1:7457/mcp"}}}"#;
    let file = write_app_config(&fixture, "cursor", old);
    assert_contains(fixture.run_melra(&["init", "--client", "cursor", "--write"]).expect_error(), "connects to a URL");
    assert_eq!(read_text(file), old);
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

    let fixture = Fixture::new();
    for (app, bytes, cause) in files {
        let file = write_app_config(&fixture, app, bytes);
        let output = fixture.run_melra(&["setup", "--client", app, "--write"]);
        for part in [cause, file.to_str().unwrap(), "by hand"] {
            assert_contains(output.expect_error(), part);
        }
        assert!(!output.stderr.contains("secret"));
        assert_eq!(fs::read(&file).unwrap(), bytes);
        assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
    }
    assert!(!fixture.home.exists());
}

#[test]
fn links_and_modes_survive_and_no_backup_is_overwritten() {
    let fixture = Fixture::new();
    let link = fixture.workspace.join(".mcp.json");
    let target = fixture.root.join("dotfiles/mcp.json");
    symlink(&target, &link).unwrap();
    assert_contains(fixture.run_melra(&["init", "--client", "claude", "--write"]).expect_error(), "leads nowhere");

    write_with_folders(&target, "{}");
    fs::set_permissions(&target, Permissions::from_mode(0o440)).unwrap();
    fixture.write_file(".mcp.json.bak", "older");
    let backup = fixture.workspace.join(".mcp.json.bak.1");
    assert_eq!(connect_app(&fixture, "claude")["backup"], json!(backup));
    assert!(link.is_symlink() && read_text(&target).contains("melra"));
    assert_eq!(
        (permission_bits(&target), permission_bits(backup), fixture.read_file(".mcp.json.bak").unwrap()),
        (0o440, 0o440, "older".into())
    );

    let twin = fixture.root.join("twin.json");
    fs::hard_link(write_app_config(&fixture, "cursor", "{}"), &twin).unwrap();
    connect_app(&fixture, "cursor");
    assert_contains(&read_text(twin), "melra");

    write_with_folders(&fixture.root.join(".claude.json"), "{}");
    fs::remove_file(&link).unwrap();
    symlink("../.claude.json", &link).unwrap();
    assert_contains(fixture.run_melra(&["init", "--client", "claude", "--write"]).expect_error(), "never edits");
    assert_eq!(read_text(link), "{}");
}

#[test]
fn a_refusal_writes_nothing_and_a_policy_is_made_only_once() {
    let mut fixture = Fixture::new();
    assert_contains(fixture.run_melra(&["init", "--client", "cursr"]).expect_error(), "lmstudio");
    assert_starts_with(fixture.run_melra(&["init", "--write"]).expect_error(), "client_has_no_file");
    fixture.set_env("MELRA_POLICY", fixture.root.join("missing.json"));
    assert_starts_with(fixture.run_melra(&["init"]).expect_error(), "policy_invalid");

    fixture.set_env("MELRA_POLICY", "");
    fixture.set_env("MELRA_WORKSPACE", "");
    fixture.set_env("HOME", fixture.workspace.clone());
    assert_starts_with(fixture.run_melra(&["setup"]).expect_error(), "workspace_too_broad");
    let mut terminal = PtySession::open(&fixture, &["init"]);
    terminal.await_text("[y/N]");
    terminal.type_keys("\n");
    terminal.finish(1);
    assert!(!fixture.home.exists());

    fixture.set_env("HOME", fixture.root.clone());
    fixture.set_env("MELRA_PAYLOAD_KEY", "hidden");
    let reply = fixture.run_melra(&["init", "--mode", "enforced"]).expect_json(0);
    assert!(as_str(&reply["note"]).contains("MELRA_PAYLOAD_KEY") && !reply.to_string().contains("hidden"));
    assert_eq!(sorted_keys(&reply), "client config initialized note policyPath workspace");
    let policy = read_text(as_str(&reply["policyPath"]));
    assert_eq!(
        fixture.run_melra(&["init"]).expect_json(0)["config"]["mcpServers"]["melra"]["env"]["MELRA_MODE"],
        "enforced"
    );
    assert_eq!(read_text(as_str(&reply["policyPath"])), policy);
}

#[test]
fn completions_know_the_commands_and_the_apps() {
    for shell in ["bash", "zsh", "fish"] {
        let output = Fixture::new().run_melra(&["completions", shell]);
        assert!(
            output.code == Some(0) && output.stdout.contains("conformance") && output.stdout.contains("lmstudio"),
            "{shell}"
        );
    }
}
