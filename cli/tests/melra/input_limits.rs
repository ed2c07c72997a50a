//! JSON and YAML past a stated limit, at each place where the binary reads them.

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// A list that is one past the limit on lists and objects.
fn wide() -> String {
    format!("[{}[]]", "[],".repeat(499_999))
}

#[test]
fn a_message_past_a_limit_is_refused_under_its_id_and_the_server_carries_on() {
    let site = Site::new();
    let agent = site.serve();
    let call =
        |arguments: &str| format!(r#""method":"tools/call","params":{{"name":"melra_plan","arguments":{arguments}}}"#);
    let wide_object = format!(r#"{{"a":{}}}"#, wide());
    let cases = [
        (call(&wide_object), "over 500000 lists and objects"),
        (call(&Value::from(wide_object).to_string()), "over 500000 lists and objects"),
        (call(&("[".repeat(500) + &"]".repeat(500))), "over 120 deep"),
        (call(r#"{"a":{"$serde_json::private::RawValue":"[]"}}"#), "reserved key"),
        (format!(r#""method":"ping","params":{{"a":[{}0]}}"#, "0,".repeat(100_000)), "outside a tool's arguments"),
    ];
    for (members, wanted) in cases {
        agent.send_line(format!(r#"{{"jsonrpc":"2.0",{members},"id":"last"}}"#));
        assert_has(text(&agent.response("last")["error"]["message"]), wanted);
    }
    assert_eq!(agent.plan(&info())["status"], "planned");
}

#[test]
fn a_file_past_a_limit_is_refused_with_that_limit() {
    let mut site = Site::new();
    site.write("wide.json", wide());
    site.write("wide.yaml", wide());
    site.write("deep.yaml", "[".repeat(100_000) + &"]".repeat(100_000));
    site.write("aliases.yaml", format!("a: &a [{}]\nb: [{}]", "1,".repeat(2500), "*a,".repeat(2500)));
    let refusal = |site: &Site, arguments: &[&str]| {
        let ran = site.melra(arguments);
        assert_eq!(ran.code, Some(1), "{ran:#?}");
        ran.stderr
    };
    for (file, wanted) in [
        ("wide.json", "over 500000 lists and objects"),
        ("wide.yaml", "over 500000 lists and objects"),
        ("deep.yaml", "over 120 deep"),
        ("aliases.yaml", "aliases stand for over 1000000 values"),
    ] {
        assert_has(&refusal(&site, &["workflow", "plan", "--definition", file]), wanted);
    }
    assert_has(&refusal(&site, &["run", "--request", "wide.json"]), "over 500000 lists and objects");
    site.set_policy(wide());
    assert_has(&refusal(&site, &["serve"]), "over 500000 lists and objects");
}

#[test]
fn evidence_finds_a_value_in_a_result_that_is_too_wide_to_build() {
    let site = Site::new();
    site.write("report.json", format!(r#"{{"rows":{},"state":"done"}}"#, wide()));
    let evidence = json!({"requiredEvidence": [{"type": "result_equals", "path": "json.state", "value": "done"}]});
    assert_eq!(site.run(&with(read("report.json"), evidence)).json(0)["task"]["status"], "verified_success");
}
