//! Enforced and unsafe-local modes.

use serde_json::{Value, json};

use crate::support::{process::Ran, requests::*, screen::Screen, *};

fn enforced(policy: Value) -> Site {
    let mut site = Site::with_policy(policy);
    site.set("MELRA_MODE", "enforced");
    site
}

/// A command of the same site, in developer mode.
fn as_developer(site: &Site, arguments: &[&str]) -> Ran {
    process::Process::start(site.command(arguments).env_remove("MELRA_MODE")).finish()
}

fn approve(site: &Site, task: &Value) -> Value {
    let shown = site.melra(&["approve", text(&task["id"]), "--json"]).json(3);
    site.melra(&["approve", text(&task["id"]), "--yes", "--render", text(&shown["renderDigest"])]).json(0)
}

fn guessed(task: &Value) -> Value {
    let phrase = format!("APPROVE {:.12}", text(&task["approval"]["actionDigest"]));
    json!({"approvalId": task["approval"]["approvalId"], "phrase": phrase})
}

fn workflow(nodes: Value) -> Value {
    json!({"definition": {"schemaVersion": "1.1.0", "name": "test", "nodes": nodes}})
}

#[test]
fn only_an_operator_who_names_what_they_saw_approves() {
    let site = enforced(json!({}));
    let agent = site.serve();
    let task = agent.plan(&write("a", "x"));
    assert!(!task.to_string().contains("phrase") && !agent.status(&task).to_string().contains("phrase"), "{task}");
    let (id, bare) = (text(&task["id"]), json!({"taskId": task["id"]}));
    let with_phrase = with(bare.clone(), json!({"approval": guessed(&task)}));
    assert_eq!(agent.refusal("melra_execute", with_phrase.clone()), "approval_in_band_refused");
    assert_eq!(agent.refusal("melra_execute", bare), "approval_awaiting_operator");
    assert_starts(site.melra(&["approve", id, "--yes"]).error(), "render_digest_required");
    assert_starts(site.melra(&["approve", id, "--yes", "--render", "0"]).error(), "approval_render_mismatch");
    assert_starts(as_developer(&site, &["approve", id, "--yes"]).error(), "approval_needs_enforced_mode");

    assert_eq!(approve(&site, &task)["decision"]["channel"], "out_of_band");
    assert_eq!(agent.refusal("melra_execute", with_phrase), "approval_in_band_refused");
    assert_eq!(site.read("a"), None);
    let done = agent.execute(&task);
    assert_eq!(
        (&done["certificate"]["approvalChannel"], &done["receipt"]["mode"]),
        (&json!("out_of_band"), &json!("enforced"))
    );
    assert_eq!(done["receipt"]["policyDecision"]["approval"]["approver"], "cli:operator");
}

#[test]
fn an_enforced_task_stays_enforced_in_any_process() {
    let site = enforced(json!({}));
    let task = site.serve().plan(&write("a", "x"));
    let id = text(&task["id"]);
    let phrase = guessed(&task)["phrase"].clone();
    as_developer(&site, &["allow", "file.*"]).json(0);
    assert_starts(as_developer(&site, &["execute", id, "--phrase", text(&phrase)]).error(), "approval_in_band_refused");
    assert_has(text(&as_developer(&site, &["execute", id]).json(3)["next"]), "--mode enforced");
    assert_eq!(site.serve().plan(&write("b", "x"))["status"], "awaiting_approval");
    assert_has(&Screen::open(&site, &["tasks"]).finish(0), &format!("melra approve {id:.8} --mode enforced"));
    approve(&site, &task);
    assert_has(&as_developer(&site, &["execute", id, "--unsafe-local"]).stderr, "enforced_mode_refuses_unsafe_local");
    assert_eq!(site.read("a"), None);
    assert_eq!(as_developer(&site, &["execute", id]).json(0)["certificate"]["mode"], "enforced");
}

#[test]
fn an_enforced_process_counts_nothing_that_was_approved_in_band() {
    let mut site = Site::new();
    let task = site.serve().plan(&write("a", "x"));
    site.melra(&["approve", text(&task["id"]), "--yes"]).json(0);
    site.set("MELRA_MODE", "enforced");
    let agent = site.serve();
    let bare = json!({"taskId": task["id"]});
    assert_eq!(agent.refusal("melra_execute", bare.clone()), "approval_awaiting_operator");
    approve(&site, &task);
    assert_eq!(agent.call("melra_execute", bare)["certificate"]["mode"], "enforced");
}

#[test]
fn the_homes_own_policy_enforces_whatever_else_is_said() {
    let site = Site::with_policy(json!({"mode": "developer"}));
    std::fs::create_dir(&site.home).unwrap();
    std::fs::write(site.home.join("policy.json"), r#"{"mode": "enforced"}"#).unwrap();
    assert_eq!(site.melra(&["status", "--mode", "developer"]).json(0)["mode"], "enforced");
    assert_has(&site.melra(&["serve", "--unsafe-local"]).stderr, "enforced_mode_refuses_unsafe_local");
    let policy = site.serve().call("melra_capabilities", json!({}))["policy"].take();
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
    let site = enforced(json!({"credentials": {"shop": credential}}));
    assert_starts(site.melra(&["serve"]).error(), "enforced_mode_refuses_secret_inside_workspace");
    let mut site = enforced(json!({}));
    site.set("MELRA_HOME", site.workspace.join("home"));
    assert_starts(site.melra(&["serve"]).error(), "enforced_mode_refuses_data_inside_workspace");
}

#[test]
fn an_approved_read_outside_the_workspace_runs_and_records_its_approval() {
    let site = enforced(json!({}));
    std::fs::write(site.root.join("outside"), "far").unwrap();
    let agent = site.serve();
    let task = agent.plan(&command("cat", &["../outside"]));
    assert_eq!(task["policyDecision"]["reason"], "read_outside_workspace");
    approve(&site, &task);
    let done = agent.execute(&task);
    assert_eq!(
        (text(&done["output"]["stdout"]), text(&done["certificate"]["approvalChannel"])),
        ("far", "out_of_band")
    );
}

#[test]
fn a_person_at_a_terminal_approves_out_of_band() {
    let site = enforced(json!({}));
    site.write("request.json", write("a", "x").to_string());
    let mut screen = Screen::open(&site, &["run", "--request", "request.json"]);
    screen.await_text("Approve?");
    screen.press("y\n");
    assert_has(&screen.finish(0), r#""approvalChannel": "out_of_band""#);
}

#[test]
fn an_enforced_run_takes_approvals_answers_and_resumes_only_from_an_operator() {
    let site = enforced(json!({}));
    let agent = site.serve();
    let run = agent.call(
        "melra_workflow_plan",
        workflow(json!([
            {"id": "ask", "type": "human_input", "prompt": "Go?", "answeredBy": "operator"},
            {"id": "note", "type": "operation", "dependsOn": ["ask"], "request": write("a", "x")},
        ])),
    );
    let (id, named) = (text(&run["id"]), json!({"workflowId": run["id"]}));
    let advance = |more| agent.reply(agent.begin("melra_workflow_advance", with(named.clone(), more)));
    let inputs = json!({"inputs": [{"nodeId": "ask", "value": "go"}]});
    assert_eq!(advance(inputs).unwrap_err(), "workflow_input_in_band_refused:ask");
    assert_has(&as_developer(&site, &["workflow", "advance", id, "--input", "ask=go"]).stderr, "input_in_band_refused");
    let answered = site.melra(&["workflow", "advance", id, "--input", "ask=go"]).json(0);
    assert_has(&answered["events"].to_string(), r#""answeredBy":"cli:operator","channel":"out_of_band""#);

    let step = as_developer(&site, &["workflow", "advance", id]).json(3)["tasks"][0].take();
    assert_eq!((text(&step["mode"]), step["approval"].get("phrase")), ("enforced", None));
    assert_eq!(advance(json!({"approvals": [guessed(&step)]})).unwrap_err(), "approval_in_band_refused");
    assert_starts(as_developer(&site, &["workflow", "approve", id, "--yes"]).error(), "approval_needs_enforced_mode");

    site.melra(&["workflow", "pause", id]).json(0);
    let control =
        |action| agent.reply(agent.begin("melra_workflow_control", with(named.clone(), json!({"action": action}))));
    control("suspend").unwrap();
    assert_eq!(control("resume").unwrap_err(), "workflow_resume_needs_operator");
    site.melra(&["workflow", "resume", id]).json(3);
    control("pause").and_then(|_| control("resume")).unwrap();

    assert_eq!((&advance(json!({})).unwrap()["run"]["status"], site.read("a")), (&json!("awaiting_approval"), None));
    site.melra(&["workflow", "approve", id, "--yes"]).json(0);
    assert_eq!(advance(json!({})).unwrap()["run"]["status"], "verified_complete");
}

#[test]
fn a_run_whose_check_reads_an_unlisted_host_is_refused_when_enforced() {
    let mut site = Site::new();
    let check = created("https://unlisted.invalid/");
    let definition =
        workflow(json!([{"id": "d", "type": "delegation", "assignee": "a", "goal": "g", "requiredEvidence": [check]}]));
    let run = site.serve().call("melra_workflow_plan", definition.clone());
    site.set("MELRA_MODE", "enforced");
    let agent = site.serve();
    assert_starts(&agent.refusal("melra_workflow_plan", definition), "workflow_check_unlisted_host");
    assert_starts(
        &agent.refusal("melra_workflow_advance", json!({"workflowId": run["id"]})),
        "workflow_check_unlisted_host",
    );
}

#[test]
fn unsafe_local_asks_nobody_and_says_so() {
    let mut site = Site::with_policy(json!({"mutations": "deny", "allowLocalhost": false}));
    site.set("MELRA_UNHINGED", "on");
    let provider = Provider::start();
    for request in [write("a", "x"), post(&provider.url("/")), command("sh", &["-c", "echo x > ../outside"])] {
        let ran = site.run(&request);
        assert_has(&ran.stderr, "unsafe-local mode is on");
        assert_eq!(ran.json(0)["certificate"]["approvalChannel"], "bypassed");
    }
    assert!(provider.count() == 1 && site.root.join("outside").exists());
    site.run(&with(write("b", "x"), json!({"forbiddenEffects": ["mutate"]}))).json(4);
    assert_starts(text(&site.run(&write(".mcp.json", "{}")).json(2)["task"]["error"]), "path_harness_config");
    assert_has(&site.melra(&["version"]).stderr, "unsafe-local mode is on");
    assert_has(&Site::with_policy(json!({"unhinged": true})).melra(&["tasks"]).stderr, "unsafe-local mode is on");
    assert_has(&Site::new().melra(&["tasks", "--unhinged"]).stderr, "deprecated");
}

#[test]
fn evidence_is_no_way_round_the_network_rules() {
    let site = enforced(json!({"autoApprove": [{"id": "all", "capability": "*"}]}));
    let provider = Provider::start();
    let checked_at = |request, url: &str| with(request, json!({"requiredEvidence": [created(url)]}));
    let agent = site.serve();
    for (request, status) in [
        (checked_at(write("a", "x"), "https://unlisted.invalid/?data"), "awaiting_approval"),
        (checked_at(post("https://shop.invalid/orders"), "https://unlisted.invalid/"), "awaiting_approval"),
        (checked_at(post("https://shop.invalid/orders"), "https://shop.invalid/orders/{{json.id}}"), "planned"),
    ] {
        assert_eq!(agent.plan(&request)["status"], status, "{request}");
    }
    let task = agent.plan(&checked_at(info(), &provider.url("/")));
    let done = as_developer(&site, &["execute", text(&task["id"])]).json(2);
    assert_eq!(done["receipt"]["evidence"][0]["summary"], "destination_private_blocked");
}

#[test]
fn no_command_that_could_rewrite_the_policy_runs() {
    let mut site = Site::new();
    site.write("policy.json", r#"{"mode": "enforced", "autoApprove": [{"id": "all", "capability": "*"}]}"#);
    site.set("MELRA_POLICY", site.workspace.join("policy.json"));
    assert_starts(
        text(&site.run(&command("node", &["-e", "0"])).json(2)["task"]["error"]),
        "terminal_policy_inside_workspace",
    );
    site.run(&command("ls", &[])).json(0);
}
