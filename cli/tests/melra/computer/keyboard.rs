//! Text arrives exactly, one task's at a time, and input that is cut off leaves nothing held.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::*;
use crate::support::{requests::with, *};

const AWKWARD: &str = "Zwölf 日本語 yz";

fn note_field() -> Value {
    action("click", json!({"coordinateSpace": "pixel", "x": 240, "y": 286}))
}

#[test]
fn text_is_exact_under_any_layout_or_refused_before_any_key() {
    let mut desk = Desk::new();
    desk.site.set("MELRA_LOG", "trace");
    // Device 5 sends the simulated keys. Its layout need not be the one that the server reports.
    desk.set_layout("de");
    desk.set_layout("-device 5 fr");
    let window = desk.window("Keys", 40, 560, true);
    let client = desk.site.serve();
    done(&client, &note_field());
    let mut expected = Vec::new();
    let mut submit = |text: &str| {
        assert_eq!(done(&client, &typing(&format!("{text}\r\n")))["characters"], text.chars().count() + 2);
        expected.push(json!(text));
        assert_eq!(window.await_count("submitted", expected.len()), json!(expected));
    };
    submit("azerty qwertz 123");
    desk.set_layout("de");
    submit(AWKWARD);
    let map = desk.keyboard_map();
    submit("@€{ß}^`´~ ÄÖÜ É 🙂 e\u{301} aa<|>");
    // More characters than there are spare keys, for a window that falls behind after the first.
    submit(&"…".chars().chain('一'..'乀').collect::<String>());
    assert_eq!(desk.keyboard_map(), map);
    // The window stands in for a person at the keyboard, who switches to their second layout.
    desk.set_layout("us,ru");
    window.0.signal(Signal::HUP);
    window.await_count("locked", 1);
    submit("Hello, Привет! 1/2?");

    done(&client, &typing("abc"));
    let keys = "LEFT BACKSPACE HOME DELETE END SPACE ENTER RIGHT ESCAPE PAGEUP PAGEDOWN TAB UP DOWN";
    for key in keys.split(' ') {
        assert_eq!(done(&client, &action("key", json!({"key": key})))["key"], key);
    }
    eventually("the last key arrives", || window.got("key-release").last() == Some(&json!("Down")));
    let pressed = window.got("key-press").iter().map(text).collect::<Vec<_>>().join(" ");
    assert!(
        pressed.ends_with("Left BackSpace Home Delete End space Return Right Escape Page_Up Page_Down Tab Up Down")
    );
    assert_eq!(window.got("submitted").pop(), Some(json!("c ")));

    done(&client, &note_field());
    window.0.signal(Signal::USR2);
    window.await_count("locked", 2);
    let before = window.got("key-press").len();
    assert_starts(&failure(&client, &typing("quiet")), "computer_modifier_active: Caps Lock");
    assert_eq!(window.got("key-press").len(), before);
    let log = client.close();
    assert!(!["azerty", "日", "enigo"].iter().any(|typed| log.contains(typed)), "{log:.2000}");
}

#[test]
fn input_takes_turns_and_when_cut_off_is_unknown_and_holds_nothing() {
    let desk = Desk::new();
    let window = desk.window("Turns", 40, 560, false);
    let client = desk.site.serve();
    let neighbour = desk.neighbour();
    let other = neighbour.serve();
    done(&client, &note_field());
    let lines = ["a", "B", "é"].map(|letter| letter.repeat(60));
    let tasks = [&client, &other, &client].into_iter().zip(&lines);
    let tasks: Vec<_> = tasks.map(|(client, line)| (client, client.plan(&typing(&format!("{line}\n"))))).collect();
    let calls: Vec<_> = tasks.iter().map(|(client, task)| (client, client.begin_execute(task))).collect();
    for (client, call) in calls {
        assert_eq!(client.reply(call).unwrap()["task"]["status"], "verified_success");
    }
    let submitted = window.await_count("submitted", 3);
    assert!(lines.iter().all(|line| submitted.as_array().unwrap().contains(&json!(line))), "{submitted}");

    let map = desk.keyboard_map();
    let before = window.got("key-press").len();
    let endless = client.plan(&typing(&"AÉ".repeat(50_000)));
    let call = client.begin_execute(&endless);
    window.await_count("key-press", before + 3);
    let hurried = |request| with(request, json!({"operation": {"timeoutMs": 100}}));
    assert_eq!(failure(&other, &hurried(typing("z"))), "computer_timeout:100ms");
    client.call("melra_task_cancel", json!({"taskId": endless["id"]}));
    let cancelled = client.reply(call).unwrap()["task"].take();
    assert_eq!(cancelled["status"], "recovery_required", "{cancelled:#}");
    assert_starts(text(&cancelled["error"]), "effect_outcome_unknown:");
    // The window has read all of the keys once it has read this.
    done(&other, &action("scroll", json!({"deltaY": 1})));
    window.await_count("scroll", 1);
    assert_eq!(window.got("key-press").len(), window.got("key-release").len());
    assert!(!window.got("key-press").contains(&json!("z")));
    assert_eq!(desk.keyboard_map(), map);

    // A drag takes longer than this. On a busy machine, time may run out before the button goes down.
    let drag = hurried(action("drag", json!({"x": 0.7, "y": 0.2, "toX": 0.8, "toY": 0.8})));
    let cut_off = wait_for("a drag is cut off", || {
        let site = desk.neighbour();
        let task = site.serve().run(&drag)["task"].take();
        (task["status"] == "recovery_required" && window.got("button-press").len() > 1).then_some(task)
    });
    assert_eq!(cut_off["error"], "effect_outcome_unknown:computer_timeout:100ms");
    eventually("the button is up", || window.got("button-press").len() == window.got("button-release").len());

    // A process that is killed cannot let go, so the next one does.
    let presses = window.got("button-press").len();
    let killed = desk.site.serve();
    killed.begin_execute(&killed.plan(&with(drag, json!({"operation": {"timeoutMs": 50_000}}))));
    window.await_count("button-press", presses + 1);
    killed.kill();
    done(&other, &action("click", json!({"coordinateSpace": "pixel", "x": 90, "y": 65})));
    assert_eq!(window.await_count("clicked", 1), json!(["Save"]));

    // What timed out on a frozen display is not sent when it thaws.
    desk.server.signal(Signal::STOP);
    assert_eq!(failure(&other, &hurried(action("scroll", json!({"deltaY": 100})))), "computer_timeout:100ms");
    desk.server.signal(Signal::CONT);
    done(&other, &action("scroll", json!({"deltaY": -100})));
    assert_eq!(window.await_count("scroll", 2), json!(["down", "up"]));
}
