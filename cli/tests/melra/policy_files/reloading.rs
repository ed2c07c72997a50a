//! Tests that a running server follows an edit of its policy by its next call, as far as that is safe.

use super::*;

fn status(fixture: &Fixture) -> Value {
    fixture.run_melra(&["status"]).expect_json(0)
}

#[test]
fn every_edit_applies_by_the_next_call_however_it_is_written() {
    let fixture = Fixture::with_policy(json!({}));
    let agent = fixture.serve();

    // These have one size and one modification time, and many fall in one tick of the clock.
    let file = fs::File::open(policy_path(&fixture)).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    for version in 10..60 {
        edit_policy(&fixture, format!("// ours\n{{\"$schema\": \"s\", \"version\": \"{version}\",}}"));
        file.set_modified(modified).unwrap();
        assert_eq!(capabilities(&agent)["policy"]["version"], version.to_string());
    }

    let draft = fixture.root.join("draft.json");
    fs::write(&draft, denying(&["a"]).to_string()).unwrap();
    fs::rename(&draft, policy_path(&fixture)).unwrap();
    let task = agent.plan(&file_write("a", "x"));
    assert_eq!(task["status"], "policy_blocked");
    assert_eq!(task["policyDecision"]["policyDigest"], status(&fixture)["policyDigest"]);

    fs::write(fixture.root.join("linked.json"), denying(&["b"]).to_string()).unwrap();
    symlink("linked.json", &draft).unwrap();
    fs::rename(&draft, policy_path(&fixture)).unwrap();
    assert!(!is_write_blocked(&agent, "a") && is_write_blocked(&agent, "b"));
}

#[test]
fn a_policy_file_that_is_created_later_applies() {
    let fixture = Fixture::new();
    let agent = fixture.serve();
    assert!(!is_write_blocked(&agent, "a"));
    assert_eq!(capabilities(&agent).get("policyError"), None);

    fixture.run_melra(&["policy", "deny", "--path", "a"]).expect_json(0);
    assert!(is_write_blocked(&agent, "a"));
}

#[test]
fn a_task_is_judged_at_its_claim_by_the_policy_of_that_moment() {
    let fixture = Fixture::with_policy(json!({}));
    let agent = fixture.serve();
    let task = agent.plan(&file_write("a", "x"));

    edit_policy(&fixture, json!({"mutations": "deny"}));
    assert_eq!(agent.execute(&task)["task"]["status"], "policy_blocked");
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn a_task_that_waited_for_a_slot_is_judged_by_an_edit_made_meanwhile() {
    let mut fixture = Fixture::new();
    let policy = json!({"maxConcurrentTasks": 1});
    fixture.set_policy(policy.to_string());
    let provider = MockProvider::start_stalling();
    let agent = fixture.serve();
    let slow = agent.start_execute(&agent.plan(&http_post(&provider.url("/a"))));
    provider.await_effect_count(1);
    let queued = agent.start_execute(&agent.plan(&file_write("a", "x")));
    capabilities(&agent);

    edit_policy(&fixture, merge(policy, denying(&["a"])));
    provider.release();
    assert_eq!(agent.await_reply(slow).unwrap()["task"]["status"], "verified_success");
    assert_eq!(agent.await_reply(queued).unwrap()["task"]["status"], "policy_blocked");
}

#[test]
fn a_workflow_follows_an_edit_between_two_steps() {
    let approving = json!({"autoApprove": [{"id": "all", "capability": "*", "effects": ["mutate"]}]});
    let fixture = Fixture::with_policy(approving.clone());
    let provider = MockProvider::start_stalling();
    let nodes = [
        operation_node("slow", &[], http_post(&provider.url("/a"))),
        operation_node("next", &["slow"], file_write("a", "x")),
    ];
    fixture.write_file("flow.json", workflow_definition(nodes).to_string());
    let mut run =
        process::Process::start(&mut fixture.melra_command(&["workflow", "run", "--definition", "flow.json"]));
    provider.await_effect_count(1);

    edit_policy(&fixture, merge(approving, denying(&["a"])));
    provider.release();
    assert_contains(&run.finish().stdout, "rule:0");
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn a_broken_file_leaves_the_last_good_policy_and_everything_says_so() {
    let fixture = Fixture::with_policy(denying(&["a"]));
    let path = policy_path(&fixture);
    let agent = fixture.serve();
    let check = |problem: &str| {
        let task = agent.plan(&file_write("a", "x"));
        assert_eq!(task["status"], "policy_blocked");
        let refusal = agent.expect_refusal("melra_task_status", json!({}));
        assert_starts_with(&refusal, "invalid_arguments");
        let overview = capabilities(&agent);
        let status = status(&fixture);
        let reports = [&task, &overview, &status, &status["stalePolicies"][0]];
        for error in reports.map(|report| as_str(&report["policyError"])).into_iter().chain([&*refusal]) {
            assert_contains(error, &format!("policy_invalid: {}: ", path.display()));
            assert_contains(error, problem);
            assert!(!error.contains("hush"), "{error}");
        }
    };

    for (text, problem) in [("{\"version\": hush", "line 1 column"), ("", "empty"), ("{\"rule\": []}", "unknown key")] {
        edit_policy(&fixture, text);
        check(problem);
    }
    fs::remove_file(&path).unwrap();
    check("cannot be read");
    assert!(fixture.command_for("mkfifo").arg(&path).status().unwrap().success());
    check("not a regular file");

    fs::remove_file(&path).unwrap();
    edit_policy(&fixture, "{}");
    assert!(!is_write_blocked(&agent, "a"));
    assert_eq!((capabilities(&agent).get("policyError"), status(&fixture).get("stalePolicies")), (None, None));
}

#[test]
fn the_mode_tightens_live_and_never_loosens() {
    let fixture = Fixture::with_policy(json!({}));
    let agent = fixture.serve();
    let early = agent.plan(&file_write("a", "x"));

    edit_policy(&fixture, json!({"unhinged": true}));
    assert!(!is_write_blocked(&agent, "a"));
    assert_contains(as_str(&capabilities(&agent)["policyNeedsRestart"]), "unhinged");

    edit_policy(&fixture, json!({"mode": "enforced"}));
    assert_eq!(agent.expect_refusal("melra_execute", execute_arguments(&early)), "approval_in_band_refused");

    let approval = json!({"id": "all", "capability": "*", "effects": ["mutate"]});
    edit_policy(&fixture, merge(json!({"mode": "developer", "autoApprove": [approval]}), denying(&["b"])));
    assert!(!is_write_blocked(&agent, "a") && is_write_blocked(&agent, "b"));
    assert_eq!(capabilities(&agent)["policy"]["mode"], "enforced");
    assert_contains(as_str(&status(&fixture)["stalePolicies"][0]["policyNeedsRestart"]), "mode");

    agent.kill();
    assert_eq!(status(&fixture).get("stalePolicies"), None);
}

#[test]
fn the_homes_own_policy_tightens_a_server_that_uses_another() {
    let fixture = Fixture::with_policy(json!({}));
    let agent = fixture.serve();
    fs::write(fixture.home.join("policy.json"), json!({"mode": "enforced"}).to_string()).unwrap();
    assert_eq!(capabilities(&agent)["policy"]["mode"], "enforced");
}

#[test]
fn an_edit_that_enforced_mode_would_refuse_at_the_start_is_refused() {
    let fixture = Fixture::with_policy(json!({"mode": "enforced"}));
    let agent = fixture.serve();
    let source = json!({"file": "workspace/token"});
    let credential = json!({"source": source, "inject": {"header": "a"}, "hosts": ["a.test"], "capability": "*"});
    edit_policy(&fixture, json!({"mode": "enforced", "credentials": {"key": credential}}));

    let overview = capabilities(&agent);
    assert_contains(as_str(&overview["policyError"]), "enforced_mode_refuses_secret_inside_workspace");
    assert_eq!(overview["policy"]["credentials"], json!([]));
}

#[test]
fn the_workspace_and_the_number_of_slots_wait_for_a_restart() {
    let fixture = Fixture::with_policy(json!({}));
    fs::create_dir(fixture.workspace.join("part")).unwrap();
    let agent = fixture.serve();
    edit_policy(&fixture, json!({"version": "2", "workspaceRoot": "workspace/part", "maxConcurrentTasks": 2}));

    let overview = capabilities(&agent);
    assert_eq!(overview["policy"]["version"], "2");
    assert_eq!(overview["policy"]["workspaceRoot"], json!(fixture.workspace));
    assert_contains(as_str(&overview["policyNeedsRestart"]), "workspaceRoot, maxConcurrentTasks");
}

#[test]
fn a_policy_file_in_the_workspace_or_reached_through_it_is_read_only_at_the_start() {
    for named in ["workspace/policy.json", "link-in.json", "workspace/link-out.json"] {
        let mut fixture = Fixture::with_policy(json!({}));
        symlink("workspace/policy.json", fixture.root.join("link-in.json")).unwrap();
        symlink("../policy.json", fixture.workspace.join("link-out.json")).unwrap();
        let path = fixture.root.join(named);
        fs::write(&path, denying(&["a"]).to_string()).unwrap();
        fixture.set_env("MELRA_POLICY", &path);
        let agent = fixture.serve();
        assert_eq!(capabilities(&agent).get("policyNeedsRestart"), None);

        fs::write(&path, "{}").unwrap();
        assert!(is_write_blocked(&agent, "a"), "{named}");
        assert_contains(as_str(&capabilities(&agent)["policyNeedsRestart"]), "read only at the start");
    }
}

#[test]
fn a_link_that_is_turned_toward_the_workspace_is_not_followed() {
    let fixture = Fixture::with_policy(denying(&["a"]));
    let agent = fixture.serve();
    fixture.write_file("mine.json", "{}");
    fs::remove_file(policy_path(&fixture)).unwrap();
    symlink("workspace/mine.json", policy_path(&fixture)).unwrap();
    assert!(is_write_blocked(&agent, "a"));
}

#[test]
fn a_request_is_still_strict_json() {
    let request = format!("// mine\n{}", system_info());
    let output = Fixture::new().start_with_stdin(&["run"], request).finish();
    assert_contains(output.expect_error(), "JSON has no comments");
}

#[test]
fn run_command_is_listed_anew_when_the_policy_gains_a_shell() {
    let mut fixture = Fixture::with_policy(json!({}));
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    let agent = McpClient::start(&fixture);
    assert_eq!(agent.initialize("2025-11-25")["capabilities"]["tools"]["listChanged"], true);
    let arguments = || {
        let tools = agent.request("tools/list", json!({}))["result"]["tools"].take();
        assert!(tools.to_string().len() <= 16_000, "{}", tools.to_string().len());
        let tool = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "run_command").unwrap();
        sorted_keys(&tool["inputSchema"]["properties"])
    };
    assert_eq!(arguments(), "args command cwd idempotencyKey timeoutMs");

    for mode in ["developer", "enforced"] {
        edit_policy(&fixture, json!({"shell": true, "mode": mode}));
        assert_eq!(capabilities(&agent)["policy"]["shell"], true);
        assert_eq!(agent.await_response(Value::Null)["method"], "notifications/tools/list_changed");
        assert_eq!(arguments(), "command cwd idempotencyKey network timeoutMs");
    }
}

#[test]
fn a_harness_reply_says_why_and_may_be_passed_on_whole() {
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    fixture.set_policy(json!({"rules": [{"decision": "ask", "path": "a", "reason": "It is shared"}]}).to_string());
    let agent = fixture.serve();
    edit_policy(&fixture, "{");

    let reply = agent.call("write_file", json!({"path": "a", "content": "x"}));
    assert_contains(as_str(&reply["why"]), "It is shared");
    assert_starts_with(as_str(&reply["policyError"]), "policy_invalid");
    assert_eq!(agent.call("approve", reply)["status"], "verified_success");
}

#[test]
fn a_reply_that_is_cut_keeps_both_the_notice_and_the_way_to_read_on() {
    let mut fixture = Fixture::with_policy(json!({}));
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    fixture.set_env("MELRA_MAX_REPLY_CHARS", "2000");
    fixture.write_file("long", "line\n".repeat(5000));
    let agent = fixture.serve();
    edit_policy(&fixture, json!({"misspelt": 1}));

    let response = agent.await_response(agent.start_call("read_file", json!({"path": "long"})));
    let texts: Vec<_> =
        response["result"]["content"].as_array().unwrap().iter().map(|item| as_str(&item["text"])).collect();
    let reply: Value = serde_json::from_str(texts[0]).unwrap();
    assert_contains(as_str(&reply["policyError"]), "misspelt: unknown key");
    assert!(reply["result"]["nextOffset"].is_u64(), "{reply}");
    assert!(texts.concat().len() <= 2000);
}

#[test]
fn an_edit_is_seen_after_the_file_has_long_been_unchanged() {
    // The server stops reading a file whose last change is a few seconds old, and then looks only at its stamp.
    let fixture = Fixture::with_policy(json!({"version": "1"}));
    let modified = || fs::metadata(policy_path(&fixture)).unwrap().modified().unwrap();
    let first_modified = modified();
    wait_until("the file is old", || first_modified.elapsed().is_ok_and(|age| age.as_secs() > 4));
    let agent = fixture.serve();
    assert_eq!(capabilities(&agent)["policy"]["version"], "1");

    edit_policy(&fixture, json!({"version": "2"}));
    fs::File::open(policy_path(&fixture)).unwrap().set_modified(first_modified).unwrap();
    assert_eq!(capabilities(&agent)["policy"]["version"], "2");
}
