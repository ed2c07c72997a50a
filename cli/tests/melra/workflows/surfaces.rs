//! Workflows over MCP, on a terminal, and in the store.

use super::*;
use crate::{secrets::all_bytes_under, support::screen::Screen};

fn write_then_ask() -> Value {
    let ask = node("ask", "human_input", &["write"], json!({"prompt": "Go on?", "choices": ["yes"]}));
    definition([op("write", &[], write("a", "a")), ask])
}

#[test]
fn an_agent_takes_a_run_through_the_five_tools() {
    let site = Site::new();
    let agent = site.serve();
    let plan =
        || json!({"workflowId": agent.call("melra_workflow_plan", json!({"definition": write_then_ask()}))["id"]});
    let run = plan();
    let call = |tool: &str, more| agent.call(&format!("melra_workflow_{tool}"), with(run.clone(), more));
    let approval = approved(&call("advance", json!({}))["tasks"][0])["approval"].take();
    assert_eq!(call("control", json!({"action": "pause"}))["status"], "paused");
    assert_starts(&agent.refusal("melra_workflow_advance", run.clone()), "workflow_halted:paused");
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
        assert_starts(&agent.refusal(&format!("melra_workflow_{tool}"), unknown), "workflow_not_found");
    }
}

#[test]
fn progress_comes_while_a_step_is_in_flight_and_other_advances_queue() {
    let site = trusting(json!({}));
    let provider = Provider::stalling();
    let agent = site.serve();
    let flow = Flow::plan(&site, [op("a", &[], post(&provider.url("/")))]);
    let arguments = json!({"workflowId": flow.id, "until": "blocked"});
    let params = json!({"name": "melra_workflow_advance", "arguments": arguments, "_meta": {"progressToken": "t"}});
    let first = agent.send("tools/call", params);
    let progress = agent.response(Value::Null);
    assert_eq!(
        (text(&progress["method"]), text(&progress["params"]["progressToken"])),
        ("notifications/progress", "t")
    );
    let second = agent.begin("melra_workflow_advance", arguments);
    provider.await_count(1);
    provider.release();
    let [first, second] = [first, second].map(|call| agent.reply(call).unwrap());
    assert_eq!(second, json!({"run": first["run"], "tasks": [], "events": []}));
    assert_eq!(provider.count(), 1);
}

#[test]
fn a_bad_definition_is_refused_with_its_node_and_stores_nothing() {
    let site = Site::new();
    let identity = json!({"id": "7d1c0f52-8b3e-4a61-9c47-5e2f6a0b9d13", "version": 1});
    let named = |nodes: Value| with(definition(nodes), identity.clone());
    let refusal = |definition: Value| {
        site.write("bad.json", definition.to_string());
        site.melra(&["workflow", "run", "--definition", "bad.json"]).error().to_owned()
    };
    let denied = node("n", "parallel", &[], json!({"branches": [[info()], [command("sh", &[])]]}));
    assert_starts(&refusal(named(json!([op("a", &[], info()), denied]))), "workflow_policy_blocked:n");
    assert_starts(&refusal(named(json!([op("n", &["x"], info())]))), "workflow_dependency_missing:n:x");
    assert_has(
        &refusal(named(json!([op("n", &[], request(json!({"kind": "file", "action": "read"})))]))),
        "nodes.n.request",
    );
    assert_eq!(site.melra(&["workflow", "list"]).json(0)["workflows"], json!([]));
    assert_eq!(site.melra(&["tasks"]).json(0)["tasks"], json!([]));

    let good = named(json!([op("a", &[], info())]));
    assert_ne!(Flow::of(&site, &good, &[]).id, Flow::of(&site, &good, &[]).id);
    assert_starts(&refusal(named(json!([op("b", &[], info())]))), "workflow_definition_conflict:7d1c0f52");
}

#[test]
fn secrets_in_params_results_and_answers_reach_their_step_and_no_stored_byte() {
    let mut site = trusting(json!({}));
    site.set("MELRA_LOG", "trace");
    site.write("source", "hush-result");
    let all = "hush-literal ${{ params.key }} ${{ nodes.read.result.content }} ${{ nodes.ask.input }}";
    let ask = node("ask", "human_input", &[], json!({"prompt": "?"}));
    let nodes = [op("read", &[], read("source")), ask, op("write", &["read", "ask"], write("sink", all))];
    let flow =
        Flow::of(&site, &with(definition(nodes), json!({"params": {"key": {}}})), &["--param", "key=hush-param"]);
    let ran = flow.melra("run", &["--input", "ask=password=hush-answer"]);
    assert_eq!(site.read("sink").unwrap(), "hush-literal hush-param hush-result password=hush-answer");
    let stored = all_bytes_under(&site.home);
    assert!(stored.contains("workflow.node_changed"), "the search can see events");
    for bytes in [stored, ran.stdout, ran.stderr, flow.inspect().to_string()] {
        assert_eq!(bytes.find("hush-").map(|at| format!("{:.40}", &bytes[at..])), None);
    }
}

#[test]
fn a_terminal_asks_for_approvals_and_answers_and_a_no_leaves_the_step_waiting() {
    let site = Site::new();
    let flow = Flow::of(&site, &write_then_ask(), &[]);
    let answering = |keys| {
        let mut screen = Screen::open(&site, &["workflow", "run", &flow.id]);
        screen.await_text("Approve? [y/N] ");
        screen.press(keys);
        screen
    };
    assert_has(&answering("n\n").finish(3), "The step still waits");
    let mut screen = answering("y\n");
    screen.await_text("Go on?");
    screen.press("maybe\n");
    screen.await_text("not one of the choices");
    screen.press("yes\n");
    assert_has(&screen.finish(0), "The run is verified_complete.");
}

#[test]
fn a_terminal_shows_a_whole_run_for_approval_and_then_its_progress() {
    let site = Site::new();
    let provider = Provider::stalling();
    let slow = op("slow", &["a"], post(&provider.url("/")));
    let flow = Flow::plan(&site, [op("a", &[], info()), slow, undo("slow", write("undone", "a"))]);
    let mut screen = Screen::open(&site, &["workflow", "approve", &flow.id]);
    let shown = screen.await_text("Approve the whole run? [y/N] ");
    for part in [&provider.url("/"), "only to roll back slow", "2 of the 2 changes"] {
        assert_has(&shown, part);
    }
    screen.press("y\n");
    screen.finish(0);
    let screen = Screen::open(&site, &["workflow", "run", &flow.id]);
    screen.await_text("1 of 2 nodes done, 1 steps ended; running slow");
    provider.release();
    screen.finish(0);
    let chart = flow.melra("graph", &[]).stdout;
    for part in ["flowchart TD", "n0 --> n1", "n1 -. rollback .-> n2", "slow<br/>operation<br/>verified_complete"] {
        assert_has(&chart, part);
    }
}
