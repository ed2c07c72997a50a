//! Tests of large workflow definitions, and of references to large values.

use super::*;

#[test]
fn ten_thousand_nodes_can_share_an_anchor() {
    let fixture = Fixture::new();
    let first = format!("- &first {{id: n0, type: operation, request: {}}}\n", terminal_run("git", &["status"]));
    let rest: String = (1..10_000).map(|n| format!("- {{<<: *first, id: n{n}, dependsOn: [n{}]}}\n", n - 1)).collect();
    fixture.write_file("flow.yaml", format!("schemaVersion: 1.1.0\nname: test\nnodes:\n{first}{rest}"));
    let output = fixture.run_melra(&["workflow", "graph", "flow.yaml"]);
    assert_eq!((output.code, output.stdout.matches("-->").count()), (Some(0), 9999), "{}", output.stderr);
}

#[test]
fn a_result_that_is_repeated_past_the_limit_fails_its_step_unsent() {
    let fixture = auto_approving_fixture(json!({}));
    fixture.write_file("large", "a".repeat(1 << 20));
    let copies = |count: usize| file_write("copy", &"${{ nodes.read.result.content }}".repeat(count));
    let nodes = [
        operation_node("read", &[], file_read("large")),
        operation_node("once", &["read"], copies(1)),
        operation_node("many", &["once"], copies(50_000)),
    ];
    let run = TestRun::plan(&fixture, nodes).run(&[], 2);
    assert_eq!(node_statuses(&run), "done done failed");
    assert_contains(as_str(&run["nodes"]["many"]["error"]), "references add over 32 MiB");
    assert_eq!(fixture.read_file("copy").map(|copy| copy.len()), Some(1 << 20));
}

#[test]
fn params_that_add_up_past_the_limit_are_refused_at_planning() {
    let fixture = Fixture::new();
    let nodes: Vec<_> =
        (0..600).map(|n| operation_node(&format!("n{n}"), &[], file_write("copy", "${{ params.x }}"))).collect();
    let params = json!({"params": {"x": {"default": "a".repeat(1 << 20)}}});
    fixture.write_file("flow.json", merge(workflow_definition(nodes), params).to_string());
    assert_contains(
        &fixture.run_melra(&["workflow", "plan", "--definition", "flow.json"]).stderr,
        "add up to over 512 MiB",
    );
}

#[test]
fn items_given_as_text_are_limited_before_they_are_built() {
    let fixture = Fixture::new();
    fixture.write_file("items", format!("[[{}[]]]", "[],".repeat(500_000)));
    let each = node(
        "each",
        "for_each",
        &["read"],
        json!({"items": "${{ nodes.read.result.content }}", "body": [system_info()]}),
    );
    let run = TestRun::plan(&fixture, [operation_node("read", &[], file_read("items")), each]).run(&[], 2);
    assert_contains(as_str(&run["nodes"]["each"]["error"]), "over 500000 lists and objects");
}

/// Each step with a reference first reserves a large share of memory. If the steps kept their reservations, only a few
/// could wait at once.
#[test]
fn steps_with_small_references_still_run_side_by_side() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start_stalling();

    fixture.write_file("name", "order");
    let send = http_post(&provider.url("/${{ nodes.read.result.content }}"));
    let mut nodes = vec![operation_node("read", &[], file_read("name"))];
    for n in 0..20 {
        let request = merge(send.clone(), json!({"operation": {"content": n.to_string()}}));
        nodes.push(operation_node(&format!("n{n}"), &["read"], request));
    }

    let workflow = TestRun::plan(&fixture, nodes);
    let mut running = workflow.start("run", &[]);
    provider.await_effect_count(20);
    provider.release();
    assert_eq!(running.finish().expect_json(0)["run"]["status"], "verified_complete");
}
