//! What planning refuses, and how it says so.

use melra_workflows::Workflow;
use serde_json::{Value, json};

use crate::definitions::{assert_refused, definition, info_request, node, operation, plan};

/// Returns an approval node whose id is `ok`.
fn approval(depends_on: &[&str], target: &str) -> Value {
    node("ok", "approval", depends_on, json!({"forNodeId": target}))
}

/// Returns a compensation node whose id is `undo`.
fn compensation(target: &str) -> Value {
    node("undo", "compensation", &[], json!({"forNodeId": target, "request": info_request("undo")}))
}

/// Returns a condition node whose id is `if`.
fn condition(depends_on: &[&str], source: &str) -> Value {
    node("if", "condition", depends_on, json!({"sourceNodeId": source, "predicate": {"type": "exit_code"}}))
}

#[test]
fn a_bad_graph_is_refused_with_its_node() {
    let checkpoint = || node("mark", "checkpoint", &[], json!({}));
    let semantic_evidence = json!([{"type": "semantic", "question": "Is it good?"}]);
    for (nodes, error) in [
        (vec![operation("a", &[]), operation("a", &[])], "node_id_duplicate:a"),
        (vec![operation("a", &["a"])], "node_self_dependency:a"),
        (vec![operation("a", &["b"])], "dependency_missing:a:b"),
        (vec![operation("behind", &["x1"]), operation("x1", &["x2"]), operation("x2", &["x1"])], "dependency_cycle:x"),
        (vec![operation("a", &[]), compensation("a"), operation("b", &["undo"])], "dependency_on_compensation:b:undo"),
        (vec![approval(&[], "a")], "approval_target_missing:ok"),
        (vec![approval(&[], "mark"), checkpoint()], "approval_target_missing:ok"),
        (vec![approval(&[], "a"), operation("a", &[])], "approval_must_precede_target:ok"),
        (
            vec![approval(&[], "a"), operation("b", &["ok"]), operation("a", &["ok", "b"])],
            "approval_target_dependency_after_approval:ok:b",
        ),
        (vec![compensation("a")], "compensation_target_missing:undo"),
        (vec![compensation("mark"), checkpoint()], "compensation_target_not_operation:undo"),
        (vec![condition(&[], "a")], "condition_source_missing:if"),
        (vec![condition(&["mark"], "mark"), checkpoint()], "condition_source_not_operation:if"),
        (vec![condition(&[], "a"), operation("a", &[])], "condition_source_must_precede:if"),
        (
            vec![node("each", "for_each", &[], json!({"items": "a,b", "body": [info_request("a")]}))],
            "items_invalid:each",
        ),
        (
            vec![node(
                "d",
                "delegation",
                &[],
                json!({"assignee": "a", "goal": "b", "requiredEvidence": semantic_evidence}),
            )],
            "semantic_evidence_unsupported:d",
        ),
        (vec![checkpoint(); 10_001], "node_limit_exceeded"),
    ] {
        assert_refused(definition(nodes), json!({}), &format!("workflow_{error}"));
    }
}

#[test]
fn a_bad_field_is_refused_with_its_node() {
    for (kind, fields, error) in [
        ("wait", json!({"durationMs": "soon"}), "(in node n)"),
        ("parallel", json!({"branches": [[info_request("a")]]}), "(in node n)"),
        ("checkpoint", json!({"colour": "red"}), "(in node n)"),
        ("operation", json!({"request": {"goal": "a"}}), "nodes.n.request.operation"),
        ("human_input", json!({"prompt": "?", "choices": ["a"], "continueOn": ["b"]}), "nodes.n.continueOn"),
    ] {
        assert_refused(definition([node("n", kind, &[], fields)]), json!({}), error);
    }
}

#[test]
fn a_document_of_any_shape_is_refused_without_a_panic() {
    for document in [json!(null), json!(7), json!("a"), json!([]), json!({"nodes": 1}), definition([1, 2])] {
        assert_refused(document, json!({}), "invalid_arguments");
    }
}

#[test]
fn the_first_schema_needs_an_identity_and_passes_no_data() {
    let first_schema = |nodes: Value| {
        let id = "7d1c0f52-8b3e-4a61-9c47-5e2f6a0b9d13";
        json!({"schemaVersion": "1.0.0", "id": id, "version": 1, "name": "old", "nodes": nodes})
    };
    assert_refused(
        json!({"schemaVersion": "1.0.0", "name": "a", "nodes": [operation("a", &[])]}),
        json!({}),
        "id: required",
    );
    assert_refused(first_schema(json!([node("w", "wait", &[], json!({"durationMs": 1}))])), json!({}), "1.1.0");
    let plain = node("a", "operation", &[], json!({"request": info_request("${{ params.x }}")}));
    let workflow = plan(first_schema(json!([plain])), json!({})).unwrap();
    let node = &workflow.nodes[0];
    let (request, _) = workflow.sample_request(node, node.kind.requests()[0]).unwrap();
    assert_eq!(request.goal, "${{ params.x }}");
}

#[test]
fn params_must_be_declared_and_have_a_value() {
    let mut declared = definition([operation("a", &[])]);
    declared["params"] = json!({"x": {}, "y": {"default": 2}});
    assert_refused(declared.clone(), json!({}), "workflow_param_missing:x");
    assert_refused(declared.clone(), json!({"x": null}), "workflow_param_missing:x");
    assert_refused(declared.clone(), json!({"x": 1, "z": 1}), "workflow_param_unknown:z");
    assert_eq!(json!(plan(declared, json!({"x": 1})).unwrap().params), json!({"x": 1, "y": 2}));
    let undeclared = node("a", "operation", &[], json!({"request": info_request("${{ params.x }}")}));
    assert_refused(definition([undeclared]), json!({}), "workflow_param_missing:x");
}

#[test]
fn key_order_and_spelt_out_defaults_do_not_change_a_definition() {
    let canonical = |node| {
        let (_, canonical_json) = Workflow::read(definition([node])).unwrap();
        canonical_json
    };
    let terse = canonical(json!({"id": "a", "type": "human_input", "prompt": "?"}));
    assert_eq!(terse, canonical(node("a", "human_input", &[], json!({"maxLength": 1000, "prompt": "?"}))));
    assert_ne!(terse, canonical(node("a", "human_input", &[], json!({"prompt": "!"}))));
}
