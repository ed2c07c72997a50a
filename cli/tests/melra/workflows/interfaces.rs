//! Tests of workflows over MCP and on a terminal, and of what they leave in the store.

use super::*;
use crate::support::pty::PtySession;

/// Builds a workflow that writes a file, which needs approval, and then asks a person a question.
fn write_then_ask_definition() -> Value {
    let ask = node("ask", "human_input", &["write"], json!({"prompt": "Go on?", "choices": ["yes"]}));
    workflow_definition([operation_node("write", &[], file_write("a", "a")), ask])
}

#[test]
fn an_agent_takes_a_run_through_the_five_tools() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let plan = || {
        let planned = agent.call("melra_workflow_plan", json!({"definition": write_then_ask_definition()}));
        json!({"workflowId": planned["id"]})
    };
    let run = plan();
    let call = |tool: &str, more| agent.call(&format!("melra_workflow_{tool}"), merge(run.clone(), more));

    let approval = execute_arguments(&call("advance", json!({}))["tasks"][0])["approval"].take();
    assert_eq!(call("control", json!({"action": "pause"}))["status"], "paused");
    assert_starts_with(&agent.expect_refusal("melra_workflow_advance", run.clone()), "workflow_halted:paused");
    assert_eq!(call("control", json!({"action": "resume"}))["status"], "awaiting_approval");
    assert_eq!(
        call("advance", json!({"approvals": [approval], "until": "blocked"}))["run"]["status"],
        "awaiting_input"
    );
    let answered = call("advance", json!({"inputs": [{"nodeId": "ask", "value": "yes"}]}));
    assert_eq!(answered["events"][0]["data"]["answeredBy"], "agent");
    assert_eq!(call("status", json!({}))["status"], "verified_complete");

    assert_eq!(agent.call("melra_workflow_cancel", plan())["status"], "cancelled");
    for tool in ["advance", "status", "cancel"] {
        let unknown = json!({"workflowId": approval["approvalId"]});
        assert_starts_with(&agent.expect_refusal(&format!("melra_workflow_{tool}"), unknown), "workflow_not_found");
    }
}

#[test]
fn progress_comes_while_a_step_is_in_flight_and_other_advances_queue() {
    let fixture = auto_approving_fixture(json!({}));
    let provider = MockProvider::start_stalling();
    let agent = fixture.serve();

    let workflow = TestRun::plan(&fixture, [operation_node("a", &[], http_post(&provider.url("/")))]);
    let arguments = json!({"workflowId": workflow.id, "until": "blocked"});
    let params = json!({"name": "melra_workflow_advance", "arguments": arguments, "_meta": {"progressToken": "t"}});
    let first = agent.send("tools/call", params);
    let progress = agent.await_response(Value::Null);
    assert_eq!(
        (as_str(&progress["method"]), as_str(&progress["params"]["progressToken"])),
        ("notifications/progress", "t")
    );
    let second = agent.start_call("melra_workflow_advance", arguments);
    provider.await_effect_count(1);
    provider.release();
    let [first, second] = [first, second].map(|call| agent.await_reply(call).unwrap());
    assert_eq!(second, json!({"run": first["run"], "tasks": [], "events": []}));
    assert_eq!(provider.effect_count(), 1);
}

#[test]
fn a_bad_definition_is_refused_with_its_node_and_stores_nothing() {
    let fixture = Fixture::new();
    let identity = json!({"id": "7d1c0f52-8b3e-4a61-9c47-5e2f6a0b9d13", "version": 1});
    let with_identity = |nodes: Value| merge(workflow_definition(nodes), identity.clone());
    let refusal = |definition: Value| {
        fixture.write_file("bad.json", definition.to_string());
        fixture.run_melra(&["workflow", "run", "--definition", "bad.json"]).expect_error().to_owned()
    };

    let denied = node("n", "parallel", &[], json!({"branches": [[system_info()], [terminal_run("sh", &[])]]}));
    assert_starts_with(
        &refusal(with_identity(json!([operation_node("a", &[], system_info()), denied]))),
        "workflow_policy_blocked:n",
    );
    assert_starts_with(
        &refusal(with_identity(json!([operation_node("n", &["x"], system_info())]))),
        "workflow_dependency_missing:n:x",
    );
    assert_contains(
        &refusal(with_identity(json!([operation_node(
            "n",
            &[],
            task_request(json!({"kind": "file", "action": "read"}))
        )]))),
        "nodes.n.request",
    );
    assert_eq!(fixture.run_melra(&["workflow", "list"]).expect_json(0)["workflows"], json!([]));
    assert_eq!(fixture.run_melra(&["tasks"]).expect_json(0)["tasks"], json!([]));

    let good = with_identity(json!([operation_node("a", &[], system_info())]));
    assert_ne!(TestRun::from_definition(&fixture, &good, &[]).id, TestRun::from_definition(&fixture, &good, &[]).id);
    assert_starts_with(
        &refusal(with_identity(json!([operation_node("b", &[], system_info())]))),
        "workflow_definition_conflict:7d1c0f52",
    );
}

#[test]
fn secrets_in_params_results_and_answers_reach_their_step_and_no_stored_byte() {
    let mut fixture = auto_approving_fixture(json!({}));
    fixture.set_env("MELRA_LOG", "trace");

    fixture.write_file("source", "hush-result");
    let all = "hush-literal ${{ params.key }} ${{ nodes.read.result.content }} ${{ nodes.ask.input }}";
    let ask = node("ask", "human_input", &[], json!({"prompt": "?"}));
    let nodes = [
        operation_node("read", &[], file_read("source")),
        ask,
        operation_node("write", &["read", "ask"], file_write("sink", all)),
    ];
    let workflow = TestRun::from_definition(
        &fixture,
        &merge(workflow_definition(nodes), json!({"params": {"key": {}}})),
        &["--param", "key=hush-param"],
    );
    let output = workflow.run_verb("run", &["--input", "ask=password=hush-answer"]);
    assert_eq!(fixture.read_file("sink").unwrap(), "hush-literal hush-param hush-result password=hush-answer");

    let stored = fixture.read_everything_stored();
    assert!(stored.contains("workflow.node_changed"), "the search can see events");
    for bytes in [stored, output.stdout, output.stderr, workflow.inspect().to_string()] {
        assert_eq!(bytes.find("hush-").map(|start| format!("{:.40}", &bytes[start..])), None);
    }
}

#[test]
fn a_terminal_asks_for_approvals_and_answers_and_a_no_leaves_the_step_waiting() {
    let fixture = Fixture::new();
    let workflow = TestRun::from_definition(&fixture, &write_then_ask_definition(), &[]);
    let answer_approval_prompt = |keys| {
        let mut terminal = PtySession::open(&fixture, &["workflow", "run", &workflow.id]);
        terminal.await_text("Approve? [y/N] ");
        terminal.type_keys(keys);
        terminal
    };

    assert_contains(&answer_approval_prompt("n\n").finish(3), "The step still waits");
    let mut terminal = answer_approval_prompt("y\n");
    terminal.await_text("Go on?");
    terminal.type_keys("maybe\n");
    terminal.await_text("not one of the choices");
    terminal.type_keys("yes\n");
    assert_contains(&terminal.finish(0), "The run is verified_complete.");
}

#[test]
fn a_terminal_shows_a_whole_run_for_approval_and_then_its_progress() {
    let fixture = Fixture::new();
    let provider = MockProvider::start_stalling();

    let slow = operation_node("slow", &["a"], http_post(&provider.url("/")));
    let workflow = TestRun::plan(
        &fixture,
        [operation_node("a", &[], system_info()), slow, compensation_node("slow", file_write("undone", "a"))],
    );
    let mut terminal = PtySession::open(&fixture, &["workflow", "approve", &workflow.id]);
    let shown = terminal.await_text("Approve the whole run? [y/N] ");
    for part in [&provider.url("/"), "only to roll back slow", "2 of the 2 changes"] {
        assert_contains(&shown, part);
    }
    terminal.type_keys("y\n");
    terminal.finish(0);

    let terminal = PtySession::open(&fixture, &["workflow", "run", &workflow.id]);
    terminal.await_text("running           slow\n");
    terminal.await_text("1 of 2 nodes done, 1 steps ended");
    provider.release();
    terminal.finish(0);

    let chart = workflow.run_verb("graph", &[]).stdout;
    for part in ["flowchart TD", "n0 --> n1", "n1 -. rollback .-> n2", "slow<br/>operation<br/>verified_complete"] {
        assert_contains(&chart, part);
    }
}
