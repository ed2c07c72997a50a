//! A task's way from plan to receipt, as an agent sees it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{requests::*, *};

/// RFC 8785, for documents with ASCII keys and no fractions.
fn digest_of(certificate: &Value) -> String {
    let mut rest = certificate.clone();
    rest.as_object_mut().unwrap().remove("digest");
    rest.sort_all_objects();
    hex::encode(Sha256::digest(rest.to_string()))
}

#[test]
fn a_write_waits_for_approval_then_runs_once_and_leaves_a_receipt() {
    let site = Site::new();
    let agent = site.serve();
    let task = agent.plan(&write("note.txt", "hello"));
    assert_eq!(task["status"], "awaiting_approval");
    assert_eq!(task["contract"]["executionGuarantee"], "at-most-once");
    assert_eq!(task["contract"]["postconditions"], json!([{"type": "file_exists", "path": "note.txt"}]));
    assert_eq!(task["approval"]["phrase"], format!("APPROVE {:.12}", text(&task["approval"]["actionDigest"])));

    for (approval, refusal) in [
        (Value::Null, "approval_required"),
        (json!({"phrase": "APPROVE"}), "approval_phrase_mismatch"),
        (json!({"approvalId": task["id"]}), "approval_id_mismatch"),
    ] {
        assert_eq!(agent.refusal("melra_execute", with(approved(&task), json!({"approval": approval}))), refusal);
    }
    assert_eq!(site.read("note.txt"), None);

    let done = agent.execute(&task);
    assert_eq!(keys(&done), "certificate output receipt task");
    assert_eq!(done["task"]["status"], "verified_success");
    assert_eq!(done["receipt"]["policyDecision"]["approval"]["approver"], "phrase");
    assert_eq!(site.read("note.txt").unwrap(), "hello");

    site.write("note.txt", "edited since");
    assert_eq!(agent.refusal("melra_execute", approved(&task)), "task_not_executable:verified_success");
    assert_eq!(site.read("note.txt").unwrap(), "edited since");

    agent.kill();
    let agent = site.serve();
    let kept = json!({"receipts": [done["receipt"]], "certificate": done["certificate"]});
    assert_eq!(agent.call("melra_receipt", json!({"taskId": task["id"]})), kept);
    assert_eq!(agent.call("melra_receipt", json!({"receiptId": done["receipt"]["receiptId"]})), kept);
}

#[test]
fn anyone_can_recompute_a_certificates_digest() {
    let site = Site::new();
    let agent = site.serve();
    let goal = json!({"goal": "naïve \"quotes\"\n\u{7f} \u{202e} 🎉"});
    let missed = json!({"requiredEvidence": [{"type": "file_exists", "path": "missing"}]});
    for (request, result) in [
        (with(write("a", "a"), goal), "VERIFIED_SUCCESS"),
        (with(write("b", "b"), missed), "PARTIAL"),
        (read("missing"), "FAILED"),
        (command("bash", &[]), "POLICY_BLOCKED"),
    ] {
        let task = agent.run(&request)["task"].take();
        let certificate = agent.call("melra_receipt", json!({"taskId": task["id"]}))["certificate"].take();
        assert_eq!(certificate["result"], result);
        assert_eq!(certificate["digest"], digest_of(&certificate));
        assert_eq!(site.inspect(&task)["certificate"], certificate, "the command line prints the same document");
    }
}

#[test]
fn a_denial_is_an_answer_with_a_reason_and_no_receipt() {
    let site = Site::with_policy(json!({"allowLocalhost": false}));
    let provider = Provider::start();
    let agent = site.serve();
    for (request, reason) in [
        (with(write("a", "a"), json!({"constraints": ["be careful"]})), "freeform_constraints_not_enforceable"),
        (with(write("a", "a"), json!({"forbiddenEffects": ["mutate"]})), "effect_forbidden_by_request"),
        (command("sh", &["-c", "echo > a"]), "command_not_allowlisted"),
        (with(command("echo", &[]), json!({"requiredEvidence": []})), "mutation_requires_evidence"),
        (post(&provider.url("/order")), "destination_domain_not_allowed"),
    ] {
        let blocked = agent.run(&request);
        assert_eq!(keys(&blocked), "next task");
        assert_eq!(blocked["task"]["status"], "policy_blocked");
        assert_eq!(blocked["task"]["policyDecision"]["reason"], reason);
    }
    assert_eq!((site.read("a"), provider.count()), (None, 0));
}

#[test]
fn policy_is_asked_again_by_the_process_that_executes() {
    let mut site = Site::new();
    let task = site.serve().plan(&write("a", "a"));
    site.set_policy(json!({"mutations": "deny"}).to_string());
    assert_eq!(site.serve().execute(&task)["task"]["policyDecision"]["reason"], "mutations_disabled");
    assert_eq!(site.read("a"), None);
}

#[test]
fn a_task_runs_only_in_the_workspace_that_it_was_planned_in() {
    let mut site = Site::new();
    let other = Site::new();
    let task = site.serve().plan(&write("a", "a"));
    site.set("MELRA_WORKSPACE", &other.workspace);
    let wanted = format!("task_workspace_mismatch: it belongs to the workspace {}", site.workspace.display());
    assert_eq!(site.serve().refusal("melra_execute", approved(&task)), wanted);
    assert_has(
        &site.melra(&["approve", text(&task["id"]), "--yes"]).stderr,
        &format!("does in {}.", site.workspace.display()),
    );
    assert_eq!((site.read("a"), other.read("a")), (None, None));
}

#[test]
fn the_providers_own_record_outranks_its_answer() {
    let site = Site::new();
    let provider = Provider::start();
    let agent = site.serve();
    for (asked, status) in [("/order", "verified_success"), ("/another", "partial")] {
        let evidence = json!({"requiredEvidence": [created(&provider.url(asked))]});
        let done = agent.run(&with(post(&provider.url("/order")), evidence));
        assert_eq!(done["task"]["status"], status);
        assert_eq!(done["receipt"]["success"], true);
        assert_eq!(done["receipt"]["evidence"][0]["strength"], "independent");
    }
    assert_eq!(provider.count(), 2);
}

#[test]
fn a_write_does_not_overwrite_an_edit_made_since_the_plan() {
    let site = Site::new();
    let agent = site.serve();
    let task = agent.plan(&write("a", "the agent's"));
    site.write("a", "the person's");
    assert_starts(text(&agent.execute(&task)["task"]["error"]), "file_changed_since_plan");
    assert_eq!(site.read("a").unwrap(), "the person's");
}

#[test]
fn an_expired_approval_runs_nothing_and_frees_its_place() {
    let site = Site::with_policy(json!({"approvalTtlMs": 50, "maxPendingApprovals": 1}));
    let agent = site.serve();
    let task = agent.plan(&write("a", "a"));
    assert_eq!(agent.await_status(&task, "cancelled")["error"], "approval_expired");
    assert_eq!(agent.refusal("melra_execute", approved(&task)), "approval_expired");
    assert_starts(site.melra(&["approve", text(&task["id"]), "--yes"]).error(), "approval_expired");
    assert_eq!(site.read("a"), None);
    assert_eq!(agent.plan(&write("b", "b"))["status"], "awaiting_approval");
}

#[test]
fn what_this_build_lacks_is_refused_by_name_and_stores_nothing() {
    let site = Site::new();
    let agent = site.serve();
    for (request, refusal) in [
        (request(json!({"kind": "robot", "action": "wave"})), "invalid_arguments: operation.kind"),
        (
            with(info(), json!({"requiredEvidence": [{"type": "custom", "verifier": "taste"}]})),
            "evidence_verifier_unavailable:taste",
        ),
    ] {
        assert_starts(&agent.refusal("melra_plan", request), refusal);
    }
    assert_eq!(site.melra(&["tasks"]).json(0), json!({"tasks": []}));
}
