//! What receipts and certificates say about an outcome, and that no readable record holds a secret.

use melra_core::{
    adapter::Verdict::Succeeded,
    evidence::Finding::Holds,
    task::{approval_screen, records::key},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fixture::{TaskFixture, evidence_item, file_request, http_request, merge, post_request, returned, verified};

/// Runs `request` to a verified success, which takes 5 ms.
fn run_to_success(request: Value) -> TaskFixture {
    let mut fixture = TaskFixture::new(request);
    fixture.execute();
    fixture.advance_clock(5);
    fixture.send(returned(Succeeded)).unwrap();
    fixture.send(verified(Succeeded, vec![evidence_item(Holds)], vec![])).unwrap();
    fixture
}

#[test]
fn a_receipt_says_who_did_what_and_by_what_right() {
    let identity = json!({"principal": {"kind": "agent", "id": "bot"}, "onBehalfOf": [{"kind": "human", "id": "ana"}]});
    let fixture = run_to_success(merge(post_request(), json!({"identity": identity})));
    let receipt: Value = fixture.read(&key::receipt(fixture.task.receipt_ids[0])).unwrap();
    let wanted = json!({
        "schemaVersion": "1.0.0", "capability": "http.post", "principal": "human:ana/agent:bot", "effect": "mutate",
        "executionGuarantee": "at-most-once", "target": "https://shop.example/orders", "success": true,
        "startedAt": "2027-01-15T08:00:00.000Z", "endedAt": "2027-01-15T08:00:00.005Z",
        "observedEffect": {"status": 200, "content": "[REDACTED_SENSITIVE_FIELD]"},
        "redactions": ["[REDACTED_SENSITIVE_FIELD]"],
    });
    // Merging changes nothing exactly if the receipt already has all of these members.
    assert_eq!(merge(receipt.clone(), wanted), receipt);
    assert_eq!(receipt["policyDecision"]["approval"]["approver"], "phrase");
}

#[test]
fn a_certificates_digest_covers_all_its_other_fields() {
    let cases = [
        (run_to_success(merge(post_request(), json!({"goal": "é \"€\"\n"}))), "VERIFIED_SUCCESS", json!("in_band"), 1),
        (run_to_success(file_request("read", "a")), "VERIFIED_SUCCESS", json!("not_required"), 1),
        (TaskFixture::new(http_request("GET", "ftp://a.example")), "POLICY_BLOCKED", json!(null), 0),
    ];
    for (fixture, result, channel, receipts) in cases {
        let mut certificate = fixture.certificate();
        assert_eq!((&certificate["result"], &certificate["approvalChannel"]), (&json!(result), &channel));
        assert_eq!(certificate["receiptIds"].as_array().unwrap().len(), receipts);
        let digest = certificate.as_object_mut().unwrap().remove("digest").unwrap();
        // With ASCII keys and no floats, RFC 8785 is compact JSON with sorted keys.
        certificate.sort_all_objects();
        assert_eq!(digest, hex::encode(Sha256::digest(certificate.to_string())));
    }
}

#[test]
fn only_sealed_records_hold_what_is_private() {
    let mut request =
        merge(http_request("POST", "https://shop.example/?k=private"), json!({"goal": "use token=private"}));
    request["operation"]["headers"] = json!({"X-Key": "private"});
    request["operation"]["content"] = json!("private");
    let fixture = run_to_success(request);
    let holding = fixture.store.iter().filter(|(_, value)| String::from_utf8_lossy(value).contains("private"));
    assert_eq!(holding.map(|(key, _)| key.clone()).collect::<Vec<_>>(), [key::plan(fixture.task.id)]);
}

#[test]
fn a_change_of_line_ends_can_be_seen_in_its_diff() {
    let shown = |diff| approval_screen::diff_lines(diff).collect::<Vec<_>>().join("|");
    assert_eq!(shown("--- a\n@@\n-a\r\n+b\r\n"), "--- a|@@|-a|+b");
    assert_eq!(shown("--- a\n@@\n-a\r\n+a\n"), "--- a|@@|-a\r|+a");
}
