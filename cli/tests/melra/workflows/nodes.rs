//! Tests of what each type of workflow node does.

use super::*;
use crate::support::provider::ResponseMode;

#[test]
fn an_approval_node_runs_its_targets_task_once_the_other_dependencies_are_done() {
    let fixture = Fixture::new();
    let gate = node("gate", "approval", &[], json!({"forNodeId": "write"}));
    let workflow = TestRun::plan(
        &fixture,
        [
            gate,
            operation_node("look", &[], system_info()),
            operation_node("write", &["gate", "look"], file_write("a", "a")),
        ],
    );
    assert_eq!(node_statuses(&workflow.run_verb("advance", &[]).expect_json(0)["run"]), "pending done pending");
    let approval = approval_argument(&workflow.run(&[], 3), "gate");
    assert_eq!(
        node_statuses(&workflow.run_verb("advance", &["--approval", &approval]).expect_json(0)["run"]),
        "done done pending"
    );
    assert!(fixture.read_file("a").is_some());
    let nodes = workflow.run(&[], 0)["nodes"].take();
    assert_eq!(nodes["write"]["taskIds"], nodes["gate"]["taskIds"]);
}

#[test]
fn a_condition_chooses_by_an_exact_result_or_an_answer() {
    for (source, path) in [("read", "content"), ("ask", "input")] {
        for (value, chosen) in [("left", "true"), ("right", "false")] {
            let fixture = auto_approving_fixture(json!({}));
            fixture.write_file("side", value);
            let fields = json!({
                "sourceNodeId": source, "predicate": {"type": "result_equals", "path": path, "value": "left"},
                "whenTrue": [file_write("chosen", "true")], "whenFalse": [file_write("chosen", "false")],
            });
            let ask = node("ask", "human_input", &[], json!({"prompt": "Which?"}));
            let nodes =
                [operation_node("read", &[], file_read("side")), ask, node("if", "condition", &[source], fields)];
            TestRun::plan(&fixture, nodes).run(&["--input", &format!("ask={value}")], 0);
            assert_eq!(fixture.read_file("chosen").unwrap(), chosen);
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
        (merge(until("absent"), json!({"onExhausted": "continue"})), 0, 3),
    ] {
        let fixture = Fixture::new();
        let fields = merge(fields, json!({"body": [system_info(), system_info()], "maxIterations": 3}));
        let run = TestRun::plan(&fixture, [node("loop", "bounded_loop", &[], fields)]).run(&[], code);
        assert_eq!(run["nodes"]["loop"]["iterations"], iterations);
        assert_eq!(run["nodes"]["loop"]["taskIds"].as_array().unwrap().len(), iterations * 2);
    }
}

#[test]
fn an_answer_that_does_not_fit_changes_nothing() {
    let fixture = Fixture::new();
    let ask = node("ask", "human_input", &[], json!({"prompt": "?", "choices": ["a=b"], "maxLength": 3}));
    let workflow = TestRun::plan(&fixture, [ask]);
    let asking = workflow.run(&[], 4);
    assert_starts_with(
        workflow.run_verb("run", &["--input", "ask=long"]).expect_error(),
        "workflow_input_too_long:ask",
    );
    assert_starts_with(
        workflow.run_verb("run", &["--input", "ask=b"]).expect_error(),
        "workflow_input_not_a_choice:ask",
    );
    assert_eq!(workflow.run(&["--input", "nobody=a"], 4), asking);
    let answered = workflow.run_verb("run", &["--input", "ask=a=b"]).expect_json(0)["events"][0]["data"].take();
    assert_eq!((as_str(&answered["answeredBy"]), as_str(&answered["state"]["input"])), ("cli:operator", "a=b"));
}

#[test]
fn a_delegates_report_counts_only_if_its_evidence_holds() {
    let fixture = Fixture::new();
    let evidence = json!([{"type": "file_exists", "path": "a"}]);
    let nodes = [node("d", "delegation", &[], json!({"assignee": "Ana", "goal": "Go", "requiredEvidence": evidence}))];
    let workflow = TestRun::plan(&fixture, nodes.clone());
    assert_eq!(workflow.run(&[], 4)["nodes"]["d"]["prompt"], "Ana: Go");
    assert_eq!(workflow.run(&["--input", "d=done"], 2)["error"], "workflow_delegation_unverified:d");

    fixture.write_file("a", "");
    TestRun::plan(&fixture, nodes).run(&["--input", "d=done"], 0);
}

#[test]
fn a_check_that_gets_no_answer_is_asked_again_by_the_next_advance() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();

    let check = merge(created_evidence(&provider.url("/a")), json!({"path": "status", "value": 200}));
    for (kind, fields, waiting_status) in [
        ("condition", json!({"sourceNodeId": "first", "predicate": check}), "pending"),
        ("bounded_loop", json!({"body": [system_info()], "maxIterations": 2, "until": check}), "pending"),
        ("delegation", json!({"assignee": "a", "goal": "b", "requiredEvidence": [check]}), "awaiting_input"),
    ] {
        provider.set_lookup_mode(ResponseMode::HangUp);
        let workflow =
            TestRun::plan(&fixture, [operation_node("first", &[], system_info()), node("n", kind, &["first"], fields)]);
        assert_starts_with(
            workflow.run_verb("run", &["--input", "n=done"]).expect_error(),
            "workflow_check_inconclusive:n",
        );
        assert_eq!(node_statuses(&workflow.inspect()), format!("done {waiting_status}"));

        provider.set_lookup_mode(ResponseMode::Status(200));
        assert_eq!(workflow.run(&[], 0)["nodes"]["n"].get("error"), None);
    }
}

#[test]
fn a_missing_null_or_empty_value_fails_its_step_unsent() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start();

    fixture.write_file("data", r#"{"null": null, "empty": "", "up": "..", "list": [{"name": "a/b"}, {"name": "c"}]}"#);
    for key in ["missing", "null", "empty", "up"] {
        let reference = format!("nodes.data.result.json.{key}");
        let send = http_post(&provider.url(&format!("/${{{{ {reference} }}}}")));
        let run = TestRun::plan(
            &fixture,
            [operation_node("data", &[], file_read("data")), operation_node("send", &["data"], send)],
        )
        .run(&[], 2);
        assert_eq!(run["error"], format!("workflow_reference_unresolved:{reference}"));
    }

    let body = [http_post(&provider.url("/${{ item.name }}"))];
    let each = json!({"items": "${{ nodes.data.result.json.list }}", "maxParallel": 1, "body": body});
    TestRun::plan(
        &fixture,
        [operation_node("data", &[], file_read("data")), node("each", "for_each", &["data"], each)],
    )
    .run(&[], 0);
    assert_eq!(effect_paths(&provider), ["/a%2Fb", "/c"]);
}

#[test]
fn branches_overlap_within_the_limit_and_each_keeps_its_order() {
    let fixture = auto_approving_fixture(json!({"maxConcurrentTasks": 3}));
    let provider = MockProvider::start_stalling();

    let branch = |branch_index| [0, 1].map(|step| http_post(&provider.url(&format!("/{branch_index}/{step}"))));
    let workflow = TestRun::plan(
        &fixture,
        [node("all", "parallel", &[], json!({"branches": Vec::from_iter((0..5).map(branch))}))],
    );

    let mut running = workflow.start("run", &[]);
    provider.await_effect_count(3);
    assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["tasks"]["running"], 3);
    assert_eq!(provider.effect_count(), 3);
    provider.release();
    running.finish().expect_json(0);
    let arrival_index = |branch_index, step| {
        effect_paths(&provider).iter().position(|path| *path == format!("/{branch_index}/{step}")).unwrap()
    };
    assert!(
        (0..5).all(|branch_index| arrival_index(branch_index, 0) < arrival_index(branch_index, 1))
            && provider.effect_count() == 10
    );
}

#[test]
fn a_slow_node_holds_up_only_its_dependents() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start_stalling();

    let slow = operation_node("slow", &[], http_post(&provider.url("/")));
    let workflow = TestRun::plan(
        &fixture,
        [
            slow,
            operation_node("after", &["slow"], system_info()),
            operation_node("a", &[], system_info()),
            operation_node("b", &["a"], system_info()),
        ],
    );
    let mut running = workflow.start("run", &[]);
    assert_eq!(node_statuses(&workflow.await_node("b", "verified_complete")), "running pending done done");
    provider.release();
    running.finish().expect_json(0);
}

#[test]
fn a_spent_budget_ends_a_wait_and_unwinds_the_run() {
    let fixture = auto_approving_fixture(json!({}));
    let wait = node("wait", "wait", &["a"], json!({"durationMs": 600_000}));
    let nodes = [
        operation_node("a", &[], system_info()),
        wait,
        operation_node("b", &["wait"], system_info()),
        compensation_node("a", file_write("undone", "a")),
    ];
    let run = TestRun::from_definition(
        &fixture,
        &merge(workflow_definition(nodes), json!({"budget": {"maxDurationMs": 2000}})),
        &[],
    )
    .run(&[], 2);
    assert_eq!(run["error"], "workflow_budget_exhausted");
    assert_eq!(node_statuses(&run), "done failed pending compensated");
}
