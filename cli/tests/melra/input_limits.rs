//! Tests with JSON and YAML that exceed a stated limit, at each place where the binary reads them.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Builds a JSON list that, with the lists inside it, is one past the limit on lists and objects.
fn too_wide_list() -> String {
    format!("[{}[]]", "[],".repeat(499_999))
}

#[test]
fn a_message_past_a_limit_is_refused_under_its_id_and_the_server_carries_on() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let call =
        |arguments: &str| format!(r#""method":"tools/call","params":{{"name":"melra_plan","arguments":{arguments}}}"#);
    let wide_object = format!(r#"{{"a":{}}}"#, too_wide_list());
    let cases = [
        (call(&wide_object), "over 500000 lists and objects"),
        (call(&Value::from(wide_object).to_string()), "over 500000 lists and objects"),
        (call(&("[".repeat(500) + &"]".repeat(500))), "over 120 deep"),
        (call(r#"{"a":{"$serde_json::private::RawValue":"[]"}}"#), "reserved key"),
        (format!(r#""method":"ping","params":{{"a":[{}0]}}"#, "0,".repeat(100_000)), "outside a tool's arguments"),
    ];
    for (members, expected) in cases {
        agent.send_line(format!(r#"{{"jsonrpc":"2.0",{members},"id":"last"}}"#));
        assert_contains(as_str(&agent.await_response("last")["error"]["message"]), expected);
    }
    assert_eq!(agent.plan(&system_info())["status"], "planned");
}

#[test]
fn a_file_past_a_limit_is_refused_with_that_limit() {
    let mut fixture = Fixture::new();
    fixture.write_file("wide.json", too_wide_list());
    fixture.write_file("wide.yaml", too_wide_list());
    fixture.write_file("deep.yaml", "[".repeat(100_000) + &"]".repeat(100_000));
    fixture.write_file("aliases.yaml", format!("a: &a [{}]\nb: [{}]", "1,".repeat(2500), "*a,".repeat(2500)));
    let refusal = |fixture: &Fixture, arguments: &[&str]| {
        let output = fixture.run_melra(arguments);
        assert_eq!(output.code, Some(1), "{output:#?}");
        output.stderr
    };

    for (file, expected) in [
        ("wide.json", "over 500000 lists and objects"),
        ("wide.yaml", "over 500000 lists and objects"),
        ("deep.yaml", "over 120 deep"),
        ("aliases.yaml", "aliases stand for over 1000000 values"),
    ] {
        assert_contains(&refusal(&fixture, &["workflow", "plan", "--definition", file]), expected);
    }

    assert_contains(&refusal(&fixture, &["run", "--request", "wide.json"]), "over 500000 lists and objects");
    fixture.set_policy(too_wide_list());
    assert_contains(&refusal(&fixture, &["serve"]), "over 500000 lists and objects");
}

#[test]
fn evidence_finds_a_value_in_a_result_that_is_too_wide_to_build() {
    let fixture = Fixture::new();
    fixture.write_file("report.json", format!(r#"{{"rows":{},"state":"done"}}"#, too_wide_list()));
    let evidence = json!({"requiredEvidence": [{"type": "result_equals", "path": "json.state", "value": "done"}]});
    assert_eq!(
        fixture.run_request(&merge(file_read("report.json"), evidence)).expect_json(0)["task"]["status"],
        "verified_success"
    );
}
