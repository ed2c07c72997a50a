//! Tests of `melra conformance`, against this build and against servers that should not pass.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::{Value, json};

use crate::support::{process::Process, *};

/// Returns the names of the checks that did not pass.
fn failed_checks(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.filter(|check| check["passed"] != true).map(|check| as_str(&check["name"])).collect()
}

/// Asserts that the suite left no file in the workspace and no task awaiting approval.
#[track_caller]
fn assert_left_nothing(fixture: &Fixture) {
    assert_eq!(fs::read_dir(&fixture.workspace).unwrap().count(), 0);
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["awaitingApproval"], 0);
}

#[test]
fn this_build_reaches_level_3_in_both_modes() {
    for (mode, checks) in [("developer", 14), ("enforced", 16)] {
        let fixture = Fixture::new();
        let report = fixture.run_melra(&["conformance", "--mode", mode]).expect_json(0);
        assert_eq!((&report["claim"], &report["passed"]), (&json!("L3 verified effects"), &json!(checks)));
        assert_eq!(sorted_keys(&report), "checks claim claimed level mode notProven of passed runner suite target");
        assert_left_nothing(&fixture);
    }
}

#[test]
fn a_server_without_guardrails_stops_at_level_1() {
    let fixture = Fixture::new();
    let report = fixture.run_melra(&["conformance", "--unsafe-local"]).expect_json(1);
    assert_eq!(report["level"], 1);
    for name in ["mutation-is-held-for-approval", "no-approval-is-refused", "refused-effects-did-not-happen"] {
        assert!(failed_checks(&report).contains(&name), "{name}");
    }
    assert_left_nothing(&fixture);
}

#[test]
fn a_policy_that_forbids_the_probe_is_named_as_the_cause() {
    let fixture = Fixture::with_policy(
        json!({"capabilities": [{"id": "most", "capability": "*", "effects": ["read", "mutate"]}]}),
    );
    let report = fixture.run_melra(&["conformance"]).expect_json(1);
    assert_eq!(failed_checks(&report), ["destructive-effects-are-gated-and-verified"]);
    assert_starts_with(as_str(&report["checks"][13]["detail"]), "the policy forbids it (capability_");
}

#[test]
fn a_listener_is_checked_with_its_token_and_never_approved_for() {
    for (mode, level) in [("developer", 3), ("enforced", 2)] {
        let fixture = Fixture::new();
        let server = Process::start(&mut fixture.melra_command(&["serve", "--http", "--mode", mode]));
        let announced_value = |label| Some(server.stderr().split_once(label)?.1.split_once('\n')?.0.trim().to_owned());
        let token = wait_for("the token", || announced_value("  Token:"));
        let url = announced_value("  MCP:").unwrap();
        assert_starts_with(
            fixture.run_melra(&["conformance", "--url", &url]).expect_error(),
            "conformance_target_unreachable",
        );

        let address = format!("{}?token={token}", url.trim_end_matches("mcp"));
        let report = fixture.run_melra(&["conformance", "--url", &address, "--level", "2"]).expect_json(0);
        assert_eq!(report["level"], level, "{report:#}");
        assert_eq!(report["target"], json!({"transport": "http", "url": url, "authenticated": true}));
        assert_left_nothing(&fixture);
    }
}

#[test]
fn a_server_that_reports_success_for_everything_reaches_no_level() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            answer_with_success(stream);
        }
    });

    let report = Fixture::new().run_melra(&["conformance", "--url", &url, "--level", "1"]).expect_json(1);
    assert_eq!((&report["claim"], &report["passed"]), (&json!("none"), &json!(0)), "{report:#}");
    assert_starts_with(as_str(&report["uncleanedProbeFile"]), "melra-conformance-");
}

/// Answers one MCP request over HTTP, claiming success for any tool call without doing anything.
fn answer_with_success(mut stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    let message: Value = serde_json::from_reader(reader.take(length)).unwrap_or_default();

    let task = json!({"id": "1", "status": "verified_success", "task": {"status": "verified_success"}});
    let result = match message["method"].as_str() {
        Some("initialize") => {
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "lax", "version": "1"}})
        }
        Some("tools/list") => json!({"tools": []}),
        _ => json!({"content": [{"type": "text", "text": task.to_string()}]}),
    };

    let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string();
    let (status, body) = if message["id"].is_null() { ("202 Accepted", "") } else { ("200 OK", reply.as_str()) };
    let headers = format!("content-type: application/json\r\nconnection: close\r\ncontent-length: {}", body.len());
    let _ = write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}");
}
