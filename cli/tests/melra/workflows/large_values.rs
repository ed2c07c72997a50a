//! Large definitions, and references to large values.

use super::*;

#[test]
fn ten_thousand_nodes_can_share_an_anchor() {
    let site = Site::new();
    let first = format!("- &first {{id: n0, type: operation, request: {}}}\n", command("git", &["status"]));
    let rest: String = (1..10_000).map(|n| format!("- {{<<: *first, id: n{n}, dependsOn: [n{}]}}\n", n - 1)).collect();
    site.write("flow.yaml", format!("schemaVersion: 1.1.0\nname: test\nnodes:\n{first}{rest}"));
    let ran = site.melra(&["workflow", "graph", "flow.yaml"]);
    assert_eq!((ran.code, ran.stdout.matches("-->").count()), (Some(0), 9999), "{}", ran.stderr);
}

#[test]
fn a_result_that_is_repeated_past_the_limit_fails_its_step_unsent() {
    let site = trusting(json!({}));
    site.write("large", "a".repeat(1 << 20));
    let copies = |count: usize| write("copy", &"${{ nodes.read.result.content }}".repeat(count));
    let nodes =
        [op("read", &[], read("large")), op("once", &["read"], copies(1)), op("many", &["once"], copies(50_000))];
    let run = Flow::plan(&site, nodes).run(&[], 2);
    assert_eq!(statuses(&run), "done done failed");
    assert_has(text(&run["nodes"]["many"]["error"]), "references add over 32 MiB");
    assert_eq!(site.read("copy").map(|copy| copy.len()), Some(1 << 20));
}

#[test]
fn params_that_add_up_past_the_limit_are_refused_at_planning() {
    let site = Site::new();
    let nodes: Vec<_> = (0..600).map(|n| op(&format!("n{n}"), &[], write("copy", "${{ params.x }}"))).collect();
    let params = json!({"params": {"x": {"default": "a".repeat(1 << 20)}}});
    site.write("flow.json", with(definition(nodes), params).to_string());
    assert_has(&site.melra(&["workflow", "plan", "--definition", "flow.json"]).stderr, "add up to over 512 MiB");
}

#[test]
fn items_given_as_text_are_limited_before_they_are_built() {
    let site = Site::new();
    site.write("items", format!("[[{}[]]]", "[],".repeat(500_000)));
    let each =
        node("each", "for_each", &["read"], json!({"items": "${{ nodes.read.result.content }}", "body": [info()]}));
    let run = Flow::plan(&site, [op("read", &[], read("items")), each]).run(&[], 2);
    assert_has(text(&run["nodes"]["each"]["error"]), "over 500000 lists and objects");
}

/// Each first reserves a large share of memory, so only a few could wait at once if they kept it.
#[test]
fn steps_with_small_references_still_run_side_by_side() {
    let site = trusting(json!({}));
    let provider = Provider::stalling();
    site.write("name", "order");
    let send = post(&provider.url("/${{ nodes.read.result.content }}"));
    let mut nodes = vec![op("read", &[], read("name"))];
    nodes.extend((0..20).map(|n| {
        op(&format!("n{n}"), &["read"], with(send.clone(), json!({"operation": {"content": n.to_string()}})))
    }));
    let flow = Flow::plan(&site, nodes);
    let mut running = flow.start("run", &[]);
    provider.await_count(20);
    provider.release();
    assert_eq!(running.finish().json(0)["run"]["status"], "verified_complete");
}
