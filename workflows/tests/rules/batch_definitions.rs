//! Tests of what schema 1.2.0 adds to a definition: filters, JSON bodies, and what planning refuses.

use melra_workflows::Workflow;
use serde_json::{Value, json};

use crate::definitions::{self, assert_refused, info_request, node, operation, plan};

fn definition(nodes: impl Into<Value>) -> Value {
    let mut definition = definitions::definition(nodes);
    definition["schemaVersion"] = "1.2.0".into();
    definition["params"] = json!({"x": {"default": "x"}});
    definition
}

fn with_request(request: Value) -> Value {
    definition([node("n", "operation", &[], json!({"request": request}))])
}

fn with_operation(operation: Value) -> Value {
    with_request(json!({"goal": "test", "operation": operation}))
}

fn with_retry(retry: Value) -> Value {
    let mut request = info_request("test");
    request["retry"] = retry;
    with_request(request)
}

fn post(body: Value) -> Value {
    json!({"kind": "http", "action": "request", "method": "POST", "url": "https://shop.example/", "json": body})
}

/// Returns `operation` as it would run with this value of the param `x`.
fn filled(operation: Value, x: Value) -> Value {
    let workflow = plan(with_operation(operation), json!({"x": x})).unwrap();
    let node = &workflow.nodes[0];
    json!(workflow.sample_request(node, node.kind.requests()[0]).unwrap().0)["operation"].take()
}

fn sent_body(body: Value, x: Value) -> Value {
    serde_json::from_str(filled(post(body), x)["content"].as_str().unwrap()).unwrap()
}

#[test]
fn filters_apply_from_left_to_right() {
    let pages = json!([{"content": "{\"items\": [1, 2]}"}, {"stdout": "{\"items\": [[3]]}"}, {}]);
    for (filters, x, expected) in [
        ("json", json!("a\"b"), json!("\"a\\\"b\"")),
        ("length", json!([1, 2]), json!(2)),
        ("length", json!({"a": 1}), json!(1)),
        ("length", json!("né"), json!(2)),
        ("default(1)", json!([]), json!([])),
        ("default(1)", json!(""), json!("")),
        ("default(1)", json!(false), json!(false)),
        (r#"pluck("a.0")"#, json!([{"a": [1]}, {"b": 2}]), json!([1, null])),
        (r#"pluck("json.items") | flatten"#, pages.clone(), json!([1, 2, [3], null])),
        (r#"pluck("json")|flatten|length"#, pages, json!(3)),
        (r#"pluck("a)}} |\"") | json"#, json!([{"a)}} |\"": 1}]), json!("[1]")),
        (r#"default({"a":{"b":1}})"#, json!(7), json!(7)),
    ] {
        assert_eq!(sent_body(format!("${{{{ params.x | {filters} }}}}").into(), x), expected, "{filters}");
    }
}

#[test]
fn a_value_in_a_json_body_keeps_its_type_and_adds_nothing() {
    let body = json!({"whole": "${{ params.x }}", "url": ["${{ params.x }}"], "script": {"path": "<${{ params.x }}>"}});
    for (x, text) in [
        (json!("\", \"admin\": true, \"\n/é"), "\", \"admin\": true, \"\n/é"),
        (json!("${{ params.x }}"), "${{ params.x }}"),
        (json!(""), ""),
        (json!(7), "7"),
        (json!({"a": [true]}), "{\"a\":[true]}"),
    ] {
        let expected = json!({"whole": x, "url": [x], "script": {"path": format!("<{text}>")}});
        assert_eq!(sent_body(body.clone(), x), expected);
    }
}

#[test]
fn a_json_body_has_its_content_type_unless_the_request_names_one() {
    assert_eq!(filled(post(json!(null)), json!(1))["headers"], json!({"content-type": "application/json"}));
    let mut typed = post(json!({}));
    typed["headers"] = json!({"Content-Type": "application/ld+json"});
    assert_eq!(filled(typed.clone(), json!(1))["headers"], typed["headers"]);
}

#[test]
fn an_empty_text_is_a_value_except_in_a_path() {
    let get = |url: &str| json!({"kind": "http", "action": "request", "url": url});
    assert_eq!(filled(get("https://shop.example/a?b=${{ params.x }}"), json!(""))["url"], "https://shop.example/a?b=");
    let delete = json!({"kind": "file", "action": "delete", "path": "out/${{ params.x }}", "recursive": true});
    for operation in [get("https://shop.example/a/${{ params.x }}"), delete] {
        assert_refused(with_operation(operation), json!({"x": ""}), "workflow_reference_unresolved:params.x");
    }
}

#[test]
fn a_wrong_filter_or_reference_is_refused_with_its_text() {
    for (inside, why) in [
        ("params.x | jsno", "there is no filter jsno"),
        ("params.x |", "there is no filter ;"),
        ("params.x | json(1)", "takes no argument"),
        ("params.x | default", "one JSON value"),
        ("params.x | default('a')", "one JSON value"),
        ("params.x | default(1", "has no )"),
        ("params.x | pluck(id)", "double quotes"),
        ("params.x | length | flatten", "flatten cannot take what length gives"),
        ("params.x | flatten", "flatten cannot take a text"),
        ("params.x json", "a reference is"),
        ("nodes.a.reslts", "a reference is"),
        ("nodes.a.result | flatten", "its list as results"),
        (r#"nodes.a.results | pluck("reslt.json")"#, "an entry has no reslt"),
        (r#"nodes.a.failed | default([]) | pluck("id")"#, "an entry has no id"),
        ("nodes.a.results.0.reslt", "an entry has no reslt"),
        ("nodes.a.results.length", "as in | length"),
        ("loop.count", "a reference is"),
        ("item", "only in the body of a for_each"),
        ("previous.a", "only after the first request"),
        ("loop.index", "only in a bounded_loop"),
        ("target.result.a", "only in a compensation"),
    ] {
        let error = plan(with_request(info_request(&format!("${{{{ {inside} }}}}"))), json!({})).unwrap_err();
        let (node, text) = error.faulty_node().unwrap();
        assert!(node == "n" && text.unwrap().contains(inside) && error.to_string().contains(why), "{inside}: {error}");
    }
}

#[test]
fn a_reference_needs_a_node_that_has_its_value() {
    let read = |reference: &str| {
        let list = node("list.v2", "for_each", &[], json!({"items": [1], "body": [info_request("a")]}));
        let request = info_request(&format!("${{{{ nodes.{reference} }}}}"));
        definition([
            operation("one", &[]),
            list,
            node("n", "operation", &["one", "list.v2"], json!({"request": request})),
        ])
    };
    for reference in ["one.result", "list.v2.results", "list.v2.failed | length", "list.v2.succeeded.0.result.a"] {
        plan(read(reference), json!({})).unwrap();
    }
    assert_refused(read("one.results"), json!({}), "one is of type operation");
    assert_refused(read("list.v2.result.a"), json!({}), "list.v2 is of type for_each");

    let body = json!({"body": [info_request("${{ loop.previous.next }}")], "maxIterations": 2});
    assert_refused(definition([node("n", "bounded_loop", &[], body)]), json!({}), "| default(0)");
}

#[test]
fn a_reference_never_becomes_code_or_a_key() {
    let shell = |args: Value| json!({"kind": "terminal", "action": "run", "command": "bash", "args": args});
    for operation in [
        json!({"kind": "terminal", "action": "shell", "script": "echo ${{ params.x }}"}),
        shell(json!(["-c", "echo ${{ params.x }}"])),
        shell(json!(["-ec", "--", "echo ${{ params.x }}"])),
        post(json!([{"${{ params.x }}": 1}])),
    ] {
        assert_refused(with_operation(operation), json!({}), "cannot hold a reference");
    }
    assert_eq!(filled(shell(json!(["-c", "echo \"$1\"", "-", "${{ params.x }}"])), json!("a; b"))["args"][3], "a; b");
}

#[test]
fn a_wrong_retry_is_refused() {
    let malformed = ["", "503", "HTTP 503", "http_status:", "http_status:5xx", "${{ params.x }}"];
    let unmatched = ["http_stauts:503", "status:503", "http_status:5030", "http_status:50", "exit_code:75"];
    for pattern in malformed.into_iter().chain(unmatched) {
        let retry = json!({"maxAttempts": 2, "on": [pattern]});
        assert_refused(with_retry(retry), json!({}), "workflow_retry_pattern_invalid:n");
    }
    for (retry, problem) in [
        (json!({}), "retry.maxAttempts: required"),
        (json!({"maxAttempts": 0}), "retry.maxAttempts: must be at least 1"),
        (json!({"maxAttempts": 2, "delay": 1}), "retry.delay: unknown key"),
        (json!({"maxAttempts": 2, "on": [503]}), "retry.on[0]: expected string"),
        (json!({"maxAttempts": 2, "maxDelayMs": 10}), "retry.maxDelayMs: must be at least delayMs"),
        (json!(3), "retry: expected object"),
    ] {
        assert_refused(with_retry(retry), json!({}), &format!("nodes.n.request.{problem}"));
    }
    let on = ["*", "http_status", "http_status:5*", "http_*:503", "terminal_exit_code:75", "mcp_tool_error"];
    plan(with_retry(json!({"maxAttempts": 2, "on": on})), json!({})).unwrap();
}

#[test]
fn an_older_schema_refuses_each_addition_and_names_the_version() {
    let for_each = |more: &str, value: Value| {
        let mut fields = json!({"items": [1], "body": [info_request("a")]});
        fields[more] = value;
        definition([node("n", "for_each", &[], fields)])
    };
    for mut definition in [
        with_retry(json!({"maxAttempts": 2})),
        with_operation(post(json!({}))),
        with_request(info_request("${{ params.x | json }}")),
        for_each("continueOnError", json!(true)),
        for_each("maxFailures", json!(1)),
    ] {
        plan(definition.clone(), json!({})).unwrap();
        definition["schemaVersion"] = "1.1.0".into();
        assert_refused(definition, json!({}), "schemaVersion 1.2.0");
    }
}

#[test]
fn the_stored_form_of_an_older_definition_has_no_new_field() {
    let for_each = node("n", "for_each", &[], json!({"items": [1], "body": [info_request("a")]}));
    let (_, stored) = Workflow::read(definitions::definition([for_each])).unwrap();
    let stored: Value = serde_json::from_slice(&stored).unwrap();
    let keys: Vec<_> = stored["nodes"][0].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["type", "id", "dependsOn", "items", "body", "maxParallel"]);
}

#[test]
fn the_number_of_items_is_limited_by_the_schema_and_the_body() {
    let with_items = |count: usize, steps: usize| {
        definition([node(
            "n",
            "for_each",
            &[],
            json!({"items": vec![0; count], "body": vec![info_request("a"); steps]}),
        )])
    };
    plan(with_items(100_000, 5), json!({})).unwrap();
    assert_refused(with_items(100_001, 1), json!({}), "at most 100000");
    assert_refused(with_items(100_000, 10), json!({}), "at most 50000");
}
