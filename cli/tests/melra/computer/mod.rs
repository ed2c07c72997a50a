//! The desktop, under Xvfb. What counts is what a real window received.
#![cfg(all(target_os = "linux", feature = "computer"))]

mod keyboard;
mod rig;

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{process::Process, requests::info, *};
use rig::*;

const ABILITIES: [&str; 9] =
    ["available", "screenshot", "pointer", "keyboard", "scroll", "inspect", "elements", "ocr", "drag"];

fn names(seen: &Value) -> Vec<String> {
    let elements = seen["elements"].as_array().into_iter().flatten();
    elements.map(|it| format!("{} {}", text(&it["role"]), it["name"].as_str().unwrap_or_default())).collect()
}

#[test]
fn without_a_display_actions_say_what_to_set_and_other_work_goes_on() {
    let setups =
        [("TERM", "dumb", "install xvfb"), ("WAYLAND_DISPLAY", "none", "Wayland"), ("DISPLAY", "?", "XAUTHORITY")];
    for (variable, value, advice) in setups {
        let mut site = Site::new();
        site.set(variable, value);
        let client = site.serve();
        let able = done(&client, &action("capabilities", json!({})));
        assert_eq!((text(&able["platform"]), text(&able["adapter"])), ("linux", "unavailable"));
        assert!(ABILITIES.iter().all(|ability| able[ability] == false), "{able:#}");
        assert_has(text(&able["limitations"][0]), advice);
        for request in [action("screenshot", json!({})), action("click", json!({"x": 0, "y": 0})), typing("a")] {
            let error = failure(&client, &request);
            assert_starts(&error, "computer_use_unavailable: ");
            assert_has(&error, advice);
        }
        done(&client, &info());
    }
}

#[test]
fn the_pointer_lands_on_coordinates_and_on_elements_of_the_tree() {
    let desk = Desk::new();
    let window = desk.window("Zwölf notes", 40, 560, true);
    let client = desk.site.serve();
    let able = done(&client, &action("capabilities", json!({})));
    assert!(ABILITIES.iter().all(|ability| able[ability] == true), "{able:#}");
    assert_eq!((&able["coordinateSpaces"], &able["limitations"]), (&json!(["normalized", "pixel"]), &json!([])));

    let inspect = || done(&client, &action("inspect", json!({})));
    let seen = wait_for("the tree is up", || Some(inspect()).filter(|seen| seen["secureInput"] == false));
    assert_eq!((text(&seen["application"]), text(&seen["windowTitle"])), ("Recorder", "Zwölf notes"));
    assert_eq!((&seen["displayWidth"], &seen["displayHeight"]), (&json!(640), &json!(480)));
    let buttons = "button Save, button Save draft, button Remove first, button Remove second";
    assert_eq!(
        names(&seen).join(", "),
        format!("{buttons}, text Note, label Note, password text Password, label Password")
    );
    assert_eq!((&seen["elements"][0]["x"], &seen["elements"][0]["y"]), (&json!(60), &json!(50)));

    let refusals = [
        (click_on(json!({"name": "remove"})), "computer_target_ambiguous: 2 elements match"),
        (click_on(json!({"role": "check box", "name": "Save"})), "computer_target_not_found"),
        (
            action("click", json!({"coordinateSpace": "pixel", "x": 640, "y": 5})),
            "computer_coordinates_outside_display",
        ),
    ];
    for (request, error) in refusals {
        assert_starts(&failure(&client, &request), error);
    }
    let clicked = done(&client, &action("click", json!({"x": 0.75, "y": 0.25})));
    assert_eq!(
        clicked,
        json!({"success": true, "action": "click", "x": 0.75, "y": 0.25, "coordinateSpace": "normalized"})
    );
    let dragged = json!({"coordinateSpace": "pixel", "x": 400, "y": 100, "toX": 520, "toY": 340});
    assert_eq!(done(&client, &action("drag", dragged))["toY"], 340);
    assert_eq!(window.await_count("button-release", 2), json!([[480, 120], [520, 340]]));
    assert_eq!(window.got("button-press"), [json!([480, 120]), json!([400, 100])]);
    done(&client, &action("move", json!({"coordinateSpace": "pixel", "x": 450, "y": 77})));
    for distance in [300, 0, -1] {
        assert_eq!(done(&client, &action("scroll", json!({"deltaY": distance})))["deltaY"], distance);
    }
    assert_eq!(window.await_count("scroll", 4), json!(["down", "down", "down", "up"]));
    assert_eq!(window.got("motion-notify").pop(), Some(json!([450, 77])));

    assert_eq!(done(&client, &click_on(json!({"role": "Button", "name": "Save"})))["element"], seen["elements"][0]);
    done(&client, &click_on(json!({"role": "push button", "name": "SECOND"})));
    assert_eq!(window.await_count("clicked", 2), json!(["Save", "Remove second"]));

    done(&client, &click_on(json!({"role": "password text"})));
    assert_starts(&failure(&client, &typing("guess")), "computer_secure_input_active");
    let secure = inspect();
    assert!(secure["secureInput"] == true && !secure.to_string().contains("hunter2"), "{secure:#}");
    assert!(window.got("key-press").is_empty());

    // The first window gets the focus back while a second lies over its buttons.
    let _cover = desk.window("Cover", 0, 300, false);
    window.0.signal(Signal::USR1);
    window.await_count("focused", 2);
    assert_starts(&failure(&client, &click_on(json!({"name": "Save"}))), "computer_target_not_found");
}

#[test]
fn a_window_with_no_tree_is_read_by_ocr_and_its_picture_is_private() {
    let mut desk = Desk::new();
    let window = desk.window("Plain", 40, 560, false);
    let client = desk.site.serve();
    let inspect = || done(&client, &action("inspect", json!({})));
    let seen =
        wait_for("it is drawn", || Some(inspect()).filter(|seen| names(seen).contains(&"text Save draft".into())));
    assert!(seen.get("secureInput").is_none() && !seen.to_string().contains("hunter2"), "{seen:#}");
    let clicked = done(&client, &click_on(json!({"name": "remove second"})));
    assert!(clicked["element"]["confidence"].as_f64() >= Some(0.7), "{clicked:#}");
    assert_eq!(window.await_count("clicked", 1), json!(["Remove second"]));

    let task = client.plan(&action("screenshot", json!({})));
    let content = client.response(client.begin_execute(&task))["result"]["content"].take();
    let shot = serde_json::from_str::<Value>(text(&content[0]["text"])).unwrap()["output"].take();
    let path = text(&shot["path"]);
    let png = BASE64_STANDARD.decode(text(&content[1]["data"])).unwrap();
    assert_eq!((&shot["size"], text(&shot["sha256"])), (&json!(png.len()), &*hex::encode(Sha256::digest(&png))));
    assert_eq!(fs::read(path).unwrap(), png);
    assert_starts(path, desk.site.home.join("artifacts").to_str().unwrap());
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    let mut reader = desk.site.program("tesseract");
    let read = Process::start(reader.args([path, "stdout", "--psm", "11"]).env("OMP_THREAD_LIMIT", "1")).finish();
    assert_has(&read.stdout, "Password");

    // A stand-in gives confidences that the real one would not give on demand.
    let tools = desk.site.root.join("tools");
    let row = |line, percent, word| format!("echo '5\t1\t1\t1\t{line}\t1\t200\t{line}00\t80\t20\t{percent}\t{word}'\n");
    let script = ["#!/bin/sh\n".into(), row(1, 69.9, "Unsure"), row(2, 29.9, "Noise")].concat();
    for folder in [&tools, &desk.site.workspace] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("tesseract"), &script).unwrap();
        fs::set_permissions(folder.join("tesseract"), fs::Permissions::from_mode(0o700)).unwrap();
    }
    desk.site.set("PATH", tools);
    let client = desk.site.serve();
    assert_eq!(names(&done(&client, &action("inspect", json!({})))), ["text Unsure"]);
    assert_starts(&failure(&client, &click_on(json!({"name": "Unsure"}))), "computer_target_confidence_too_low");

    desk.site.set("PATH", desk.site.workspace.clone());
    let client = desk.site.serve();
    assert_eq!(done(&client, &action("capabilities", json!({})))["ocr"], false);
    let error = failure(&client, &click_on(json!({"name": "Save"})));
    assert_starts(&error, "computer_elements_unavailable");
    assert_has(&error, "install tesseract-ocr");
    assert_eq!(window.got("button-press").len(), 1);
}
