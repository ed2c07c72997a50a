//! What a person sees on a terminal, also when an agent's text tries to mislead.

use serde_json::{Value, json};

use crate::support::{requests::*, screen::Screen, *};

const QUESTION: &str = "Approve? [y/N] ";

fn hostile() -> Value {
    let goal = format!("tidy\r\nEffect            read, low risk\x1b[2J\u{9b}A{}Task  forged", " ".repeat(200));
    with(write(&format!("a\x1b[8m\nDigest \u{202e}txt.{}", "界".repeat(60)), "\u{200b}x"), json!({"goal": goal}))
}

#[track_caller]
fn assert_nothing_hidden(shown: &str) {
    let hidden = |it: char| (it.is_control() && it != '\n') || "\u{202e}\u{200b}".contains(it);
    assert!(!shown.contains(hidden), "{shown:?}");
}

#[test]
fn only_y_or_yes_approves() {
    for (keys, code) in [("y\n", 0), ("YES\n", 0), ("\n", 1), ("n\n", 1), ("yes please\n", 1), ("\x04", 1)] {
        let site = Site::new();
        site.write("request.json", write("a", "a").to_string());
        let mut screen = Screen::open(&site, &["run", "--request", "request.json"]);
        screen.await_text(QUESTION);
        assert_eq!(site.read("a"), None);
        screen.press(keys);
        assert_has(&screen.finish(code), if code == 0 { "verified_success" } else { "cancelled" });
        assert_eq!(site.read("a").is_some(), code == 0, "{keys:?}");
    }
}

#[test]
fn an_agents_text_cannot_pose_as_part_of_the_prompt() {
    let mut site = Site::new();
    site.set("NO_COLOR", "1");
    let task = site.run(&hostile()).json(3)["task"].take();
    let mut screen = Screen::open(&site, &["approve", text(&task["id"])]);
    let shown = screen.await_text(QUESTION);
    assert_nothing_hidden(&shown);
    assert!(shown.contains("\\u202e") && !shown.contains("APPROVE "), "{shown}");
    // A longer line would wrap, and its rest would start in the first column.
    assert!(shown.lines().all(|line| line.chars().count() + line.matches('界').count() <= 80), "{shown}");
    let labels: Vec<_> = shown.lines().filter_map(|line| line.split(' ').next()).filter(|it| !it.is_empty()).collect();
    assert_eq!(
        labels.join(" "),
        "Contract Diff Task Expires Workspace Operation Effect Undoable Goal Digest Or Approve?"
    );
    screen.press("n\n");
    screen.finish(1);
    assert_eq!(site.inspect(&task)["task"]["status"], "awaiting_approval");
}

#[test]
fn a_task_withdrawn_while_the_prompt_is_open_stays_withdrawn() {
    let site = Site::new();
    let task = site.run(&write("a", "a")).json(3)["task"].take();
    let mut screen = Screen::open(&site, &["execute", text(&task["id"])]);
    screen.await_text(QUESTION);
    site.serve().call("melra_task_cancel", json!({"taskId": task["id"]}));
    screen.press("y\n");
    assert_has(&screen.finish(1), "task_not_awaiting_approval:cancelled");
    assert_eq!(site.read("a"), None);
}

#[test]
fn reports_are_readable_and_hide_nothing() {
    let mut site = Site::new();
    site.set("NO_COLOR", "1");
    let watch = Screen::open(&site, &["watch"]);
    watch.await_text("Watching");
    let ran = site.run(&hostile());
    assert_nothing_hidden(&ran.stdout);
    let id = text(&ran.json(3)["task"]["id"])[..8].to_owned();
    assert_nothing_hidden(&watch.await_text("界\n"));
    for (arguments, expected) in [
        (&["tasks"][..], format!("melra approve {id}")),
        (&["tasks", "--json"], "\"tasks\": [".into()),
        (&["status"], "1 awaiting_approval".into()),
        (&["inspect", &id], "\\u202e".into()),
        (&["version"], "MELRA ".into()),
    ] {
        let shown = Screen::open(&site, arguments).finish(0);
        assert_nothing_hidden(&shown);
        assert_has(&shown, &expected);
    }
}

#[test]
fn the_task_list_fits_the_terminal() {
    let site = Site::new();
    site.run(&write(&"long".repeat(20), "a")).json(3);
    site.run(&command("bash", &[])).json(4);
    let shown = Screen::open(&site, &["tasks"]).finish(0);
    let plain = ["0", "1", "31", "33"].iter().fold(shown, |shown, code| shown.replace(&format!("\x1b[{code}m"), ""));
    assert_starts(&plain.split_whitespace().collect::<Vec<_>>().join(" "), "ID STATUS OPERATION TARGET EFFECT UPDATED");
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
        let mut site = Site::new();
        variables.iter().for_each(|(name, value)| site.set(name, value));
        assert_eq!(Screen::open(&site, &["status"]).finish(0).contains('\x1b'), coloured, "{variables:?}");
    }
}

#[test]
fn commands_that_expect_a_pipe_say_so_on_a_terminal() {
    let site = Site::new();
    assert_has(&Screen::open(&site, &["run"]).finish(1), "--request");
    let mut serve = Screen::open(&site, &["serve"]);
    serve.await_text("agent app");
    serve.press("\x04");
    serve.finish(0);
}
