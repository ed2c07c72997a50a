//! Tests of a task's way from its plan to its receipt, as an agent sees it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{requests::*, *};

/// Hashes a certificate without its `digest`. The serialisation matches RFC 8785 for documents with ASCII keys and no
/// fractions.
fn recompute_digest(certificate: &Value) -> String {
    let mut rest = certificate.clone();
    rest.as_object_mut().unwrap().remove("digest");
    rest.sort_all_objects();
    hex::encode(Sha256::digest(rest.to_string()))
}

#[test]
fn a_write_waits_for_approval_then_runs_once_and_leaves_a_receipt() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let task = agent.plan(&file_write("note.txt", "hello"));
    assert_eq!(task["status"], "awaiting_approval");
    assert_eq!(task["contract"]["executionGuarantee"], "at-most-once");
    assert_eq!(task["contract"]["postconditions"], json!([{"type": "file_exists", "path": "note.txt"}]));
    assert_eq!(task["approval"]["phrase"], format!("APPROVE {:.12}", as_str(&task["approval"]["actionDigest"])));

    for (approval, refusal) in [
        (Value::Null, "approval_required"),
        (json!({"phrase": "APPROVE"}), "approval_phrase_mismatch"),
        (json!({"approvalId": task["id"]}), "approval_id_mismatch"),
    ] {
        assert_eq!(
            agent.expect_refusal("melra_execute", merge(execute_arguments(&task), json!({"approval": approval}))),
            refusal
        );
    }
    assert_eq!(fixture.read_file("note.txt"), None);

    let done = agent.execute(&task);
    assert_eq!(sorted_keys(&done), "certificate output receipt task");
    assert_eq!(done["task"]["status"], "verified_success");
    assert_eq!(done["receipt"]["policyDecision"]["approval"]["approver"], "phrase");
    assert_eq!(fixture.read_file("note.txt").unwrap(), "hello");

    fixture.write_file("note.txt", "edited since");
    assert_eq!(agent.expect_refusal("melra_execute", execute_arguments(&task)), "task_not_executable:verified_success");
    assert_eq!(fixture.read_file("note.txt").unwrap(), "edited since");

    agent.kill();
    let agent = fixture.serve();
    let stored = json!({"receipts": [done["receipt"]], "certificate": done["certificate"]});
    assert_eq!(agent.call("melra_receipt", json!({"taskId": task["id"]})), stored);
    assert_eq!(agent.call("melra_receipt", json!({"receiptId": done["receipt"]["receiptId"]})), stored);
}

#[test]
fn anyone_can_recompute_a_certificates_digest() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let goal = json!({"goal": "naïve \"quotes\"\n\u{7f} \u{202e} 🎉"});
    let unmet_evidence = json!({"requiredEvidence": [{"type": "file_exists", "path": "missing"}]});
    for (request, result) in [
        (merge(file_write("a", "a"), goal), "VERIFIED_SUCCESS"),
        (merge(file_write("b", "b"), unmet_evidence), "PARTIAL"),
        (file_read("missing"), "FAILED"),
        (terminal_run("bash", &[]), "POLICY_BLOCKED"),
    ] {
        let task = agent.run(&request)["task"].take();
        let certificate = agent.call("melra_receipt", json!({"taskId": task["id"]}))["certificate"].take();
        assert_eq!(certificate["result"], result);
        assert_eq!(certificate["digest"], recompute_digest(&certificate));
        assert_eq!(fixture.inspect(&task)["certificate"], certificate, "the command line prints the same document");
    }
}

#[test]
fn a_denial_is_an_answer_with_a_reason_and_no_receipt() {
    let fixture = Fixture::with_policy(json!({"allowLocalhost": false}));
    let provider = MockProvider::start();
    let agent = fixture.serve();

    for (request, reason) in [
        (merge(file_write("a", "a"), json!({"constraints": ["be careful"]})), "freeform_constraints_not_enforceable"),
        (merge(file_write("a", "a"), json!({"forbiddenEffects": ["mutate"]})), "effect_forbidden_by_request"),
        (terminal_run("sh", &["-c", "echo > a"]), "command_not_allowlisted"),
        (merge(terminal_run("echo", &[]), json!({"requiredEvidence": []})), "mutation_requires_evidence"),
        (http_post(&provider.url("/order")), "destination_domain_not_allowed"),
    ] {
        let blocked = agent.run(&request);
        assert_eq!(sorted_keys(&blocked), "next task");
        assert_eq!(blocked["task"]["status"], "policy_blocked");
        assert_eq!(blocked["task"]["policyDecision"]["reason"], reason);
    }
    assert_eq!((fixture.read_file("a"), provider.effect_count()), (None, 0));
}

#[test]
fn policy_is_asked_again_by_the_process_that_executes() {
    let mut fixture = Fixture::new();
    let task = fixture.serve().plan(&file_write("a", "a"));
    fixture.set_policy(json!({"mutations": "deny"}).to_string());
    assert_eq!(fixture.serve().execute(&task)["task"]["policyDecision"]["reason"], "mutations_disabled");
    assert_eq!(fixture.read_file("a"), None);
}

#[test]
fn a_task_runs_only_in_the_workspace_that_it_was_planned_in() {
    let mut fixture = Fixture::new();
    let other = Fixture::new();
    let task = fixture.serve().plan(&file_write("a", "a"));
    fixture.set_env("MELRA_WORKSPACE", &other.workspace);
    let expected = format!("task_workspace_mismatch: it belongs to the workspace {}", fixture.workspace.display());
    assert_eq!(fixture.serve().expect_refusal("melra_execute", execute_arguments(&task)), expected);
    assert_contains(
        &fixture.run_melra(&["approve", as_str(&task["id"]), "--yes"]).stderr,
        &format!("does in {}.", fixture.workspace.display()),
    );
    assert_eq!((fixture.read_file("a"), other.read_file("a")), (None, None));
}

#[test]
fn the_providers_own_record_outranks_its_answer() {
    let fixture = Fixture::new();
    let provider = MockProvider::start();
    let agent = fixture.serve();

    for (checked_path, status) in [("/order", "verified_success"), ("/another", "partial")] {
        let evidence = json!({"requiredEvidence": [created_evidence(&provider.url(checked_path))]});
        let done = agent.run(&merge(http_post(&provider.url("/order")), evidence));
        assert_eq!(done["task"]["status"], status);
        assert_eq!(done["receipt"]["success"], true);
        assert_eq!(done["receipt"]["evidence"][0]["strength"], "independent");
    }
    assert_eq!(provider.effect_count(), 2);
}

#[test]
fn a_write_does_not_overwrite_an_edit_made_since_the_plan() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    let task = agent.plan(&file_write("a", "the agent's"));
    fixture.write_file("a", "the person's");
    assert_starts_with(as_str(&agent.execute(&task)["task"]["error"]), "file_changed_since_plan");
    assert_eq!(fixture.read_file("a").unwrap(), "the person's");
}

#[test]
fn an_expired_approval_runs_nothing_and_frees_its_place() {
    let fixture = Fixture::with_policy(json!({"approvalTtlMs": 50, "maxPendingApprovals": 1}));
    let agent = fixture.serve();

    let task = agent.plan(&file_write("a", "a"));
    assert_eq!(agent.await_status(&task, "cancelled")["error"], "approval_expired");
    assert_eq!(agent.expect_refusal("melra_execute", execute_arguments(&task)), "approval_expired");
    assert_starts_with(
        fixture.run_melra(&["approve", as_str(&task["id"]), "--yes"]).expect_error(),
        "approval_expired",
    );
    assert_eq!(fixture.read_file("a"), None);
    assert_eq!(agent.plan(&file_write("b", "b"))["status"], "awaiting_approval");
}

#[test]
fn what_this_build_lacks_is_refused_by_name_and_stores_nothing() {
    let fixture = Fixture::new();
    let agent = fixture.serve();

    for (request, refusal) in [
        (task_request(json!({"kind": "robot", "action": "wave"})), "invalid_arguments: operation.kind"),
        (
            merge(system_info(), json!({"requiredEvidence": [{"type": "custom", "verifier": "taste"}]})),
            "evidence_verifier_unavailable:taste",
        ),
    ] {
        assert_starts_with(&agent.expect_refusal("melra_plan", request), refusal);
    }
    assert_eq!(fixture.run_melra(&["tasks"]).expect_json(0), json!({"tasks": []}));
}
