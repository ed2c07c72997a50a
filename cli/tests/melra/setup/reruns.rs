//! Setup, when the app already has an entry.

use super::*;

fn cursor_variables(site: &Site) -> Value {
    let document: Value = serde_json::from_str(&content(site.root.join(".cursor/mcp.json"))).unwrap();
    document["mcpServers"]["melra"]["env"].clone()
}

fn given_cursor_variables(site: &Site, env: Value) {
    given(site, "cursor", json!({"mcpServers": {"melra": {"command": "gone", "env": env}}}).to_string());
}

#[test]
fn an_older_entry_is_updated_and_keeps_what_the_user_added() {
    let mut site = Site::new();
    site.set("PATH", "/usr/bin");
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
        let file = given(&site, app, old);
        let ran = site.melra(&["init", "--client", app, "--write"]);
        assert_has(text(&ran.json(0)["note"]), "was for the workspace /old");
        let new = content(file);
        let counts = ["KEEP", "enforced", "gone", "/old", "MELRA_HOME"].map(|word| new.matches(word).count());
        assert_eq!(counts, [2, 1, 0, 0, 1], "{new}");
    }
    site.melra(&["init", "--client", "continue", "--write", "--mode", "enforced"]).json(0);
    assert_eq!(connect(&site, "continue")["unchanged"], true);
}

#[test]
fn a_rerun_keeps_the_home_and_the_policy_that_the_shell_does_not_name() {
    let mut site = Site::new();
    site.set("MELRA_HOME", "");
    let home = site.root.join("data");
    let strict = site.root.join("strict.json");
    put(&home.join("policy.json"), "{}");
    put(&strict, "{}");
    let env = json!({"MELRA_HOME": home, "MELRA_POLICY": strict});
    let file = given(&site, "cursor", json!({"mcpServers": {"melra": {"command": "gone", "env": env}}}).to_string());
    let after_setup = |site: &Site, remark| {
        assert_has(text(&connect(site, "cursor")["note"]), remark);
        let document: Value = serde_json::from_str(&content(&file)).unwrap();
        ["MELRA_HOME", "MELRA_POLICY"].map(|name| PathBuf::from(text(&document["mcpServers"]["melra"]["env"][name])))
    };
    assert_eq!(after_setup(&site, "keeps its policy"), [home, strict.clone()]);
    site.set("MELRA_HOME", site.home.clone());
    assert_eq!(after_setup(&site, "was for the home"), [site.home.clone(), strict.clone()]);
    fs::remove_file(strict).unwrap();
    assert_eq!(after_setup(&site, "was for the policy"), [site.home.clone(), site.home.join("policy.json")]);
}

#[test]
fn values_that_the_user_changed_stay_in_every_app() {
    let mut site = Site::new();
    site.set("PATH", "/first/bin");
    for &(app, file, _) in APPS {
        connect(&site, app);
        let file = site.root.join(file);
        let mut tuned = content(&file);
        for (usual, own) in [
            ("\"30000\"", "\"9000\""),
            ("= 30000", "= 5000"),
            ("\"1\"", "\"0\""),
            (" 1200", " 3000"),
            ("/first/bin", "/my/own/bin"),
        ] {
            tuned = tuned.replace(usual, own);
        }
        put(&file, &tuned);
        for _ in 0..2 {
            let reply = connect(&site, app);
            assert_eq!(content(&file), tuned, "{app}");
            assert_eq!(reply["unchanged"], true, "{app}");
            assert_has(&reply["config"].to_string(), "9000");
            assert_has(text(&reply["note"]), "keeps its PATH");
        }
    }
}

#[test]
fn a_path_that_setup_saved_follows_the_shell() {
    let mut site = Site::new();
    for path in ["/first/bin", "/project/.venv/bin:/first/bin", "/first/bin"] {
        site.set("PATH", path);
        assert_eq!(connect(&site, "cursor")["written"], true);
        assert_eq!(cursor_variables(&site)["PATH"], path);
        assert_eq!(connect(&site, "cursor")["unchanged"], true);
    }
    given_cursor_variables(&site, json!({"MELRA_HOME": site.root.join("colleague"), "PATH": "/colleague/bin"}));
    assert_has(text(&connect(&site, "cursor")["note"]), "PATH is now this shell's");
    assert_eq!(cursor_variables(&site)["PATH"], "/first/bin");
}

#[test]
fn a_short_timeout_is_kept_and_pointed_out_unless_setup_wrote_it() {
    let site = Site::new();
    let doctors_note = || site.melra(&["doctor"]).json(0)["clients"][0]["note"].clone();
    let file = given(&site, "goose", "extensions:\n  melra:\n    cmd: gone\n    timeout: 300\n");
    assert_has(text(&doctors_note()), "no reply limit");
    connect(&site, "goose");
    assert_has(&content(&file), "timeout: 1200\n");
    assert_eq!(doctors_note(), Value::Null);

    put(&file, content(&file).replace("timeout: 1200", "timeout: 300"));
    let reply = connect(&site, "goose");
    assert_eq!(reply["unchanged"], true);
    assert_has(text(&reply["note"]), "keeps its timeout");
    assert_has(text(&doctors_note()), "timeout ends before");
}

#[test]
fn the_wizard_and_the_checks_are_about_the_home_that_the_entry_keeps() {
    let mut site = Site::new();
    site.set("MELRA_HOME", "");
    site.write("Cargo.toml", "");
    let kept = site.root.join("data");
    fs::create_dir(&kept).unwrap();
    fs::set_permissions(&kept, Permissions::from_mode(0o755)).unwrap();
    given_cursor_variables(&site, json!({"MELRA_HOME": kept}));

    let mut screen = Screen::open(&site, &["setup"]);
    screen.press("cursor\ny\ny\n");
    assert_has(&screen.finish(0), &format!("chmod 700 {}", kept.display()));
    assert!(!site.root.join(".melra").exists());
    let env = cursor_variables(&site);
    assert_eq!(env["MELRA_POLICY"], json!(kept.join("policy.json")));
    for (name, value) in env.as_object().unwrap() {
        site.set(name, text(value));
    }
    assert_eq!(site.serve().plan(&requests::command("cargo", &["test"]))["status"], "awaiting_approval");
}

#[test]
fn the_advice_and_the_checks_are_about_the_policy_and_the_mode_that_the_entry_keeps() {
    let site = Site::new();
    site.write("Cargo.toml", "");
    let strict = site.root.join("strict.json");
    put(&strict, "{}");
    given_cursor_variables(&site, json!({"MELRA_POLICY": strict, "MELRA_MODE": "enforced"}));
    let setup = || site.melra(&["setup", "--client", "cursor", "--write"]);
    let reply: Value = serde_json::from_str(&setup().stdout).unwrap();
    assert_has(text(&reply["note"]), &format!("allowedCommands in {}", strict.display()));
    assert_eq!(reply["mode"], "enforced");

    put(&strict, r#"{"mutation": "deny"}"#);
    assert_eq!(setup().json(1)["ready"], false);
}

#[test]
fn a_home_that_the_app_fills_in_is_left_to_it() {
    let mut site = Site::new();
    site.set("MELRA_HOME", "");
    given_cursor_variables(&site, json!({"MELRA_HOME": "${userHome}/data"}));
    assert_has(text(&connect(&site, "cursor")["note"]), "Only the app can resolve");
    let env = cursor_variables(&site);
    assert_eq!(env["MELRA_HOME"], "${userHome}/data");
    assert_eq!(env.get("MELRA_POLICY"), None);
    assert!(!site.root.join(".melra").exists());
    assert_eq!(fs::read_dir(&site.workspace).unwrap().count(), 0);
}
