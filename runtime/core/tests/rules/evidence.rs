//! Tests what each predicate asks, and what each answer proves.

use melra_core::{
    adapter::{
        EntryKind::*,
        Observation::{self, *},
        Probe,
    },
    evidence::{Item, KernelCheck, Predicate, PredicateCheck, lookup},
    redact::SENSITIVE_FIELD,
    request::Request,
};
use serde_json::{Value, json};

use crate::fixture::{file_request, merge, remote_check};

fn parse_predicate(value: &Value) -> Predicate {
    serde_json::from_value(value.clone()).unwrap()
}

/// Names the outcome that an item's three flags stand for.
fn outcome_name(item: &Item) -> &'static str {
    match (item.passed, item.inconclusive, item.unanswerable) {
        (true, false, false) => "holds",
        (false, false, false) => "misses",
        (false, true, false) => "inconclusive",
        (false, true, true) => "unanswerable",
        flags => panic!("{flags:?} contradict each other"),
    }
}

#[test]
fn a_result_answers_its_predicates_without_coercion() {
    let result = json!({"exitCode": 0, "n": 1, "none": null, "url": "https://a.example/x", "text": "hello",
        "content": r#"{"items": [{"id": "7"}]}"#});
    let equals = |path: &str, value: Value| json!({"type": "result_equals", "path": path, "value": value});
    let cases = [
        (equals("n", json!(1.0)), "holds"),
        (equals("n", json!("1")), "misses"),
        (equals("n", json!(true)), "misses"),
        (equals("none", json!(null)), "holds"),
        (equals("missing", json!(null)), "misses"),
        (equals("json.items.0.id", json!("7")), "holds"),
        (equals("json.items.1.id", json!("7")), "misses"),
        (json!({"type": "result_contains", "path": "text", "value": "ell"}), "holds"),
        (json!({"type": "result_contains", "path": "n", "value": "1"}), "misses"),
        (json!({"type": "exit_code"}), "holds"),
        (json!({"type": "exit_code", "value": 1}), "misses"),
        (json!({"type": "url_matches", "pattern": "https://a.example/*"}), "holds"),
        (json!({"type": "url_matches", "pattern": "a.example"}), "misses"),
        (json!({"type": "page_contains", "text": "hello"}), "holds"),
        (json!({"type": "page_contains", "text": "Hello"}), "misses"),
        (merge(remote_check(), json!({"url": "https://a.example/{{missing}}"})), "unanswerable"),
    ];
    for (declared, expected) in cases {
        let predicate = parse_predicate(&declared);
        let PredicateCheck::Answered(finding) = predicate.plan_check(&result) else {
            panic!("{declared} needs no look")
        };
        assert_eq!(outcome_name(&predicate.to_item(finding)), expected, "{declared}");
    }
}

#[test]
fn an_observation_proves_only_what_it_shows() {
    let on_file = |name: &str| json!({"type": name, "path": "a", "sha256": "abc", "text": "t"});
    let paid = merge(remote_check(), json!({"path": "json.paid", "value": true}));
    let response = |status: u16, content: &str| Response(json!({"status": status, "content": content}));
    let truncated_content = merge(remote_check(), json!({"path": "content", "value": "a"}));
    let cases: [(Value, Observation, &str); _] = [
        (on_file("file_exists"), Entry(Directory), "holds"),
        (on_file("file_exists"), Entry(Other), "misses"),
        (on_file("file_absent"), Entry(Absent), "holds"),
        (on_file("file_absent"), Entry(Other), "misses"),
        (on_file("file_absent"), Silent("EIO".into()), "inconclusive"),
        (on_file("file_absent"), Contains(true), "inconclusive"),
        (on_file("file_hash"), Sha256("abc".into()), "holds"),
        (on_file("file_hash"), Sha256("abd".into()), "misses"),
        (on_file("file_contains"), Contains(true), "holds"),
        (on_file("file_contains"), Entry(Absent), "misses"),
        (paid.clone(), response(200, r#"{"paid": true}"#), "holds"),
        (paid.clone(), response(200, r#"{"paid": false}"#), "misses"),
        (paid.clone(), response(404, ""), "misses"),
        (paid.clone(), response(410, ""), "misses"),
        (paid.clone(), response(302, ""), "inconclusive"),
        (paid.clone(), response(500, ""), "inconclusive"),
        (paid, Unanswerable("no".into()), "unanswerable"),
        (truncated_content, Response(json!({"status": 200, "content": "a", "truncated": true})), "inconclusive"),
    ];
    for (declared, observation, expected) in cases {
        let predicate = parse_predicate(&declared);
        assert_eq!(
            outcome_name(&predicate.to_item(predicate.conclude(observation.clone()))),
            expected,
            "{declared} {observation:?}"
        );
    }
}

#[test]
fn an_inserted_value_never_adds_to_a_urls_structure() {
    let result = json!({"id": "a/b?c#é", "n": 7, "empty": "", "up": "..", "list": []});
    let fill = |template| lookup::fill_url_template(template, &result).unwrap_or_else(|error| error.to_string());
    assert_eq!(fill("/{{id}}/{{ n }}"), "/a%2Fb%3Fc%23%C3%A9/7");
    assert_eq!(fill("/{{empty}}"), "verification_token_empty:empty");
    assert_eq!(fill("/{{up}}"), "verification_token_dot_segment:up");
    assert_eq!(fill("/{{list}}"), "verification_token_unresolved:list");
}

#[test]
fn every_file_change_has_kernel_checks_that_reveal_no_hash() {
    let hello = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";
    let cases = [
        ("write", vec!["file_hash holds"]),
        ("mkdir", vec!["directory_exists misses"]),
        ("move", vec!["file_absent misses", "file_present holds"]),
        ("delete", vec!["file_absent misses"]),
        ("read", vec![]),
    ];
    for (action, expected) in cases {
        let checks = KernelCheck::for_operation(&Request::read(file_request(action, "a")).unwrap().operation);
        let found = checks.into_iter().map(|check| {
            let observation =
                if matches!(check.probe(), Probe::Sha256 { .. }) { Sha256(hello.into()) } else { Entry(File) };
            let item = check.conclude(observation);
            assert!(item.digest.as_ref().is_none_or(|digest| digest == SENSITIVE_FIELD));
            format!("{} {}", item.r#type, outcome_name(&item))
        });
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_token_cannot_finish_an_escape_into_a_dot_segment() {
    use melra_core::evidence::lookup::{UrlTemplateError, fill_url_template};
    let result = serde_json::json!({"id": "e"});
    assert_eq!(
        fill_url_template("https://api.example/v1/.%2{{id}}/admin", &result),
        Err(UrlTemplateError::DotSegment("id".into()))
    );
    assert_eq!(
        fill_url_template("https://api.example/v1/%25{{id}}", &result).as_deref(),
        Ok("https://api.example/v1/%25e")
    );
}
