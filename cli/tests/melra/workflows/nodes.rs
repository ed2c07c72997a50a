//! What each type of node does.

use super::*;
use crate::support::provider::Manner;

#[test]
fn an_approval_node_runs_its_targets_task_once_the_other_dependencies_are_done() {
    let site = Site::new();
    let gate = node("gate", "approval", &[], json!({"forNodeId": "write"}));
    let flow = Flow::plan(&site, [gate, op("look", &[], info()), op("write", &["gate", "look"], write("a", "a"))]);
    assert_eq!(statuses(&flow.melra("advance", &[]).json(0)["run"]), "pending done pending");
    let approval = phrase(&flow.run(&[], 3), "gate");
    assert_eq!(statuses(&flow.melra("advance", &["--approval", &approval]).json(0)["run"]), "done done pending");
    assert!(site.read("a").is_some());
    let nodes = flow.run(&[], 0)["nodes"].take();
    assert_eq!(nodes["write"]["taskIds"], nodes["gate"]["taskIds"]);
}

#[test]
fn a_condition_chooses_by_an_exact_result_or_an_answer() {
    for (source, path) in [("read", "content"), ("ask", "input")] {
        for (value, chosen) in [("left", "true"), ("right", "false")] {
            let site = trusting(json!({}));
            site.write("side", value);
            let fields = json!({
                "sourceNodeId": source, "predicate": {"type": "result_equals", "path": path, "value": "left"},
                "whenTrue": [write("chosen", "true")], "whenFalse": [write("chosen", "false")],
            });
            let ask = node("ask", "human_input", &[], json!({"prompt": "Which?"}));
            let nodes = [op("read", &[], read("side")), ask, node("if", "condition", &[source], fields)];
            Flow::plan(&site, nodes).run(&["--input", &format!("ask={value}")], 0);
            assert_eq!(site.read("chosen").unwrap(), chosen);
        }
    }
}

#[test]
fn a_loop_ends_as_its_until_and_on_exhausted_say() {
    let until = |path| json!({"until": {"type": "file_exists", "path": path}});
    for (fields, code, iterations) in [
        (json!({}), 0, 3),
        (until("flow.json"), 0, 1),
        (until("absent"), 2, 3),
        (with(until("absent"), json!({"onExhausted": "continue"})), 0, 3),
    ] {
        let site = Site::new();
        let fields = with(fields, json!({"body": [info(), info()], "maxIterations": 3}));
        let run = Flow::plan(&site, [node("loop", "bounded_loop", &[], fields)]).run(&[], code);
        assert_eq!(run["nodes"]["loop"]["iterations"], iterations);
        assert_eq!(run["nodes"]["loop"]["taskIds"].as_array().unwrap().len(), iterations * 2);
    }
}

#[test]
fn an_answer_that_does_not_fit_changes_nothing() {
    let site = Site::new();
    let ask = node("ask", "human_input", &[], json!({"prompt": "?", "choices": ["a=b"], "maxLength": 3}));
    let flow = Flow::plan(&site, [ask]);
    let asking = flow.run(&[], 4);
    assert_starts(flow.melra("run", &["--input", "ask=long"]).error(), "workflow_input_too_long:ask");
    assert_starts(flow.melra("run", &["--input", "ask=b"]).error(), "workflow_input_not_a_choice:ask");
    assert_eq!(flow.run(&["--input", "nobody=a"], 4), asking);
    let answered = flow.melra("run", &["--input", "ask=a=b"]).json(0)["events"][0]["data"].take();
    assert_eq!((text(&answered["answeredBy"]), text(&answered["state"]["input"])), ("cli:operator", "a=b"));
}

#[test]
fn a_delegates_report_counts_only_if_its_evidence_holds() {
    let site = Site::new();
    let evidence = json!([{"type": "file_exists", "path": "a"}]);
    let nodes = [node("d", "delegation", &[], json!({"assignee": "Ana", "goal": "Go", "requiredEvidence": evidence}))];
    let flow = Flow::plan(&site, nodes.clone());
    assert_eq!(flow.run(&[], 4)["nodes"]["d"]["prompt"], "Ana: Go");
    assert_eq!(flow.run(&["--input", "d=done"], 2)["error"], "workflow_delegation_unverified:d");
    site.write("a", "");
    Flow::plan(&site, nodes).run(&["--input", "d=done"], 0);
}

#[test]
fn a_check_that_gets_no_answer_is_asked_again_by_the_next_advance() {
    let site = Site::new();
    let provider = Provider::start();
    let check = with(created(&provider.url("/a")), json!({"path": "status", "value": 200}));
    for (kind, fields, waits) in [
        ("condition", json!({"sourceNodeId": "first", "predicate": check}), "pending"),
        ("bounded_loop", json!({"body": [info()], "maxIterations": 2, "until": check}), "pending"),
        ("delegation", json!({"assignee": "a", "goal": "b", "requiredEvidence": [check]}), "awaiting_input"),
    ] {
        provider.on_lookup(Manner::HangUp);
        let flow = Flow::plan(&site, [op("first", &[], info()), node("n", kind, &["first"], fields)]);
        assert_starts(flow.melra("run", &["--input", "n=done"]).error(), "workflow_check_inconclusive:n");
        assert_eq!(statuses(&flow.inspect()), format!("done {waits}"));
        provider.on_lookup(Manner::Status(200));
        assert_eq!(flow.run(&[], 0)["nodes"]["n"].get("error"), None);
    }
}

#[test]
fn a_missing_null_or_empty_value_fails_its_step_unsent() {
    let site = trusting(json!({}));
    let provider = Provider::start();
    site.write("data", r#"{"null": null, "empty": "", "up": "..", "list": [{"name": "a/b"}, {"name": "c"}]}"#);
    for key in ["missing", "null", "empty", "up"] {
        let reference = format!("nodes.data.result.json.{key}");
        let send = post(&provider.url(&format!("/${{{{ {reference} }}}}")));
        let run = Flow::plan(&site, [op("data", &[], read("data")), op("send", &["data"], send)]).run(&[], 2);
        assert_eq!(run["error"], format!("workflow_reference_unresolved:{reference}"));
    }
    let body = [post(&provider.url("/${{ item.name }}"))];
    let each = json!({"items": "${{ nodes.data.result.json.list }}", "maxParallel": 1, "body": body});
    Flow::plan(&site, [op("data", &[], read("data")), node("each", "for_each", &["data"], each)]).run(&[], 0);
    assert_eq!(paths(&provider), ["/a%2Fb", "/c"]);
}

#[test]
fn branches_overlap_within_the_limit_and_each_keeps_its_order() {
    let site = trusting(json!({"maxConcurrentTasks": 3}));
    let provider = Provider::stalling();
    let branch = |lane| [0, 1].map(|step| post(&provider.url(&format!("/{lane}/{step}"))));
    let flow =
        Flow::plan(&site, [node("all", "parallel", &[], json!({"branches": Vec::from_iter((0..5).map(branch))}))]);
    let mut running = flow.start("run", &[]);
    provider.await_count(3);
    assert_eq!(site.melra(&["status"]).json(0)["tasks"]["running"], 3);
    assert_eq!(provider.count(), 3);
    provider.release();
    running.finish().json(0);
    let place = |lane, step| paths(&provider).iter().position(|path| *path == format!("/{lane}/{step}")).unwrap();
    assert!((0..5).all(|lane| place(lane, 0) < place(lane, 1)) && provider.count() == 10);
}

#[test]
fn a_slow_node_holds_up_only_its_dependents() {
    let site = trusting(json!({}));
    let provider = Provider::stalling();
    let slow = op("slow", &[], post(&provider.url("/")));
    let flow = Flow::plan(&site, [slow, op("after", &["slow"], info()), op("a", &[], info()), op("b", &["a"], info())]);
    let mut running = flow.start("run", &[]);
    assert_eq!(statuses(&flow.await_node("b", "verified_complete")), "pending pending done done");
    provider.release();
    running.finish().json(0);
}

#[test]
fn a_spent_budget_ends_a_wait_and_unwinds_the_run() {
    let site = trusting(json!({}));
    let wait = node("wait", "wait", &["a"], json!({"durationMs": 600_000}));
    let nodes = [op("a", &[], info()), wait, op("b", &["wait"], info()), undo("a", write("undone", "a"))];
    let run = Flow::of(&site, &with(definition(nodes), json!({"budget": {"maxDurationMs": 2000}})), &[]).run(&[], 2);
    assert_eq!(run["error"], "workflow_budget_exhausted");
    assert_eq!(statuses(&run), "done failed pending compensated");
}
