//! Tests of enforced mode, where only an operator can approve, and of unsafe-local mode, where nobody is asked.

use serde_json::{Value, json};

use crate::support::{process::ProcessOutput, pty::PtySession, requests::*, *};

/// Creates a fixture in enforced mode with this policy.
fn enforced_fixture(policy: Value) -> Fixture {
    let mut fixture = Fixture::with_policy(policy);
    fixture.set_env("MELRA_MODE", "enforced");
    fixture
}

/// Runs `melra` on the same home without `MELRA_MODE`, and so in developer mode.
fn run_in_developer_mode(fixture: &Fixture, arguments: &[&str]) -> ProcessOutput {
    process::Process::start(fixture.melra_command(arguments).env_remove("MELRA_MODE")).finish()
}

/// Shows a task with `melra approve`, then approves it by the digest of what was shown.
fn approve_as_operator(fixture: &Fixture, task: &Value) -> Value {
    let shown = fixture.run_melra(&["approve", as_str(&task["id"]), "--json"]).expect_json(3);
    fixture
        .run_melra(&["approve", as_str(&task["id"]), "--yes", "--render", as_str(&shown["renderDigest"])])
        .expect_json(0)
}

/// Builds the approval that an agent could work out from the task's action digest.
fn guessed_approval(task: &Value) -> Value {
    let phrase = format!("APPROVE {:.12}", as_str(&task["approval"]["actionDigest"]));
    json!({"approvalId": task["approval"]["approvalId"], "phrase": phrase})
}

/// Builds the arguments of `melra_workflow_plan` for these nodes.
fn workflow_plan_arguments(nodes: Value) -> Value {
    json!({"definition": workflow_definition(nodes)})
}

#[test]
fn only_an_operator_who_names_what_they_saw_approves() {
    let fixture = enforced_fixture(json!({}));
    let agent = fixture.serve();

    let task = agent.plan(&file_write("a", "x"));
    assert!(!task.to_string().contains("phrase") && !agent.status(&task).to_string().contains("phrase"), "{task}");

    let id = as_str(&task["id"]);
    let without_phrase = json!({"taskId": task["id"]});
    let with_phrase = merge(without_phrase.clone(), json!({"approval": guessed_approval(&task)}));
    assert_eq!(agent.expect_refusal("melra_execute", with_phrase.clone()), "approval_in_band_refused");
    assert_eq!(agent.expect_refusal("melra_execute", without_phrase), "approval_awaiting_operator");
    assert_starts_with(fixture.run_melra(&["approve", id, "--yes"]).expect_error(), "render_digest_required");
    assert_starts_with(
        fixture.run_melra(&["approve", id, "--yes", "--render", "0"]).expect_error(),
        "approval_render_mismatch",
    );
    assert_starts_with(
        run_in_developer_mode(&fixture, &["approve", id, "--yes"]).expect_error(),
        "approval_needs_enforced_mode",
    );

    assert_eq!(approve_as_operator(&fixture, &task)["decision"]["channel"], "out_of_band");
    assert_eq!(agent.expect_refusal("melra_execute", with_phrase), "approval_in_band_refused");
    assert_eq!(fixture.read_file("a"), None);
    let done = agent.execute(&task);
    assert_eq!(
        (&done["certificate"]["approvalChannel"], &done["receipt"]["mode"]),
        (&json!("out_of_band"), &json!("enforced"))
    );
    assert_eq!(done["receipt"]["policyDecision"]["approval"]["approver"], "cli:operator");
}

#[test]
fn an_enforced_task_stays_enforced_in_any_process() {
    let fixture = enforced_fixture(json!({}));
    let task = fixture.serve().plan(&file_write("a", "x"));
    let id = as_str(&task["id"]);
    let phrase = guessed_approval(&task)["phrase"].clone();

    run_in_developer_mode(&fixture, &["allow", "file.*"]).expect_json(0);
    assert_starts_with(
        run_in_developer_mode(&fixture, &["execute", id, "--phrase", as_str(&phrase)]).expect_error(),
        "approval_in_band_refused",
    );
    assert_contains(
        as_str(&run_in_developer_mode(&fixture, &["execute", id]).expect_json(3)["next"]),
        "--mode enforced",
    );
    assert_eq!(fixture.serve().plan(&file_write("b", "x"))["status"], "awaiting_approval");
    assert_contains(
        &PtySession::open(&fixture, &["tasks"]).finish(0),
        &format!("melra approve {id:.8} --mode enforced"),
    );

    approve_as_operator(&fixture, &task);
    assert_contains(
        &run_in_developer_mode(&fixture, &["execute", id, "--unsafe-local"]).stderr,
        "enforced_mode_refuses_unsafe_local",
    );
    assert_eq!(fixture.read_file("a"), None);
    assert_eq!(run_in_developer_mode(&fixture, &["execute", id]).expect_json(0)["certificate"]["mode"], "enforced");
}

#[test]
fn an_enforced_process_counts_nothing_that_was_approved_in_band() {
    let mut fixture = Fixture::new();
    let task = fixture.serve().plan(&file_write("a", "x"));
    fixture.run_melra(&["approve", as_str(&task["id"]), "--yes"]).expect_json(0);

    fixture.set_env("MELRA_MODE", "enforced");
    let agent = fixture.serve();
    let without_phrase = json!({"taskId": task["id"]});
    assert_eq!(agent.expect_refusal("melra_execute", without_phrase.clone()), "approval_awaiting_operator");
    approve_as_operator(&fixture, &task);
    assert_eq!(agent.call("melra_execute", without_phrase)["certificate"]["mode"], "enforced");
}

#[test]
fn the_homes_own_policy_enforces_whatever_else_is_said() {
    let fixture = Fixture::with_policy(json!({"mode": "developer"}));
    std::fs::create_dir(&fixture.home).unwrap();
    std::fs::write(fixture.home.join("policy.json"), r#"{"mode": "enforced"}"#).unwrap();
    assert_eq!(fixture.run_melra(&["status", "--mode", "developer"]).expect_json(0)["mode"], "enforced");
    assert_contains(&fixture.run_melra(&["serve", "--unsafe-local"]).stderr, "enforced_mode_refuses_unsafe_local");
    let policy = fixture.serve().call("melra_capabilities", json!({}))["policy"].take();
    let shown = ["approvals", "allowLocalhost", "sandbox"].map(|key| policy[key].clone());
    assert_eq!(
        shown,
        [json!("out_of_band"), json!(false), json!({"use": "required", "writable": [], "network": "declared"})]
    );
}

#[test]
fn nothing_that_must_be_kept_from_commands_may_lie_in_the_workspace() {
    let credential =
        json!({"source": {"file": "workspace/token"}, "inject": {"header": "X"}, "hosts": ["a"], "capability": "*"});
    let fixture = enforced_fixture(json!({"credentials": {"shop": credential}}));
    assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), "enforced_mode_refuses_secret_inside_workspace");

    let mut fixture = enforced_fixture(json!({}));
    fixture.set_env("MELRA_HOME", fixture.workspace.join("home"));
    assert_starts_with(fixture.run_melra(&["serve"]).expect_error(), "enforced_mode_refuses_data_inside_workspace");
}

#[test]
fn an_approved_read_outside_the_workspace_runs_and_records_its_approval() {
    let fixture = enforced_fixture(json!({}));
    std::fs::write(fixture.root.join("outside"), "far").unwrap();
    let agent = fixture.serve();
    let task = agent.plan(&terminal_run("cat", &["../outside"]));
    assert_eq!(task["policyDecision"]["reason"], "read_outside_workspace");
    approve_as_operator(&fixture, &task);
    let done = agent.execute(&task);
    assert_eq!(
        (as_str(&done["output"]["stdout"]), as_str(&done["certificate"]["approvalChannel"])),
        ("far", "out_of_band")
    );
}

#[test]
fn a_person_at_a_terminal_approves_out_of_band() {
    let fixture = enforced_fixture(json!({}));
    fixture.write_file("request.json", file_write("a", "x").to_string());
    let mut terminal = PtySession::open(&fixture, &["run", "--request", "request.json"]);
    terminal.await_text("Approve?");
    terminal.type_keys("y\n");
    assert_contains(&terminal.finish(0), r#""approvalChannel": "out_of_band""#);
}

#[test]
fn an_enforced_run_takes_approvals_answers_and_resumes_only_from_an_operator() {
    let fixture = enforced_fixture(json!({}));
    let agent = fixture.serve();

    let run = agent.call(
        "melra_workflow_plan",
        workflow_plan_arguments(json!([
            {"id": "ask", "type": "human_input", "prompt": "Go?", "answeredBy": "operator"},
            {"id": "note", "type": "operation", "dependsOn": ["ask"], "request": file_write("a", "x")},
        ])),
    );
    let id = as_str(&run["id"]);
    let run_selector = json!({"workflowId": run["id"]});
    let advance =
        |more| agent.await_reply(agent.start_call("melra_workflow_advance", merge(run_selector.clone(), more)));

    let inputs = json!({"inputs": [{"nodeId": "ask", "value": "go"}]});
    assert_eq!(advance(inputs).unwrap_err(), "workflow_input_in_band_refused:ask");
    assert_contains(
        &run_in_developer_mode(&fixture, &["workflow", "advance", id, "--input", "ask=go"]).stderr,
        "input_in_band_refused",
    );
    let answered = fixture.run_melra(&["workflow", "advance", id, "--input", "ask=go"]).expect_json(0);
    assert_contains(&answered["events"].to_string(), r#""answeredBy":"cli:operator","channel":"out_of_band""#);

    let step = run_in_developer_mode(&fixture, &["workflow", "advance", id]).expect_json(3)["tasks"][0].take();
    assert_eq!((as_str(&step["mode"]), step["approval"].get("phrase")), ("enforced", None));
    assert_eq!(advance(json!({"approvals": [guessed_approval(&step)]})).unwrap_err(), "approval_in_band_refused");
    assert_starts_with(
        run_in_developer_mode(&fixture, &["workflow", "approve", id, "--yes"]).expect_error(),
        "approval_needs_enforced_mode",
    );

    fixture.run_melra(&["workflow", "pause", id]).expect_json(0);
    let control = |action| {
        agent.await_reply(
            agent.start_call("melra_workflow_control", merge(run_selector.clone(), json!({"action": action}))),
        )
    };
    control("suspend").unwrap();
    assert_eq!(control("resume").unwrap_err(), "workflow_resume_needs_operator");
    fixture.run_melra(&["workflow", "resume", id]).expect_json(3);
    control("pause").unwrap();
    control("resume").unwrap();

    assert_eq!(
        (&advance(json!({})).unwrap()["run"]["status"], fixture.read_file("a")),
        (&json!("awaiting_approval"), None)
    );
    fixture.run_melra(&["workflow", "approve", id, "--yes"]).expect_json(0);
    assert_eq!(advance(json!({})).unwrap()["run"]["status"], "verified_complete");
}

#[test]
fn a_run_whose_check_reads_an_unlisted_host_is_refused_when_enforced() {
    let mut fixture = Fixture::new();
    let check = created_evidence("https://unlisted.invalid/");
    let definition = workflow_plan_arguments(
        json!([{"id": "d", "type": "delegation", "assignee": "a", "goal": "g", "requiredEvidence": [check]}]),
    );
    let run = fixture.serve().call("melra_workflow_plan", definition.clone());

    fixture.set_env("MELRA_MODE", "enforced");
    let agent = fixture.serve();
    assert_starts_with(&agent.expect_refusal("melra_workflow_plan", definition), "workflow_check_unlisted_host");
    assert_starts_with(
        &agent.expect_refusal("melra_workflow_advance", json!({"workflowId": run["id"]})),
        "workflow_check_unlisted_host",
    );
}

#[test]
fn unsafe_local_asks_nobody_and_says_so() {
    let mut fixture = Fixture::with_policy(json!({"mutations": "deny", "allowLocalhost": false}));
    fixture.set_env("MELRA_UNHINGED", "on");
    let provider = MockProvider::start();

    for request in
        [file_write("a", "x"), http_post(&provider.url("/")), terminal_run("sh", &["-c", "echo x > ../outside"])]
    {
        let output = fixture.run_request(&request);
        assert_contains(&output.stderr, "unsafe-local mode is on");
        assert_eq!(output.expect_json(0)["certificate"]["approvalChannel"], "bypassed");
    }
    assert!(provider.effect_count() == 1 && fixture.root.join("outside").exists());

    fixture.run_request(&merge(file_write("b", "x"), json!({"forbiddenEffects": ["mutate"]}))).expect_json(4);
    assert_starts_with(
        as_str(&fixture.run_request(&file_write(".mcp.json", "{}")).expect_json(2)["task"]["error"]),
        "path_harness_config",
    );
    assert_contains(&fixture.run_melra(&["version"]).stderr, "unsafe-local mode is on");
    assert_contains(
        &Fixture::with_policy(json!({"unhinged": true})).run_melra(&["tasks"]).stderr,
        "unsafe-local mode is on",
    );
    assert_contains(&Fixture::new().run_melra(&["tasks", "--unhinged"]).stderr, "deprecated");
}

#[test]
fn evidence_is_no_way_round_the_network_rules() {
    let fixture = enforced_fixture(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    let provider = MockProvider::start();

    let with_evidence_at = |request, url: &str| merge(request, json!({"requiredEvidence": [created_evidence(url)]}));
    let agent = fixture.serve();
    for (request, status) in [
        (with_evidence_at(file_write("a", "x"), "https://unlisted.invalid/?data"), "awaiting_approval"),
        (with_evidence_at(http_post("https://shop.invalid/orders"), "https://unlisted.invalid/"), "awaiting_approval"),
        (
            with_evidence_at(http_post("https://shop.invalid/orders"), "https://shop.invalid/orders/{{json.id}}"),
            "planned",
        ),
    ] {
        assert_eq!(agent.plan(&request)["status"], status, "{request}");
    }

    let task = agent.plan(&with_evidence_at(system_info(), &provider.url("/")));
    let done = run_in_developer_mode(&fixture, &["execute", as_str(&task["id"])]).expect_json(2);
    assert_eq!(done["receipt"]["evidence"][0]["summary"], "destination_private_blocked");
}

#[test]
fn no_command_that_could_rewrite_the_policy_runs() {
    let mut fixture = Fixture::new();
    fixture.write_file("policy.json", r#"{"mode": "enforced", "autoApprove": [{"id": "all", "capability": "*"}]}"#);
    fixture.set_env("MELRA_POLICY", fixture.workspace.join("policy.json"));
    assert_starts_with(
        as_str(&fixture.run_request(&terminal_run("node", &["-e", "0"])).expect_json(2)["task"]["error"]),
        "terminal_policy_inside_workspace",
    );
    fixture.run_request(&terminal_run("ls", &[])).expect_json(0);
}
