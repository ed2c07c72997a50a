//! Tests of setup when the app already has an entry for MELRA.

use super::*;

/// Returns the environment variables of MELRA's entry in Cursor's configuration.
fn read_cursor_variables(fixture: &Fixture) -> Value {
    let document: Value = serde_json::from_str(&read_text(fixture.root.join(".cursor/mcp.json"))).unwrap();
    document["mcpServers"]["melra"]["env"].clone()
}

/// Gives Cursor an entry for MELRA with these environment variables and a command that does not exist.
fn write_cursor_entry(fixture: &Fixture, env: Value) {
    write_app_config(fixture, "cursor", json!({"mcpServers": {"melra": {"command": "gone", "env": env}}}).to_string());
}

#[test]
fn an_older_entry_is_updated_and_keeps_what_the_user_added() {
    let mut fixture = Fixture::new();
    fixture.set_env("PATH", "/usr/bin");

    let files = [
        (
            "cursor",
            r#"{"mcpServers": {"melra": {"command": "gone", /* KEEP */ "args": ["--mode", "enforced"], "env": {"KEEP": "1", "MELRA_WORKSPACE": "/old"}}}}"#,
        ),
        (
            "opencode",
            r#"{"mcp": {"servers": {"melra": {"KEEP": 1, "command": ["gone"], "environment": {"KEEP": "1", "MELRA_MODE": "enforced", "MELRA_WORKSPACE": "/old"}}}}}"#,
        ),
        (
            "codex",
            "[mcp_servers.melra]\r\ncommand = 'gone' # KEEP\r\nenv = { KEEP = '1', MELRA_MODE = 'enforced', MELRA_WORKSPACE = '/old' }\r\n[z]\r\n",
        ),
        (
            "codex",
            "[mcp_servers.melra]\ncommand = 'gone' # KEEP\n[mcp_servers.melra.env]\nKEEP = '1'\nMELRA_MODE = 'enforced'\nMELRA_WORKSPACE = '/old'",
        ),
        (
            "hermes",
            "mcp_servers:\n  melra:\n    command: gone # KEEP\n    args:\n    - gone\n    # KEEP\n    env:\n      MELRA_MODE: enforced\n      MELRA_WORKSPACE: /old\n",
        ),
        (
            "goose",
            "extensions:\n  melra:\n    cmd: gone # KEEP\n    args: [gone] # KEEP\n    envs: {MELRA_MODE: enforced, MELRA_WORKSPACE: /old}\n",
        ),
    ];
    for (app, old) in files {
        let file = write_app_config(&fixture, app, old);
        let output = fixture.run_melra(&["init", "--client", app, "--write"]);
        assert_contains(as_str(&output.expect_json(0)["note"]), "was for the workspace /old");
        let new = read_text(file);
        let counts = ["KEEP", "enforced", "gone", "/old", "MELRA_HOME"].map(|word| new.matches(word).count());
        assert_eq!(counts, [2, 1, 0, 0, 1], "{new}");
    }

    fixture.run_melra(&["init", "--client", "continue", "--write", "--mode", "enforced"]).expect_json(0);
    assert_eq!(connect_app(&fixture, "continue")["unchanged"], true);
}

#[test]
fn a_rerun_keeps_the_home_and_the_policy_that_the_shell_does_not_name() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOME", "");

    let home = fixture.root.join("data");
    let strict = fixture.root.join("strict.json");
    write_with_folders(&home.join("policy.json"), "{}");
    write_with_folders(&strict, "{}");
    let env = json!({"MELRA_HOME": home, "MELRA_POLICY": strict});
    let file = write_app_config(
        &fixture,
        "cursor",
        json!({"mcpServers": {"melra": {"command": "gone", "env": env}}}).to_string(),
    );
    let after_setup = |fixture: &Fixture, remark| {
        assert_contains(as_str(&connect_app(fixture, "cursor")["note"]), remark);
        let document: Value = serde_json::from_str(&read_text(&file)).unwrap();
        ["MELRA_HOME", "MELRA_POLICY"].map(|name| PathBuf::from(as_str(&document["mcpServers"]["melra"]["env"][name])))
    };

    assert_eq!(after_setup(&fixture, "keeps its policy"), [home, strict.clone()]);
    fixture.set_env("MELRA_HOME", fixture.home.clone());
    assert_eq!(after_setup(&fixture, "was for the home"), [fixture.home.clone(), strict.clone()]);
    fs::remove_file(strict).unwrap();
    assert_eq!(after_setup(&fixture, "was for the policy"), [fixture.home.clone(), fixture.home.join("policy.json")]);
}

#[test]
fn values_that_the_user_changed_stay_in_every_app() {
    let mut fixture = Fixture::new();
    fixture.set_env("PATH", "/first/bin");

    for &(app, file, _) in APPS {
        connect_app(&fixture, app);
        let file = fixture.root.join(file);
        let mut tuned = read_text(&file);
        for (usual, own) in [
            ("\"30000\"", "\"9000\""),
            ("= 30000", "= 5000"),
            ("\"1\"", "\"0\""),
            (" 1200", " 3000"),
            ("/first/bin", "/my/own/bin"),
        ] {
            tuned = tuned.replace(usual, own);
        }
        write_with_folders(&file, &tuned);

        for _ in 0..2 {
            let reply = connect_app(&fixture, app);
            assert_eq!(read_text(&file), tuned, "{app}");
            assert_eq!(reply["unchanged"], true, "{app}");
            assert_contains(&reply["config"].to_string(), "9000");
            assert_contains(as_str(&reply["note"]), "keeps its PATH");
        }
    }
}

#[test]
fn a_path_that_setup_saved_follows_the_shell() {
    let mut fixture = Fixture::new();
    for path in ["/first/bin", "/project/.venv/bin:/first/bin", "/first/bin"] {
        fixture.set_env("PATH", path);
        assert_eq!(connect_app(&fixture, "cursor")["written"], true);
        assert_eq!(read_cursor_variables(&fixture)["PATH"], path);
        assert_eq!(connect_app(&fixture, "cursor")["unchanged"], true);
    }

    write_cursor_entry(&fixture, json!({"MELRA_HOME": fixture.root.join("colleague"), "PATH": "/colleague/bin"}));
    assert_contains(as_str(&connect_app(&fixture, "cursor")["note"]), "PATH is now this shell's");
    assert_eq!(read_cursor_variables(&fixture)["PATH"], "/first/bin");
}

#[test]
fn a_short_timeout_is_kept_and_pointed_out_unless_setup_wrote_it() {
    let fixture = Fixture::new();
    let doctors_note = || fixture.run_melra(&["doctor"]).expect_json(0)["clients"][0]["note"].clone();
    let file = write_app_config(&fixture, "goose", "extensions:\n  melra:\n    cmd: gone\n    timeout: 300\n");
    assert_contains(as_str(&doctors_note()), "no reply limit");
    connect_app(&fixture, "goose");
    assert_contains(&read_text(&file), "timeout: 1200\n");
    assert_eq!(doctors_note(), Value::Null);

    write_with_folders(&file, read_text(&file).replace("timeout: 1200", "timeout: 300"));
    let reply = connect_app(&fixture, "goose");
    assert_eq!(reply["unchanged"], true);
    assert_contains(as_str(&reply["note"]), "keeps its timeout");
    assert_contains(as_str(&doctors_note()), "timeout ends before");
}

#[test]
fn the_wizard_and_the_checks_are_about_the_home_that_the_entry_keeps() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOME", "");

    fixture.write_file("Cargo.toml", "");
    let kept = fixture.root.join("data");
    fs::create_dir(&kept).unwrap();
    fs::set_permissions(&kept, Permissions::from_mode(0o755)).unwrap();
    write_cursor_entry(&fixture, json!({"MELRA_HOME": kept}));

    let mut terminal = PtySession::open(&fixture, &["setup"]);
    terminal.type_keys("cursor\ny\nn\nn\ny\n");
    assert_contains(&terminal.finish(0), &format!("chmod 700 {}", kept.display()));
    assert!(!fixture.root.join(".melra").exists());
    let env = read_cursor_variables(&fixture);
    assert_eq!(env["MELRA_POLICY"], json!(kept.join("policy.json")));
    for (name, value) in env.as_object().unwrap() {
        fixture.set_env(name, as_str(value));
    }
    assert_eq!(fixture.serve().plan(&requests::terminal_run("cargo", &["test"]))["status"], "awaiting_approval");
}

#[test]
fn the_advice_and_the_checks_are_about_the_policy_and_the_mode_that_the_entry_keeps() {
    let fixture = Fixture::new();
    fixture.write_file("Cargo.toml", "");
    let strict = fixture.root.join("strict.json");
    write_with_folders(&strict, "{}");
    write_cursor_entry(&fixture, json!({"MELRA_POLICY": strict, "MELRA_MODE": "enforced"}));
    let setup = || fixture.run_melra(&["setup", "--client", "cursor", "--write"]);
    let reply: Value = serde_json::from_str(&setup().stdout).unwrap();
    assert_contains(as_str(&reply["note"]), &format!("allowedCommands in {}", strict.display()));
    assert_eq!(reply["mode"], "enforced");

    write_with_folders(&strict, r#"{"mutation": "deny"}"#);
    assert_eq!(setup().expect_json(1)["ready"], false);
}

#[test]
fn a_home_that_the_app_fills_in_is_left_to_it() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HOME", "");

    write_cursor_entry(&fixture, json!({"MELRA_HOME": "${userHome}/data"}));
    assert_contains(as_str(&connect_app(&fixture, "cursor")["note"]), "Only the app can resolve");
    let env = read_cursor_variables(&fixture);
    assert_eq!(env["MELRA_HOME"], "${userHome}/data");
    assert_eq!(env.get("MELRA_POLICY"), None);
    assert!(!fixture.root.join(".melra").exists());
    assert_eq!(fs::read_dir(&fixture.workspace).unwrap().count(), 0);
}
