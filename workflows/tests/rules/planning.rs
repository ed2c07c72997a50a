//! What planning refuses, and how it says so.

use melra_workflows::Workflow;
use serde_json::{Value, json};

use crate::build::*;

fn approval(depends_on: &[&str], target: &str) -> Value {
    node("ok", "approval", depends_on, json!({"forNodeId": target}))
}

fn undo(target: &str) -> Value {
    node("undo", "compensation", &[], json!({"forNodeId": target, "request": info("undo")}))
}

fn condition(depends_on: &[&str], source: &str) -> Value {
    node("if", "condition", depends_on, json!({"sourceNodeId": source, "predicate": {"type": "exit_code"}}))
}

#[test]
fn a_bad_graph_is_refused_with_its_node() {
    let mark = || node("mark", "checkpoint", &[], json!({}));
    let judged = json!([{"type": "semantic", "question": "Is it good?"}]);
    for (nodes, error) in [
        (vec![op("a", &[]), op("a", &[])], "node_id_duplicate:a"),
        (vec![op("a", &["a"])], "node_self_dependency:a"),
        (vec![op("a", &["b"])], "dependency_missing:a:b"),
        (vec![op("behind", &["x1"]), op("x1", &["x2"]), op("x2", &["x1"])], "dependency_cycle:x"),
        (vec![op("a", &[]), undo("a"), op("b", &["undo"])], "dependency_on_compensation:b:undo"),
        (vec![approval(&[], "a")], "approval_target_missing:ok"),
        (vec![approval(&[], "mark"), mark()], "approval_target_missing:ok"),
        (vec![approval(&[], "a"), op("a", &[])], "approval_must_precede_target:ok"),
        (
            vec![approval(&[], "a"), op("b", &["ok"]), op("a", &["ok", "b"])],
            "approval_target_dependency_after_approval:ok:b",
        ),
        (vec![undo("a")], "compensation_target_missing:undo"),
        (vec![undo("mark"), mark()], "compensation_target_not_operation:undo"),
        (vec![condition(&[], "a")], "condition_source_missing:if"),
        (vec![condition(&["mark"], "mark"), mark()], "condition_source_not_operation:if"),
        (vec![condition(&[], "a"), op("a", &[])], "condition_source_must_precede:if"),
        (vec![node("each", "for_each", &[], json!({"items": "a,b", "body": [info("a")]}))], "items_invalid:each"),
        (
            vec![node("d", "delegation", &[], json!({"assignee": "a", "goal": "b", "requiredEvidence": judged}))],
            "semantic_evidence_unsupported:d",
        ),
        (vec![mark(); 10_001], "node_limit_exceeded"),
    ] {
        assert_refused(definition(nodes), json!({}), &format!("workflow_{error}"));
    }
}

#[test]
fn a_bad_field_is_refused_with_its_node() {
    for (kind, fields, error) in [
        ("wait", json!({"durationMs": "soon"}), "(in node n)"),
        ("parallel", json!({"branches": [[info("a")]]}), "(in node n)"),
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
    let first = |nodes: Value| {
        let id = "7d1c0f52-8b3e-4a61-9c47-5e2f6a0b9d13";
        json!({"schemaVersion": "1.0.0", "id": id, "version": 1, "name": "old", "nodes": nodes})
    };
    assert_refused(json!({"schemaVersion": "1.0.0", "name": "a", "nodes": [op("a", &[])]}), json!({}), "id: required");
    assert_refused(first(json!([node("w", "wait", &[], json!({"durationMs": 1}))])), json!({}), "1.1.0");
    let plain = node("a", "operation", &[], json!({"request": info("${{ params.x }}")}));
    let workflow = plan(first(json!([plain])), json!({})).unwrap();
    let node = &workflow.nodes[0];
    assert_eq!(workflow.specimen_request(node, node.kind.requests()[0]).unwrap().0.goal, "${{ params.x }}");
}

#[test]
fn params_must_be_declared_and_have_a_value() {
    let mut declared = definition([op("a", &[])]);
    declared["params"] = json!({"x": {}, "y": {"default": 2}});
    assert_refused(declared.clone(), json!({}), "workflow_param_missing:x");
    assert_refused(declared.clone(), json!({"x": null}), "workflow_param_missing:x");
    assert_refused(declared.clone(), json!({"x": 1, "z": 1}), "workflow_param_unknown:z");
    assert_eq!(json!(plan(declared, json!({"x": 1})).unwrap().params), json!({"x": 1, "y": 2}));
    let undeclared = node("a", "operation", &[], json!({"request": info("${{ params.x }}")}));
    assert_refused(definition([undeclared]), json!({}), "workflow_param_missing:x");
}

#[test]
fn key_order_and_spelt_out_defaults_do_not_change_a_definition() {
    let canonical = |node| Workflow::read(definition([node])).unwrap().1;
    let terse = canonical(json!({"id": "a", "type": "human_input", "prompt": "?"}));
    assert_eq!(terse, canonical(node("a", "human_input", &[], json!({"maxLength": 1000, "prompt": "?"}))));
    assert_ne!(terse, canonical(node("a", "human_input", &[], json!({"prompt": "!"}))));
}
