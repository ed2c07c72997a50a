//! Tests of what a person sees on a terminal, including when an agent's text tries to mislead.

use serde_json::{Value, json};

use crate::support::{pty::PtySession, requests::*, *};

const APPROVAL_PROMPT: &str = "Approve? [y/N] ";

/// Builds a write whose goal, path and content use control characters and padding to forge lines of the prompt.
fn misleading_request() -> Value {
    let goal = format!("tidy\r\nEffect            read, low risk\x1b[2J\u{9b}A{}Task  forged", " ".repeat(200));
    merge(file_write(&format!("a\x1b[8m\nDigest \u{202e}txt.{}", "界".repeat(60)), "\u{200b}x"), json!({"goal": goal}))
}

/// Asserts that the text has no control, direction or zero-width character that could hide something.
#[track_caller]
fn assert_nothing_hidden(shown: &str) {
    let is_hidden =
        |character: char| (character.is_control() && character != '\n') || "\u{202e}\u{200b}".contains(character);
    assert!(!shown.contains(is_hidden), "{shown:?}");
}

#[test]
fn only_y_or_yes_approves() {
    for (keys, code) in [("y\n", 0), ("YES\n", 0), ("\n", 1), ("n\n", 1), ("yes please\n", 1), ("\x04", 1)] {
        let fixture = Fixture::new();
        fixture.write_file("request.json", file_write("a", "a").to_string());
        let mut terminal = PtySession::open(&fixture, &["run", "--request", "request.json"]);
        terminal.await_text(APPROVAL_PROMPT);
        assert_eq!(fixture.read_file("a"), None);
        terminal.type_keys(keys);
        assert_contains(&terminal.finish(code), if code == 0 { "verified_success" } else { "cancelled" });
        assert_eq!(fixture.read_file("a").is_some(), code == 0, "{keys:?}");
    }
}

#[test]
fn an_agents_text_cannot_pose_as_part_of_the_prompt() {
    let mut fixture = Fixture::new();
    fixture.set_env("NO_COLOR", "1");

    let task = fixture.run_request(&misleading_request()).expect_json(3)["task"].take();
    let mut terminal = PtySession::open(&fixture, &["approve", as_str(&task["id"])]);
    let shown = terminal.await_text(APPROVAL_PROMPT);
    assert_nothing_hidden(&shown);
    assert!(shown.contains("\\u202e") && !shown.contains("APPROVE "), "{shown}");
    // A longer line would wrap, and its rest would start in the first column.
    assert!(shown.lines().all(|line| line.chars().count() + line.matches('界').count() <= 80), "{shown}");
    let labels: Vec<_> =
        shown.lines().filter_map(|line| line.split(' ').next()).filter(|label| !label.is_empty()).collect();
    assert_eq!(
        labels.join(" "),
        "Asks Diff Task Expires Workspace Operation Effect Why Undoable Goal To Digest Or Or Or Approve?"
    );

    terminal.type_keys("n\n");
    terminal.finish(1);
    assert_eq!(fixture.inspect(&task)["task"]["status"], "awaiting_approval");
}

#[test]
fn a_task_withdrawn_while_the_prompt_is_open_stays_withdrawn() {
    let fixture = Fixture::new();
    let task = fixture.run_request(&file_write("a", "a")).expect_json(3)["task"].take();
    let mut terminal = PtySession::open(&fixture, &["execute", as_str(&task["id"])]);
    terminal.await_text(APPROVAL_PROMPT);
    fixture.serve().call("melra_task_cancel", json!({"taskId": task["id"]}));
    terminal.type_keys("y\n");
    assert_contains(&terminal.finish(1), "task_not_awaiting_approval:cancelled");
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn reports_are_readable_and_hide_nothing() {
    let mut fixture = Fixture::new();
    fixture.set_env("NO_COLOR", "1");

    let watch = PtySession::open(&fixture, &["watch"]);
    watch.await_text("Watching");
    let output = fixture.run_request(&misleading_request());
    assert_nothing_hidden(&output.stdout);
    let id = as_str(&output.expect_json(3)["task"]["id"])[..8].to_owned();
    assert_nothing_hidden(&watch.await_text("界\n"));

    for (arguments, expected) in [
        (&["tasks"][..], format!("melra approve {id}")),
        (&["tasks", "--json"], "\"tasks\": [".into()),
        (&["status"], "1 awaiting_approval".into()),
        (&["inspect", &id], "\\u202e".into()),
        (&["version"], "MELRA ".into()),
    ] {
        let shown = PtySession::open(&fixture, arguments).finish(0);
        assert_nothing_hidden(&shown);
        assert_contains(&shown, &expected);
    }
}

#[test]
fn the_task_list_fits_the_terminal() {
    let fixture = Fixture::new();
    fixture.run_request(&file_write(&"long".repeat(20), "a")).expect_json(3);
    fixture.run_request(&terminal_run("bash", &[])).expect_json(4);
    let shown = PtySession::open(&fixture, &["tasks"]).finish(0);
    let mut plain = shown;
    for code in ["0", "1", "31", "33"] {
        plain = plain.replace(&format!("\x1b[{code}m"), "");
    }
    assert_starts_with(&plain.split_whitespace().collect::<Vec<_>>().join(" "), "ID STATUS TASK UPDATED");
    assert!(plain.lines().all(|line| line.chars().count() <= 80), "{plain}");
}

#[test]
fn colour_follows_the_environment() {
    for (variables, coloured) in [
        (&[][..], true),
        (&[("TERM", "dumb")], false),
        (&[("TERM", "dumb"), ("FORCE_COLOR", "1")], true),
        (&[("FORCE_COLOR", "0")], false),
        (&[("FORCE_COLOR", "1"), ("NO_COLOR", "1")], false),
    ] {
        let mut fixture = Fixture::new();
        for (name, value) in variables {
            fixture.set_env(name, value);
        }
        assert_eq!(PtySession::open(&fixture, &["status"]).finish(0).contains('\x1b'), coloured, "{variables:?}");
    }
}

#[test]
fn commands_that_expect_a_pipe_say_so_on_a_terminal() {
    let fixture = Fixture::new();
    assert_contains(&PtySession::open(&fixture, &["run"]).finish(1), "--request");
    let mut serve = PtySession::open(&fixture, &["serve"]);
    serve.await_text("agent app");
    serve.type_keys("\x04");
    serve.finish(0);
}
