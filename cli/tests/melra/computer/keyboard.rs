//! Tests that typed text arrives exactly and one task at a time, and that interrupted input leaves no key or button
//! pressed.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::desktop::*;
use crate::support::{requests::merge, *};

/// Text with letters that move between keyboard layouts, and letters that no Latin layout has.
const MULTILINGUAL_TEXT: &str = "Zwölf 日本語 yz";

/// Builds a click on the window's note field, which gives that field the keyboard focus.
fn click_note_field() -> Value {
    computer_action("click", json!({"coordinateSpace": "pixel", "x": 240, "y": 286}))
}

#[test]
fn text_is_exact_under_any_layout_or_refused_before_any_key() {
    let mut desktop = TestDesktop::new();
    desktop.fixture.set_env("MELRA_LOG", "trace");
    // Device 5 sends the simulated keys. Its layout need not be the one that the server reports.
    desktop.set_layout("de");
    desktop.set_layout("-device 5 fr");
    let window = desktop.open_window("Keys", 40, 560, true);
    let client = desktop.fixture.serve();
    run_expecting_success(&client, &click_note_field());

    let mut expected = Vec::new();
    let mut submit = |text: &str| {
        assert_eq!(
            run_expecting_success(&client, &type_text(&format!("{text}\r\n")))["characters"],
            text.chars().count() + 2
        );
        expected.push(json!(text));
        assert_eq!(window.await_events("submitted", expected.len()), json!(expected));
    };

    submit("azerty qwertz 123");
    desktop.set_layout("de");
    submit(MULTILINGUAL_TEXT);
    let keyboard_map = desktop.keyboard_map();
    submit("@€{ß}^`´~ ÄÖÜ É 🙂 e\u{301} aa<|>");
    // This text has more characters than there are spare keys, and the window falls behind after the first one.
    submit(&"…".chars().chain('一'..'乀').collect::<String>());
    assert_eq!(desktop.keyboard_map(), keyboard_map);

    // The window stands in for a person at the keyboard, who switches to their second layout.
    desktop.set_layout("us,ru");
    window.process.signal(Signal::HUP);
    window.await_events("locked", 1);
    submit("Hello, Привет! 1/2?");

    run_expecting_success(&client, &type_text("abc"));
    let keys = "LEFT BACKSPACE HOME DELETE END SPACE ENTER RIGHT ESCAPE PAGEUP PAGEDOWN TAB UP DOWN";
    for key in keys.split(' ') {
        assert_eq!(run_expecting_success(&client, &computer_action("key", json!({"key": key})))["key"], key);
    }
    wait_until("the last key arrives", || window.events("key-release").last() == Some(&json!("Down")));
    let pressed = window.events("key-press").iter().map(as_str).collect::<Vec<_>>().join(" ");
    assert!(
        pressed.ends_with("Left BackSpace Home Delete End space Return Right Escape Page_Up Page_Down Tab Up Down")
    );
    assert_eq!(window.events("submitted").pop(), Some(json!("c ")));

    run_expecting_success(&client, &click_note_field());
    window.process.signal(Signal::USR2);
    window.await_events("locked", 2);
    let before = window.events("key-press").len();
    assert_starts_with(&run_expecting_failure(&client, &type_text("quiet")), "computer_modifier_active: Caps Lock");
    assert_eq!(window.events("key-press").len(), before);
    let log = client.close();
    assert!(!["azerty", "日", "enigo"].iter().any(|typed| log.contains(typed)), "{log:.2000}");
}

#[test]
fn input_takes_turns_and_when_cut_off_is_unknown_and_holds_nothing() {
    let desktop = TestDesktop::new();
    let window = desktop.open_window("Turns", 40, 560, false);
    let client = desktop.fixture.serve();
    let neighbour = desktop.second_fixture();
    let other = neighbour.serve();
    run_expecting_success(&client, &click_note_field());

    let lines = ["a", "B", "é"].map(|letter| letter.repeat(60));
    let mut planned = Vec::new();
    for (client, line) in [&client, &other, &client].into_iter().zip(&lines) {
        planned.push((client, client.plan(&type_text(&format!("{line}\n")))));
    }
    for reply in execute_concurrently(&planned) {
        assert_eq!(reply["task"]["status"], "verified_success");
    }
    let submitted = window.await_events("submitted", 3);
    assert!(lines.iter().all(|line| submitted.as_array().unwrap().contains(&json!(line))), "{submitted}");

    let keyboard_map = desktop.keyboard_map();
    let before = window.events("key-press").len();
    let endless = client.plan(&type_text(&"AÉ".repeat(50_000)));
    let call = client.start_execute(&endless);
    window.await_events("key-press", before + 3);
    let with_short_timeout = |request| merge(request, json!({"operation": {"timeoutMs": 100}}));
    assert_eq!(run_expecting_failure(&other, &with_short_timeout(type_text("z"))), "computer_timeout:100ms");
    client.call("melra_task_cancel", json!({"taskId": endless["id"]}));
    let cancelled = client.await_reply(call).unwrap()["task"].take();
    assert_eq!(cancelled["status"], "recovery_required", "{cancelled:#}");
    assert_starts_with(as_str(&cancelled["error"]), "effect_outcome_unknown:");
    // Once the window has received this scroll, it has received every earlier key.
    run_expecting_success(&other, &computer_action("scroll", json!({"deltaY": 1})));
    window.await_events("scroll", 1);
    assert_eq!(window.events("key-press").len(), window.events("key-release").len());
    assert!(!window.events("key-press").contains(&json!("z")));
    assert_eq!(desktop.keyboard_map(), keyboard_map);

    // A drag takes longer than its timeout. On a busy machine, the time may run out before the button goes down, so the
    // test tries again.
    let drag = with_short_timeout(computer_action("drag", json!({"x": 0.7, "y": 0.2, "toX": 0.8, "toY": 0.8})));
    let cut_off = wait_for("a drag is cut off", || {
        let fixture = desktop.second_fixture();
        let task = fixture.serve().run(&drag)["task"].take();
        let was_cut_off = task["status"] == "recovery_required" && window.events("button-press").len() > 1;
        if was_cut_off { Some(task) } else { None }
    });
    assert_eq!(cut_off["error"], "effect_outcome_unknown:computer_timeout:100ms");
    wait_until("the button is up", || window.events("button-press").len() == window.events("button-release").len());

    // A killed process cannot release the button, so the next process does.
    let presses = window.events("button-press").len();
    let killed = desktop.fixture.serve();
    killed.start_execute(&killed.plan(&merge(drag, json!({"operation": {"timeoutMs": 50_000}}))));
    window.await_events("button-press", presses + 1);
    killed.kill();
    run_expecting_success(&other, &computer_action("click", json!({"coordinateSpace": "pixel", "x": 90, "y": 65})));
    assert_eq!(window.await_events("clicked", 1), json!(["Save"]));

    // Input that timed out on a frozen display is not sent when the display resumes.
    desktop.server.signal(Signal::STOP);
    assert_eq!(
        run_expecting_failure(&other, &with_short_timeout(computer_action("scroll", json!({"deltaY": 100})))),
        "computer_timeout:100ms"
    );
    desktop.server.signal(Signal::CONT);
    run_expecting_success(&other, &computer_action("scroll", json!({"deltaY": -100})));
    assert_eq!(window.await_events("scroll", 2), json!(["down", "up"]));
}
