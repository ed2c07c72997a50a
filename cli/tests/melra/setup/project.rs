//! What setup does for the project's own tools.

use super::*;

#[test]
fn the_wizard_connects_a_detected_app_and_allows_the_projects_tools() {
    let mut site = Site::new();
    site.set("PATH", site.root.join("bin"));
    put(&site.root.join("bin/codex"), "");
    fs::set_permissions(site.root.join("bin/codex"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(site.root.join(".cursor")).unwrap();
    ["Cargo.toml", "Makefile"].into_iter().for_each(|mark| site.write(mark, ""));

    let mut screen = Screen::open(&site, &["setup"]);
    screen.press("codex\ny\n");
    screen.await_text("uses cargo, make");
    screen.press("\x04");
    assert_has(&screen.finish(130), "nothing was written");
    assert!(!site.home.exists() && !site.root.join(".codex").exists());

    let mut screen = Screen::open(&site, &["setup"]);
    let list = screen.await_text("Which app?");
    let words = list.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "1. Cursor config folder found 2. Codex 'codex' on PATH Other apps 3. Claude Code");
    screen.press("99\n\n\n\n");
    let shown = screen.finish(0);
    ["from 1 to 26", "Restart Cursor", "MELRA is ready."].into_iter().for_each(|part| assert_has(&shown, part));
    assert_has(&content(site.root.join(".cursor/mcp.json")), &command());
    let agent = site.serve();
    assert_eq!(agent.plan(&requests::command("make", &[]))["status"], "awaiting_approval");
    assert_eq!(agent.plan(&requests::command("go", &[]))["status"], "policy_blocked");
}

#[test]
fn without_a_terminal_the_note_says_how_to_allow_the_test_runner() {
    let site = Site::new();
    site.write("pyproject.toml", "");
    site.write("package.json", "{}");
    let policy = site.home.join("policy.json");
    let note = text(&connect(&site, "cursor")["note"]).to_owned();
    assert_has(&note, "uses pytest, python, python3, which");
    assert_has(&note, &format!("allowedCommands in {}", policy.display()));
    let status_of_pytest = || site.serve().plan(&requests::command("pytest", &[]))["status"].clone();
    assert_eq!(status_of_pytest(), "policy_blocked");

    put(&policy, content(&policy).replace("\"cat\",", "\"cat\", \"pytest\", \"python\", \"python3\","));
    assert!(!text(&connect(&site, "cursor")["note"]).contains("allowedCommands"));
    assert_eq!(status_of_pytest(), "awaiting_approval");
}

#[test]
fn a_python_environment_that_is_not_active_is_pointed_out() {
    let mut site = Site::new();
    put(&site.workspace.join(".venv/pyvenv.cfg"), "");
    assert_has(text(&connect(&site, "cursor")["note"]), "activate .venv");
    site.set("PATH", format!("{}/.venv/bin:/usr/bin", site.workspace.display()));
    assert!(!text(&connect(&site, "cursor")["note"]).contains("activate"));
}
