//! Tests of what setup does for a project's own tools.

use super::*;

#[test]
fn the_wizard_connects_a_detected_app_and_allows_the_projects_tools() {
    let mut fixture = Fixture::new();
    fixture.set_env("PATH", fixture.root.join("bin"));

    write_with_folders(&fixture.root.join("bin/codex"), "");
    fs::set_permissions(fixture.root.join("bin/codex"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(fixture.root.join(".cursor")).unwrap();
    for project_file in ["Cargo.toml", "Makefile"] {
        fixture.write_file(project_file, "");
    }

    let mut terminal = PtySession::open(&fixture, &["setup"]);
    terminal.type_keys("codex\ny\nn\nn\n");
    terminal.await_text("uses cargo, make");
    terminal.type_keys("\x04");
    assert_contains(&terminal.finish(130), "nothing was written");
    assert!(!fixture.home.exists() && !fixture.root.join(".codex").exists());

    let mut terminal = PtySession::open(&fixture, &["setup"]);
    let list = terminal.await_text("Which app?");
    let words = list.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&words, "1. Cursor config folder found 2. Codex 'codex' on PATH Other apps 3. Claude Code");
    terminal.type_keys("99\n\n\nn\nn\n\n");
    let shown = terminal.finish(0);
    for part in ["from 1 to 26", "Restart Cursor", "MELRA is ready."] {
        assert_contains(&shown, part);
    }
    assert_contains(&read_text(fixture.root.join(".cursor/mcp.json")), &melra_path());

    let agent = fixture.serve();
    assert_eq!(agent.plan(&requests::terminal_run("make", &[]))["status"], "awaiting_approval");
    assert_eq!(agent.plan(&requests::terminal_run("go", &[]))["status"], "policy_blocked");
}

#[test]
fn without_a_terminal_the_note_says_how_to_allow_the_test_runner() {
    let fixture = Fixture::new();
    fixture.write_file("pyproject.toml", "");
    fixture.write_file("package.json", "{}");
    let policy = fixture.home.join("policy.json");
    let note = as_str(&connect_app(&fixture, "cursor")["note"]).to_owned();
    assert_contains(&note, "uses pytest, python, python3, which");
    assert_contains(&note, &format!("allowedCommands in {}", policy.display()));
    let status_of_pytest = || fixture.serve().plan(&requests::terminal_run("pytest", &[]))["status"].clone();
    assert_eq!(status_of_pytest(), "policy_blocked");

    write_with_folders(
        &policy,
        read_text(&policy).replace("\"cat\",", "\"cat\", \"pytest\", \"python\", \"python3\","),
    );
    assert!(!as_str(&connect_app(&fixture, "cursor")["note"]).contains("allowedCommands"));
    assert_eq!(status_of_pytest(), "awaiting_approval");
}

#[test]
fn a_python_environment_that_is_not_active_is_pointed_out() {
    let mut fixture = Fixture::new();
    write_with_folders(&fixture.workspace.join(".venv/pyvenv.cfg"), "");
    assert_contains(as_str(&connect_app(&fixture, "cursor")["note"]), "activate .venv");
    fixture.set_env("PATH", format!("{}/.venv/bin:/usr/bin", fixture.workspace.display()));
    assert!(!as_str(&connect_app(&fixture, "cursor")["note"]).contains("activate"));
}

#[test]
fn a_new_policy_protects_secrets_and_is_auto_only_if_the_person_says_so() {
    let policy_of =
        |fixture: &Fixture| serde_json::from_str::<Value>(&read_text(fixture.home.join("policy.json"))).unwrap();
    let unasked = Fixture::new();
    unasked.run_melra(&["init"]).expect_json(0);
    assert_eq!(policy_of(&unasked)["mutations"], "confirm");
    unasked.write_file(".env", "A=1");
    assert_eq!(unasked.serve().plan(&requests::file_read(".env"))["status"], "awaiting_approval");
    assert_contains(as_str(&unasked.run_melra(&["init", "--auto"]).expect_json(0)["note"]), "stays as it is");
    assert_eq!(policy_of(&unasked)["mutations"], "confirm");

    let (by_flag, by_wizard) = (Fixture::new(), Fixture::new());
    by_flag.write_file("Makefile", "");
    for _ in 0..2 {
        assert!(!by_flag.run_melra(&["init", "--auto"]).expect_json(0).to_string().contains("allowedCommands"));
    }
    let mut terminal = PtySession::open(&by_wizard, &["setup"]);
    terminal.type_keys("cursor\n\nn\n");
    terminal.await_text("Use auto (recommended)? [Y/n]");
    terminal.type_keys("\n");
    terminal.finish(0);
    for policy in [policy_of(&by_flag), policy_of(&by_wizard)] {
        assert_eq!((as_str(&policy["mutations"]), as_str(&policy["secrets"])), ("auto", "protect"));
        assert_eq!(policy.get("allowedCommands"), None);
    }
}
