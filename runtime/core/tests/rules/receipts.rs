//! What is kept of an outcome.

use melra_core::{adapter::Verdict::Succeeded, evidence::Finding::Holds, task::records::key};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bench::{Bench, file, http, item, post, returned, verified, with};

fn finished(request: Value) -> Bench {
    let mut bench = Bench::new(request);
    bench.execute();
    bench.wait(5);
    bench.send(returned(Succeeded)).unwrap();
    bench.send(verified(Succeeded, vec![item(Holds)], vec![])).unwrap();
    bench
}

#[test]
fn a_receipt_says_who_did_what_and_by_what_right() {
    let identity = json!({"principal": {"kind": "agent", "id": "bot"}, "onBehalfOf": [{"kind": "human", "id": "ana"}]});
    let bench = finished(with(post(), json!({"identity": identity})));
    let receipt: Value = bench.read(&key::receipt(bench.task.receipt_ids[0])).unwrap();
    let wanted = json!({
        "schemaVersion": "1.0.0", "capability": "http.post", "principal": "human:ana/agent:bot", "effect": "mutate",
        "executionGuarantee": "at-most-once", "target": "https://shop.example/orders", "success": true,
        "startedAt": "2027-01-15T08:00:00.000Z", "endedAt": "2027-01-15T08:00:00.005Z",
        "observedEffect": {"status": 200, "content": "[REDACTED_SENSITIVE_FIELD]"},
        "redactions": ["[REDACTED_SENSITIVE_FIELD]"],
    });
    assert_eq!(with(receipt.clone(), wanted), receipt);
    assert_eq!(receipt["policyDecision"]["approval"]["approver"], "phrase");
}

#[test]
fn a_certificates_digest_covers_all_its_other_fields() {
    let cases = [
        (finished(with(post(), json!({"goal": "é \"€\"\n"}))), "VERIFIED_SUCCESS", json!("in_band"), 1),
        (finished(file("read", "a")), "VERIFIED_SUCCESS", json!("not_required"), 1),
        (Bench::new(http("GET", "ftp://a.example")), "POLICY_BLOCKED", json!(null), 0),
    ];
    for (bench, result, channel, receipts) in cases {
        let mut certificate = bench.certificate();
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
    let mut request = with(http("POST", "https://shop.example/?k=private"), json!({"goal": "use token=private"}));
    request["operation"]["headers"] = json!({"X-Key": "private"});
    request["operation"]["content"] = json!("private");
    let bench = finished(request);
    let holding = bench.store.iter().filter(|(_, value)| String::from_utf8_lossy(value).contains("private"));
    assert_eq!(holding.map(|(key, _)| key.clone()).collect::<Vec<_>>(), [key::plan(bench.task.id)]);
}

#[test]
fn a_change_of_line_ends_can_be_seen_in_its_diff() {
    let shown = |diff| melra_core::task::screen::diff_lines(diff).collect::<Vec<_>>().join("|");
    assert_eq!(shown("--- a\n@@\n-a\r\n+b\r\n"), "--- a|@@|-a|+b");
    assert_eq!(shown("--- a\n@@\n-a\r\n+a\n"), "--- a|@@|-a\r|+a");
}
