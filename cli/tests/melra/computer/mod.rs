//! Tests of the computer adapter under Xvfb. The tests judge by what a real window received.
#![cfg(all(target_os = "linux", feature = "computer"))]

mod desktop;
mod keyboard;

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{process::Process, requests::system_info, *};
use desktop::*;

/// The boolean fields in the output of the `capabilities` action.
const CAPABILITY_FLAGS: [&str; 9] =
    ["available", "screenshot", "pointer", "keyboard", "scroll", "inspect", "elements", "ocr", "drag"];

/// Returns `<role> <name>` for each element in the output of the `inspect` action.
fn element_labels(inspection: &Value) -> Vec<String> {
    let elements = inspection["elements"].as_array().into_iter().flatten();
    elements
        .map(|element| format!("{} {}", as_str(&element["role"]), element["name"].as_str().unwrap_or_default()))
        .collect()
}

#[test]
fn without_a_display_actions_say_what_to_set_and_other_work_goes_on() {
    let setups =
        [("TERM", "dumb", "install xvfb"), ("WAYLAND_DISPLAY", "none", "Wayland"), ("DISPLAY", "?", "XAUTHORITY")];
    for (variable, value, advice) in setups {
        let mut fixture = Fixture::new();
        fixture.set_env(variable, value);
        let client = fixture.serve();
        let capabilities = run_expecting_success(&client, &computer_action("capabilities", json!({})));
        assert_eq!((as_str(&capabilities["platform"]), as_str(&capabilities["adapter"])), ("linux", "unavailable"));
        assert!(CAPABILITY_FLAGS.iter().all(|ability| capabilities[ability] == false), "{capabilities:#}");
        assert_contains(as_str(&capabilities["limitations"][0]), advice);
        for request in [
            computer_action("screenshot", json!({})),
            computer_action("click", json!({"x": 0, "y": 0})),
            type_text("a"),
        ] {
            let error = run_expecting_failure(&client, &request);
            assert_starts_with(&error, "computer_use_unavailable: ");
            assert_contains(&error, advice);
        }
        run_expecting_success(&client, &system_info());
    }
}

#[test]
fn the_pointer_lands_on_coordinates_and_on_elements_of_the_tree() {
    let desktop = TestDesktop::new();
    let window = desktop.open_window("Zwölf notes", 40, 560, true);
    let client = desktop.fixture.serve();
    let capabilities = run_expecting_success(&client, &computer_action("capabilities", json!({})));
    assert!(CAPABILITY_FLAGS.iter().all(|ability| capabilities[ability] == true), "{capabilities:#}");
    assert_eq!(
        (&capabilities["coordinateSpaces"], &capabilities["limitations"]),
        (&json!(["normalized", "pixel"]), &json!([]))
    );

    let inspect = || run_expecting_success(&client, &computer_action("inspect", json!({})));
    let inspection = wait_for_value("the tree is up", inspect, |inspection| inspection["secureInput"] == false);
    assert_eq!((as_str(&inspection["application"]), as_str(&inspection["windowTitle"])), ("Recorder", "Zwölf notes"));
    assert_eq!((&inspection["displayWidth"], &inspection["displayHeight"]), (&json!(640), &json!(480)));
    let buttons = "button Save, button Save draft, button Remove first, button Remove second";
    assert_eq!(
        element_labels(&inspection).join(", "),
        format!("{buttons}, text Note, label Note, password text Password, label Password")
    );
    assert_eq!((&inspection["elements"][0]["x"], &inspection["elements"][0]["y"]), (&json!(60), &json!(50)));

    let refusals = [
        (click_on(json!({"name": "remove"})), "computer_target_ambiguous: 2 elements match"),
        (click_on(json!({"role": "check box", "name": "Save"})), "computer_target_not_found"),
        (
            computer_action("click", json!({"coordinateSpace": "pixel", "x": 640, "y": 5})),
            "computer_coordinates_outside_display",
        ),
    ];
    for (request, error) in refusals {
        assert_starts_with(&run_expecting_failure(&client, &request), error);
    }

    let clicked = run_expecting_success(&client, &computer_action("click", json!({"x": 0.75, "y": 0.25})));
    assert_eq!(
        clicked,
        json!({"success": true, "action": "click", "x": 0.75, "y": 0.25, "coordinateSpace": "normalized"})
    );
    let dragged = json!({"coordinateSpace": "pixel", "x": 400, "y": 100, "toX": 520, "toY": 340});
    assert_eq!(run_expecting_success(&client, &computer_action("drag", dragged))["toY"], 340);
    assert_eq!(window.await_events("button-release", 2), json!([[480, 120], [520, 340]]));
    assert_eq!(window.events("button-press"), [json!([480, 120]), json!([400, 100])]);

    run_expecting_success(&client, &computer_action("move", json!({"coordinateSpace": "pixel", "x": 450, "y": 77})));
    for distance in [300, 0, -1] {
        assert_eq!(
            run_expecting_success(&client, &computer_action("scroll", json!({"deltaY": distance})))["deltaY"],
            distance
        );
    }
    assert_eq!(window.await_events("scroll", 4), json!(["down", "down", "down", "up"]));
    assert_eq!(window.events("motion-notify").pop(), Some(json!([450, 77])));

    assert_eq!(
        run_expecting_success(&client, &click_on(json!({"role": "Button", "name": "Save"})))["element"],
        inspection["elements"][0]
    );
    run_expecting_success(&client, &click_on(json!({"role": "push button", "name": "SECOND"})));
    assert_eq!(window.await_events("clicked", 2), json!(["Save", "Remove second"]));

    run_expecting_success(&client, &click_on(json!({"role": "password text"})));
    assert_starts_with(&run_expecting_failure(&client, &type_text("guess")), "computer_secure_input_active");
    let secure = inspect();
    assert!(secure["secureInput"] == true && !secure.to_string().contains("hunter2"), "{secure:#}");
    assert!(window.events("key-press").is_empty());

    // The first window gets the focus back while a second lies over its buttons.
    let _cover = desktop.open_window("Cover", 0, 300, false);
    window.process.signal(Signal::USR1);
    window.await_events("focused", 2);
    assert_starts_with(
        &run_expecting_failure(&client, &click_on(json!({"name": "Save"}))),
        "computer_target_not_found",
    );
}

#[test]
fn a_window_with_no_tree_is_read_by_ocr_and_its_picture_is_private() {
    let mut desktop = TestDesktop::new();
    let window = desktop.open_window("Plain", 40, 560, false);
    let client = desktop.fixture.serve();
    let inspect = || run_expecting_success(&client, &computer_action("inspect", json!({})));
    let is_drawn = |inspection: &Value| element_labels(inspection).contains(&"text Save draft".into());
    let inspection = wait_for_value("it is drawn", inspect, is_drawn);
    assert!(inspection.get("secureInput").is_none() && !inspection.to_string().contains("hunter2"), "{inspection:#}");
    let clicked = run_expecting_success(&client, &click_on(json!({"name": "remove second"})));
    assert!(clicked["element"]["confidence"].as_f64() >= Some(0.7), "{clicked:#}");
    assert_eq!(window.await_events("clicked", 1), json!(["Remove second"]));

    let task = client.plan(&computer_action("screenshot", json!({})));
    let content = client.await_response(client.start_execute(&task))["result"]["content"].take();
    let screenshot = serde_json::from_str::<Value>(as_str(&content[0]["text"])).unwrap()["output"].take();
    let path = as_str(&screenshot["path"]);
    let png = BASE64_STANDARD.decode(as_str(&content[1]["data"])).unwrap();
    assert_eq!(
        (&screenshot["size"], as_str(&screenshot["sha256"])),
        (&json!(png.len()), &*hex::encode(Sha256::digest(&png)))
    );
    assert_eq!(fs::read(path).unwrap(), png);
    assert_starts_with(path, desktop.fixture.home.join("artifacts").to_str().unwrap());
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    let mut reader = desktop.fixture.command_for("tesseract");
    let recognised = Process::start(reader.args([path, "stdout", "--psm", "11"]).env("OMP_THREAD_LIMIT", "1")).finish();
    assert_contains(&recognised.stdout, "Password");

    // A fake `tesseract` reports confidences that the real one would not give on demand.
    let tools = desktop.fixture.root.join("tools");
    let row = |line, percent, word| format!("echo '5\t1\t1\t1\t{line}\t1\t200\t{line}00\t80\t20\t{percent}\t{word}'\n");
    let script = ["#!/bin/sh\n".into(), row(1, 69.9, "Unsure"), row(2, 29.9, "Noise")].concat();
    for folder in [&tools, &desktop.fixture.workspace] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("tesseract"), &script).unwrap();
        fs::set_permissions(folder.join("tesseract"), fs::Permissions::from_mode(0o700)).unwrap();
    }

    desktop.fixture.set_env("PATH", tools);
    let client = desktop.fixture.serve();
    assert_eq!(
        element_labels(&run_expecting_success(&client, &computer_action("inspect", json!({})))),
        ["text Unsure"]
    );
    assert_starts_with(
        &run_expecting_failure(&client, &click_on(json!({"name": "Unsure"}))),
        "computer_target_confidence_too_low",
    );

    desktop.fixture.set_env("PATH", desktop.fixture.workspace.clone());
    let client = desktop.fixture.serve();
    assert_eq!(run_expecting_success(&client, &computer_action("capabilities", json!({})))["ocr"], false);
    let error = run_expecting_failure(&client, &click_on(json!({"name": "Save"})));
    assert_starts_with(&error, "computer_elements_unavailable");
    assert_contains(&error, "install tesseract-ocr");
    assert_eq!(window.events("button-press").len(), 1);
}
