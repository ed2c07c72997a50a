//! Tests of references: a value goes into a request once, as text, and only where the author put it.

use serde_json::{Value, json};

use crate::definitions::{self, assert_refused, definition, info_request, node, plan};

/// Returns a definition that declares the param `x`, and whose one node runs `operation`.
fn definition_with_param(operation: Value) -> Value {
    let request = json!({"goal": "test", "operation": operation});
    let mut definition = definition([node("n", "operation", &[], json!({"request": request}))]);
    definition["params"] = json!({"x": {}});
    definition
}

/// Returns `operation` as it would run with this value of the param `x`.
fn filled_operation(operation: Value, x: Value) -> Value {
    let workflow = plan(definition_with_param(operation), json!({"x": x})).unwrap();
    let node = &workflow.nodes[0];
    let (request, _) = workflow.sample_request(node, node.kind.requests()[0]).unwrap();
    json!(request)["operation"].take()
}

fn echo(args: Value) -> Value {
    json!({"kind": "terminal", "action": "run", "command": "echo", "args": args})
}

fn http_get(url: &str) -> Value {
    json!({"kind": "http", "action": "request", "method": "GET", "url": url})
}

#[test]
fn a_value_is_inserted_as_text_and_never_read_again() {
    for (written, x, expected) in [
        ("a${{params.x}}b${{ params.x }}", json!("-"), "a-b-"),
        ("$${{ params.x }} ${{ params.x }}", json!(7), "${{ params.x }} 7"),
        ("${{ params.x }}", json!("${{ params.x }}"), "${{ params.x }}"),
        ("${{ params.x }}", json!("$${{"), "$${{"),
        ("${{ params.x }}", json!("a\", \"--force"), "a\", \"--force"),
        ("${{ params.x }}", json!(["a", false]), "[\"a\",false]"),
    ] {
        assert_eq!(filled_operation(echo(json!([written])), x)["args"], json!([expected]), "{written}");
    }
}

#[test]
fn a_value_adds_no_part_to_a_url() {
    let operation = || http_get("https://shop.example/a/${{ params.x }}");
    assert_eq!(filled_operation(operation(), json!("b/c?d#é"))["url"], "https://shop.example/a/b%2Fc%3Fd%23%C3%A9");
    for x in ["..", ""] {
        assert_refused(definition_with_param(operation()), json!({"x": x}), "workflow_reference_unresolved:params.x");
    }
}

#[test]
fn a_reference_cannot_choose_the_kind_of_effect_or_the_host() {
    let x = "${{ params.x }}";
    for operation in [
        json!({"kind": x, "action": "info"}),
        json!({"kind": "system", "action": x}),
        json!({"kind": "terminal", "action": "run", "command": x}),
        json!({"kind": "terminal", "action": "run", "command": x}).to_string().into(),
        http_get(x),
        http_get(&format!("https://{x}/")),
        http_get(&format!("https:///{x}/")),
        http_get(&format!("https://\n/{x}/")),
        http_get(&format!("https://\\\t/{x}")),
        http_get(&format!("https://{x}@shop.example/")),
        http_get(&format!("https://shop.example:1{x}@other.example/")),
        http_get(&format!("https://shop.example{x}")),
        http_get(&format!("https://shop.example:{x}/")),
        echo(json!(["${{ params.x"])),
        echo(json!(["${{ secrets.x }}"])),
        echo(json!(["${{ item }}"])),
    ] {
        assert_refused(definition_with_param(operation), json!({"x": "a"}), "workflow_reference_invalid:n");
    }
}

#[test]
fn json_text_is_decoded_before_a_value_goes_into_it() {
    let x = json!("a\", \"--force");
    assert_eq!(filled_operation(echo(json!("[\"${{ params.x }}\"]")), x.clone())["args"], json!([x]));
}

#[test]
fn a_value_is_never_decoded_into_arguments_or_an_operation() {
    for (operation, x) in [
        (json!("${{ params.x }}"), echo(json!([]))),
        (echo(json!("${{ params.x }}")), json!(["a", "--force"])),
        (echo(json!("[${{ params.x }}]")), json!("\"a\", \"--force\"")),
    ] {
        assert_refused(definition_with_param(operation), json!({"x": x}), "workflow_reference_invalid:n");
    }
}

#[test]
fn only_what_is_sure_to_have_run_can_be_referred_to() {
    // The nodes a, b and c form a chain, and the node n holds the reference.
    let reader = |kind, depends_on: &[&str], mut fields: Value, reference: &str| {
        fields["request"] = info_request(&format!("${{{{ nodes.{reference} }}}}"));
        definition([
            definitions::operation("a", &[]),
            definitions::operation("b", &["a"]),
            definitions::operation("c", &["b"]),
            node("n", kind, depends_on, fields),
        ])
    };
    let undoes_b = || json!({"forNodeId": "b"});
    plan(reader("operation", &["c"], json!({}), "a.result.x"), json!({})).unwrap();
    plan(reader("compensation", &[], undoes_b(), "b.result.x"), json!({})).unwrap();
    plan(reader("compensation", &[], undoes_b(), "a.result.x"), json!({})).unwrap();
    for (definition, error) in [
        (reader("operation", &["a"], json!({}), "b.result.x"), "not_ancestor:n"),
        (reader("operation", &["a"], json!({}), "n.result.x"), "not_ancestor:n"),
        (reader("operation", &["a"], json!({}), "nobody.input"), "not_ancestor:n"),
        (reader("compensation", &["c"], undoes_b(), "c.result.x"), "not_ancestor:n"),
        (reader("operation", &["a"], json!({}), "a.input"), "invalid:n"),
    ] {
        assert_refused(definition, json!({}), &format!("workflow_reference_{error}"));
    }
}

#[test]
fn one_value_of_any_size_fits_and_its_repeats_are_limited() {
    let write = |uses: usize| {
        definition_with_param(
            json!({"kind": "file", "action": "write", "path": "a", "content": "${{ params.x }}".repeat(uses)}),
        )
    };
    let mebibytes = |count: usize| json!({"x": "a".repeat(count << 20)});
    plan(write(1), mebibytes(40)).unwrap();
    plan(write(33), mebibytes(1)).unwrap();
    for uses in [34, 100_000] {
        assert_refused(write(uses), mebibytes(1), "nodes.n.request.content: references add over 32 MiB");
    }
}
