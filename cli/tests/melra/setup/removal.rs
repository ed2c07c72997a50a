//! Tests of `melra setup --remove`.

use super::{
    hooks::{HOOK_FILES, add_hooks, hook_file},
    *,
};
use crate::support::fixture::read_all_files_under;

fn remove(fixture: &Fixture, app: &str) -> Value {
    fixture.run_melra(&["setup", "--client", app, "--remove"]).expect_json(0)
}

/// Returns `text` as it is, and with a byte order mark and CRLF.
fn spellings(text: &str) -> [String; 2] {
    [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))]
}

#[test]
fn a_file_that_setup_made_is_deleted() {
    let mut fixture = Fixture::new();
    let elsewhere = Fixture::new();
    fixture.set_env("MELRA_HOME", &elsewhere.home);
    for &(app, ..) in APPS {
        let has_hooks = HOOK_FILES.iter().any(|(id, _)| *id == app);
        if has_hooks {
            add_hooks(&fixture, app);
        } else {
            connect_app(&fixture, app);
        }
        let reply = remove(&fixture, app);
        let files = reply["files"].as_array().unwrap();
        assert!(files.iter().all(|file| file["deleted"] == true), "{reply:#}");
        assert_eq!(files.iter().any(|file| file["hooks"] == true), has_hooks, "{reply:#}");
        assert_eq!(read_all_files_under(&fixture.root), "", "{app}");

        let again = remove(&fixture, app);
        assert_eq!((&reply["removed"], &again["removed"]), (&json!(true), &json!(false)), "{app}");
        assert_contains(as_str(&again["note"]), "nothing to remove");
    }
}

#[test]
fn without_a_backup_the_rest_of_each_format_stays_byte_for_byte() {
    let files = [
        ("zed", "// mine\n{\n\n\t\"theme\": \"夜\", // why\n\t/* last */\n\n}\n"),
        ("cursor", "{\n    \"mcpServers\": {\n        \"a\": {\"n\": 1.50} // a\n    }\n}"),
        ("cursor", "{\"mcpServers\":{\"a\":{}},\"b\":1}"),
        ("cursor", "{\n  \"mcpServers\": { // none yet\n  }\n}\n"),
        ("amp", "{ \"a\": 1 }\n"),
        ("opencode", "{\n  \"$schema\": \"mine\"\n}\n"),
        ("openclaw", "{\n  mcp: {on: true}, // c\n  name: 'it\\'s', n: 0x1F,\n}\n"),
        ("codex", "a.x = 1\nb = 'é'\na.y = 2 # c\n[mcp_servers.other]\nargs = [ ]\n# end\n"),
        ("codex", "[mcp_servers]\n"),
        ("goose", "# c\nextensions: # d\n    # é\n    dev:\n        on: yes\nz: |\n  text\n"),
        ("goose", "extensions: # none yet\nz: 1\n"),
        ("hermes", "---\nmodel: &m 'x'\nother: *m\nlist:\n- 1\n# end\n"),
        ("hermes", "# only this\n"),
    ];
    let fixture = Fixture::new();
    for (app, plain) in files {
        for old in spellings(plain) {
            let file = write_app_config(&fixture, app, &old);
            fs::remove_file(as_str(&connect_app(&fixture, app)["backup"])).unwrap();
            remove(&fixture, app);
            assert_eq!(read_text(file), old);
        }
    }
}

#[test]
fn without_a_backup_the_users_own_hooks_stay_byte_for_byte() {
    let files = [
        (
            "claude-code",
            "{\n  \"model\": \"x\",\n  \"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"mine\"}]}]}\n}\n",
        ),
        ("codex", "{\n\t\"hooks\": {\n\t\t\"PreToolUse\": [\n\t\t\t{\"hooks\": []}, // mine\n\t\t],\n\t},\n}"),
        ("gemini", "// mine\n{\n  \"theme\": \"夜\"\n}\n"),
        ("qwen", "{\"mcpServers\": {\"a\": {}}, \"hooks\": {\"Other\": []}}"),
        ("cursor", "{\n  \"version\": 1,\n  \"hooks\": {\n    \"stop\": [{\"command\": \"mine\"}]\n  }\n}\n"),
    ];
    let fixture = Fixture::new();
    for (app, plain) in files {
        for old in spellings(plain) {
            let file = hook_file(&fixture, app);
            write_with_folders(&file, &old);
            fs::remove_file(as_str(&add_hooks(&fixture, app)["hookFile"]["backup"])).unwrap();
            let new = read_text(&file);
            assert!(!old.contains('\r') || new.matches('\n').count() == new.matches("\r\n").count(), "{new:?}");
            remove(&fixture, app);
            assert_eq!(read_text(file), old);
        }
    }
}

#[test]
fn with_the_backup_even_empty_sections_come_back() {
    let files = [
        ("cursor", ""),
        ("cursor", "{}"),
        ("cursor", "// only this"),
        ("cursor", "{\"mcpServers\": {}}"),
        ("opencode", "{\n  \"model\": \"m\"\n}\n"),
        ("openclaw", "{mcp: {servers: {}}}"),
        ("codex", "a = 1"),
        ("codex", "# c\nmcp_servers = { a = { b = 1 } }\n"),
        ("hermes", "mcp_servers:\n\nmodel: x"),
    ];
    for (app, old) in files {
        let fixture = Fixture::new();
        let file = write_app_config(&fixture, app, old);
        connect_app(&fixture, app);
        remove(&fixture, app);
        assert_eq!(read_text(file), old);
    }

    let mut fixture = Fixture::new();
    let (file, old) = (hook_file(&fixture, "cursor"), "{\"hooks\": {\"stop\": []}}");
    write_with_folders(&file, old);
    add_hooks(&fixture, "cursor");
    fixture.set_env("MELRA_HOME", fixture.root.join("other"));
    add_hooks(&fixture, "cursor");
    remove(&fixture, "cursor");
    assert_eq!(read_text(file), old);
}

#[test]
fn what_the_user_changed_since_setup_stays() {
    let fixture = Fixture::new();
    let file = write_app_config(&fixture, "gemini", "{\n  \"theme\": \"a\" // old\n}\n");
    add_hooks(&fixture, "gemini");
    fs::write(&file, read_text(&file).replace("// old", "// new")).unwrap();
    remove(&fixture, "gemini");
    assert_eq!(read_text(file), "{\n  \"theme\": \"a\" // new\n}\n");

    let file = fixture.root.join(".codex/config.toml");
    connect_app(&fixture, "codex");
    fs::write(&file, read_text(&file) + "\n# mine\n[projects.a]\ntrust_level = \"trusted\"\n").unwrap();
    remove(&fixture, "codex");
    assert_eq!(read_text(file), "\n# mine\n[projects.a]\ntrust_level = \"trusted\"\n");
}

#[test]
fn an_entry_that_a_person_wrote_is_removed_too() {
    for (app, old, new) in [
        ("cursor", r#"{"mcpServers": {"melra": {"url": "x"}, "a": {}}}"#, r#"{"mcpServers": {"a": {}}}"#),
        ("opencode", r#"{"a": 1, "mcp": {"melra": {}, "servers": {"melra": {}}}}"#, r#"{"a": 1}"#),
        ("codex", "[mcp_servers]\nmelra.args = [\n 1,\n]\na.b = 1\nmelra.c = 2\n", "[mcp_servers]\na.b = 1\n"),
        ("codex", "[mcp_servers.melra.env]\nA = 1\n[b]\n[mcp_servers.melra]\nc = 1", "[b]\n"),
        (
            "hermes",
            "mcp_servers:\n  a: 1\n  melra:\n    args:\n    - x\n  # b\n  b: 2\n",
            "mcp_servers:\n  a: 1\n  # b\n  b: 2\n",
        ),
        ("hermes", "mcp_servers:\n  melra:\nb: 2\n", "b: 2\n"),
    ] {
        let fixture = Fixture::new();
        let file = write_app_config(&fixture, app, old);
        remove(&fixture, app);
        assert_eq!(read_text(file), new);
    }
}

#[test]
fn removal_needs_no_working_home_and_creates_nothing() {
    let mut fixture = Fixture::new();
    assert_eq!(remove(&fixture, "claude")["removed"], false);
    assert_eq!(fs::read_dir(&fixture.root).unwrap().count(), 1);

    add_hooks(&fixture, "claude-code");
    fs::remove_dir_all(&fixture.home).unwrap();
    fs::write(&fixture.home, "").unwrap();
    fixture.set_policy("{");
    fixture.set_env("MELRA_MODE", "unknown");
    let shown = PtySession::open(&fixture, &["setup", "--client", "claude", "--remove"]).finish(0);
    assert_contains(&shown, "settings.json, which held only MELRA's hooks");
    assert_contains(&shown, ".mcp.json, which held only MELRA's entry");
    assert_eq!(read_all_files_under(&fixture.root), "{");

    assert_contains(fixture.run_melra(&["setup", "--remove"]).expect_error(), "--client");
    assert_starts_with(
        fixture.run_melra(&["init", "--client", "generic", "--remove"]).expect_error(),
        "client_has_no_file",
    );
}

#[test]
fn a_broken_file_stays_and_does_not_keep_the_hooks_in_another() {
    let fixture = Fixture::new();
    add_hooks(&fixture, "codex");
    let file = write_app_config(&fixture, "codex", "[mcp_servers.melra");
    let output = fixture.run_melra(&["setup", "--client", "codex", "--remove"]);
    for part in ["held only MELRA's hooks", "client_config_refused", "not valid TOML"] {
        assert_contains(output.expect_error(), part);
    }
    assert!(read_text(file) == "[mcp_servers.melra" && !hook_file(&fixture, "codex").exists());

    write_with_folders(&hook_file(&fixture, "opencode"), "// mine");
    assert_eq!(remove(&fixture, "opencode")["removed"], false);
    assert_eq!(read_text(hook_file(&fixture, "opencode")), "// mine");
}
