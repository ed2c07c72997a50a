//! Tests that each reply is small enough for an agent app to pass on to its model.

use super::*;
use crate::support::requests::{file_read, file_write, merge, system_info};

/// The reply limit that these tests set.
const MAX_REPLY_CHARS: usize = 30_000;

/// Sets the reply limit on a fixture.
fn with_reply_limit(mut fixture: Fixture) -> Fixture {
    fixture.set_env("MELRA_MAX_REPLY_CHARS", MAX_REPLY_CHARS.to_string());
    fixture
}

/// Calls a tool and asserts that its reply fits the limit. Returns the reply's JSON and the text items that follow it.
#[track_caller]
fn call_within_limit(agent: &McpClient, tool: &str, arguments: Value) -> (Value, Vec<String>) {
    let mut texts: Vec<_> =
        content_items(agent, tool, arguments).iter().map(|item| as_str(&item["text"]).to_owned()).collect();
    let joined = texts.join("\n");
    assert!(joined.len() <= MAX_REPLY_CHARS && joined.lines().count() < 2000, "{} bytes", joined.len());
    (serde_json::from_str(&texts.remove(0)).unwrap(), texts)
}

#[test]
fn a_long_file_arrives_whole_in_pieces() {
    let fixture = with_reply_limit(Fixture::auto_approving_with_harness_tools());
    let agent = fixture.serve();

    for line in ["let answer = \"forty-two\"; // of some ordinary source\r\n", "日本語の行\n", "\n"] {
        let content = line.repeat(3000) + "no line end";
        fixture.write_file("f", &content);
        let mut offset = Value::Null;
        let mut seen = String::new();
        loop {
            let (reply, texts) = call_within_limit(&agent, "read_file", json!({"path": "f", "offset": offset}));
            assert_eq!((as_str(&reply["status"]), &reply["result"]["totalLines"]), ("verified_success", &json!(3001)));
            seen += texts.first().map_or_else(|| as_str(&reply["result"]["content"]), String::as_str);
            offset = reply["result"]["nextOffset"].clone();
            if offset.is_null() {
                break;
            }
        }
        assert!(seen == content, "{line:?}");
    }
}

#[test]
fn base64_is_cut_at_a_line_too() {
    let fixture = with_reply_limit(Fixture::auto_approving_with_harness_tools());
    fixture.write_file("f", "ab\n".repeat(20_000));
    let (reply, texts) = call_within_limit(&fixture.serve(), "read_file", json!({"path": "f", "encoding": "base64"}));
    assert_eq!(texts[0], "YWIK".repeat(reply["result"]["nextOffset"].as_u64().unwrap() as usize - 1));
}

#[test]
fn a_line_that_no_reply_can_hold_is_cut_and_passed() {
    let fixture = with_reply_limit(Fixture::auto_approving_with_harness_tools());
    fixture.write_file("f", format!("<{}>\nnext\n", "x".repeat(100_000)));
    let (reply, texts) = call_within_limit(&fixture.serve(), "read_file", json!({"path": "f"}));
    assert_eq!((&reply["result"]["nextOffset"], &reply["result"]["truncated"]), (&json!(2), &json!(true)));
    assert!(texts[0].starts_with('<') && texts[0].contains("characters omitted") && texts[0].ends_with(">\n"));
}

#[test]
fn a_commands_output_keeps_both_ends_of_both_streams() {
    let fixture = with_reply_limit(Fixture::auto_approving_with_harness_tools());
    let agent = fixture.serve();

    let script = "for (let n = 1; n <= 5000; n++) { console.log('out', n); console.error('err', n) }";
    let (reply, texts) = call_within_limit(&agent, "run_command", json!({"command": "node", "args": ["-e", script]}));
    assert_eq!((&reply["textItems"][1]["field"], &reply["result"]["exitCode"]), (&json!("result.stderr"), &json!(0)));
    for (stream, name) in texts.iter().zip(["out", "err"]) {
        assert!(stream.starts_with(&format!("{name} 1\n")) && stream.ends_with(&format!("{name} 5000\n")));
    }

    let (_, again) = call_within_limit(&agent, "melra_task_status", json!({"taskId": reply["taskId"], "output": true}));
    assert!(again[0].ends_with("out 5000\n"));
}

#[test]
fn replies_are_brief_and_fit_whatever_makes_them_long() {
    let fixture = with_reply_limit(harness_fixture());
    let agent = fixture.serve();

    let large = file_write("a", &"x".repeat(200_000));
    assert_eq!(
        sorted_keys(&call_within_limit(&agent, "melra_plan", large.clone()).0),
        "approval id next status undoable"
    );
    let (full, _) = call_within_limit(&agent, "melra_plan", merge(large, json!({"brief": false})));
    assert!(full["approval"]["phrase"].is_string() && full["omitted"]["request.operation.content"].is_number());
    assert!(call_within_limit(&agent, "melra_capabilities", json!({"describe": "workflow"})).0["schema"].is_object());

    let mut nodes: Vec<_> = (0..800).map(|number| json!({"id": format!("n{number}"), "type": "checkpoint"})).collect();
    nodes.push(json!({"id": "each", "type": "for_each", "items": vec![1; 900], "body": [system_info()]}));
    nodes.push(json!({"id": "ask", "type": "operation", "dependsOn": ["each"], "request": file_write("b", "x")}));
    let definition = json!({"schemaVersion": "1.1.0", "name": "wide", "nodes": nodes});
    let id = call_within_limit(&agent, "melra_workflow_plan", json!({"definition": definition})).0["id"].take();
    let (advanced, _) =
        call_within_limit(&agent, "melra_workflow_advance", json!({"workflowId": id, "until": "blocked"}));
    let (status, _) = call_within_limit(&agent, "melra_workflow_status", json!({"workflowId": id}));
    for run in [&advanced["run"], &status] {
        assert_eq!(run["status"], "awaiting_approval");
        assert!(run["nodes"]["ask"]["approval"]["phrase"].is_string());
    }
    assert_eq!(status["omitted"]["nodes.*.taskIds"], 897);
}

#[test]
fn a_limit_that_is_no_usable_number_stops_the_server_from_starting() {
    for value in ["30k", "999"] {
        let mut fixture = Fixture::new();
        fixture.set_env("MELRA_MAX_REPLY_CHARS", value);
        assert_contains(&fixture.run_melra(&["serve"]).stderr, "environment_invalid: MELRA_MAX_REPLY_CHARS");
    }
}

#[test]
fn a_range_is_read_from_a_file_of_any_size() {
    let fixture = Fixture::with_policy(json!({"maxFileBytes": 100}));
    let agent = fixture.serve();

    fixture.write_file("log", (1..=100_000).map(|number| format!("line {number}\n")).collect::<String>());
    let range = |offset: u64, limit: u64| {
        agent.run(&merge(file_read("log"), json!({"operation": {"offset": offset, "limit": limit}})))["output"].take()
    };
    let near_end = range(99_998, 2);
    assert_eq!((as_str(&near_end["content"]), &near_end["totalLines"]), ("line 99998\nline 99999\n", &json!(100_000)));
    let truncated = range(10, 1000);
    assert_eq!(
        (as_str(&truncated["content"]).len(), &truncated["endLine"], &truncated["nextOffset"]),
        (96, &json!(21), &json!(22))
    );
    assert_contains(as_str(&agent.run(&file_read("log"))["task"]["error"]), "read a range with offset and limit");

    fs::File::options().write(true).open(fixture.workspace.join("log")).unwrap().set_len(1 << 40).unwrap();
    let from_huge_file = range(2, 1);
    assert_eq!((as_str(&from_huge_file["content"]), &from_huge_file["size"]), ("line 2\n", &json!(1_u64 << 40)));
    assert_eq!((from_huge_file.get("sha256"), from_huge_file.get("totalLines")), (None, None));
}

#[test]
fn an_image_arrives_as_an_image_whatever_its_name() {
    let fixture = with_reply_limit(Fixture::auto_approving_with_harness_tools());
    let agent = fixture.serve();

    fixture.write_file("shot.jpg", fs::read(fixture::repository_path("docs/dashboard.png")).unwrap());
    let [first, image] = &content_items(&agent, "read_file", json!({"path": "shot.jpg", "offset": 1}))[..] else {
        panic!()
    };
    assert_contains(as_str(&first["text"]), "verified_success");
    assert_eq!((as_str(&image["type"]), as_str(&image["mimeType"])), ("image", "image/png"));
    assert_eq!(as_str(&image["data"]).len(), read_bytes(&fixture, "shot.jpg").len().div_ceil(3) * 4);
    fixture.write_file("notes.gif", "GIF89a is a format");
    assert_eq!(agent.call("read_file", json!({"path": "notes.gif"}))["result"]["content"], "GIF89a is a format");
}
