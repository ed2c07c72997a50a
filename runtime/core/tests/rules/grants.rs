//! Which grant covers an operation, and what it is charged.

use melra_core::{
    adapter::{Fault, Survey, Verdict},
    operation::{HttpOp, http::Method},
    policy::{
        EvaluationContext,
        grants::{Charge, Usage, Usages},
    },
    request::Request,
    task::machine::{Event, StopReason},
};
use serde_json::{Value, json};

use crate::fixture::{START, TaskFixture, faulted, file_request, merge, policy_from, post_request, returned};

/// The grant `g` of every read and mutation, with `more` of its fields set.
fn grant(more: Value) -> Value {
    merge(json!({"id": "g", "capability": "*", "effects": ["read", "mutate"]}), more)
}

/// A POST that declares that it spends 50 with the provider `pay`.
fn payment() -> Value {
    let mut request = merge(post_request(), json!({"requiredEvidence": [{"type": "exit_code"}]}));
    request["operation"]["spend"] = json!({"provider": "pay", "account": "a", "amount": 50, "currency": "EUR"});
    request
}

/// Evaluates `request`, and says which grant is charged or else gives the decision's reason.
///
/// The grant `g` paid 60 at the start, and `fresh` is unused. The usage of any other grant could not be read.
fn charge_or_reason(grants: Value, request: Value, after_ms: u64) -> String {
    let used = Usage::default().with_charge(&Charge { grant: "g".into(), amount: 60, at: START });
    let usages = Usages::from([("g".into(), used), ("fresh".into(), Usage::default())]);
    let context = EvaluationContext {
        allowances: &[],
        targets: &[],
        usages: &usages,
        now: START.plus_ms(after_ms),
        prior: Default::default(),
    };
    let evaluation = policy_from(json!({"capabilities": grants})).evaluate(&Request::read(request).unwrap(), context);
    evaluation.charge.map_or(evaluation.decision.reason, |charge| format!("{} pays {}", charge.grant, charge.amount))
}

#[test]
fn the_grant_that_passes_the_most_checks_gives_the_reason() {
    let stages = [
        (json!({"capability": "file.*"}), "capability_not_granted:http.post"),
        (json!({"provider": {"name": "pay", "account": "b"}}), "capability_provider_mismatch:pay"),
        (json!({"policyVersion": "2"}), "capability_policy_version_mismatch:g"),
        (json!({"validUntil": START}), "capability_expired:g"),
        (json!({"id": "unread", "maxOperations": 9}), "capability_usage_unmeterable:unread"),
        (json!({"provider": {"name": "pay", "amountMax": 49}}), "capability_amount_exceeded:g"),
        (json!({"maxOperations": 1}), "capability_usage_exhausted:g"),
        (json!({"provider": {"name": "pay", "dailyMax": 109}}), "capability_daily_limit_exceeded:g"),
        (json!({"provider": {"name": "pay", "amountMax": 50, "dailyMax": 110}}), "g pays 50"),
    ];
    // Each grant passes more checks than those before it, and goes in the middle so that its position decides nothing.
    let mut grants = Vec::new();
    for (more, wanted) in stages {
        grants.insert(grants.len() / 2, grant(more));
        assert_eq!(charge_or_reason(json!(grants), payment(), 0), wanted);
    }
}

#[test]
fn a_grant_must_name_the_effect_the_principal_and_every_target() {
    let cases = [
        (json!({"effects": ["read"]}), post_request(), "capability_not_granted:http.post"),
        (json!({"principal": "human:*"}), post_request(), "capability_not_granted:http.post"),
        (json!({"principal": "agent:local"}), payment(), "explicit_approval_required"),
        (json!({"provider": {"name": "pay"}}), post_request(), "capability_spend_not_declared:http.post"),
        (json!({"target": "src/*"}), file_request("read", "/ws/./src/a"), "read_only_operation"),
        (json!({"target": "src/*"}), file_request("read", "src/../a"), "capability_not_granted:file.read"),
        (json!({"target": "src/*"}), file_request("move", "src/a"), "capability_not_granted:file.move"),
    ];
    for (more, request, wanted) in cases {
        assert_eq!(charge_or_reason(json!([grant(more)]), request, 0), wanted);
    }
}

#[test]
fn the_first_covering_grant_pays_and_spending_counts_for_a_day() {
    let daily = grant(json!({"provider": {"name": "pay", "dailyMax": 100}}));
    let grants = json!([daily, grant(json!({"id": "fresh", "maxOperations": 1}))]);
    assert_eq!(charge_or_reason(grants.clone(), payment(), 86_400_000), "fresh pays 50");
    assert_eq!(charge_or_reason(grants, payment(), 86_460_000), "g pays 50");
}

#[test]
fn a_link_that_leaves_the_grant_blocks_the_task_at_its_claim() {
    let rules = json!({"capabilities": [grant(json!({"target": "src/*"}))]});
    let mut fixture = TaskFixture::with_rules(rules, file_request("write", "src/a")).unwrap();
    fixture.observation.survey = Ok(Survey { targets: vec!["secrets/a".into()], ..Survey::default() });
    fixture.execute();
    assert_eq!((fixture.outcome().as_str(), fixture.dispatches), ("policy_blocked", 0));
}

#[test]
fn a_task_is_charged_only_if_its_effect_may_have_happened() {
    let cases = [
        (returned(Verdict::Declined("no".into())), 1),
        (faulted(Fault::Unknown("lost".into()), None), 1),
        (Event::Restarted, 1),
        (faulted(Fault::Unreachable("down".into()), None), 0),
        (faulted(Fault::Stopped, Some(StopReason::Cancelled)), 0),
    ];
    for (event, charged) in cases {
        let mut fixture =
            TaskFixture::with_rules(json!({"capabilities": [grant(json!({"maxOperations": 1}))]}), post_request())
                .unwrap();
        fixture.execute();
        assert_eq!(fixture.world.shared.usages["g"].operations, 1, "a running task holds its share");
        fixture.send(event.clone()).unwrap();
        assert_eq!(fixture.world.shared.usages["g"].operations, charged, "{event:?}");
    }
}

#[test]
fn verification_needs_a_grant_except_at_the_requests_own_origin() {
    let granted = policy_from(json!({"capabilities": [grant(json!({"capability": "http.post"}))]}));
    let request = Request::read(post_request()).unwrap();
    let probe = |url: &str| HttpOp::without_headers_or_body(Method::Get, url.into(), 100);
    assert_eq!(granted.check_probe(&request, &probe("https://shop.example/7"), START), Ok(()));
    let elsewhere = probe("https://shop.example:8443/7");
    assert_eq!(granted.check_probe(&request, &elsewhere, START), Err("capability_not_granted:http.get".into()));
    let offline = policy_from(json!({"deniedTraits": ["network"]}));
    assert_eq!(offline.check_probe(&request, &elsewhere, START), Err("trait_denied:network".into()));
}

#[test]
fn a_read_that_is_tried_again_after_a_crash_pays_once() {
    let grant = json!({"id": "g", "capability": "*", "effects": ["read"], "maxOperations": 1});
    let mut fixture = TaskFixture::with_rules(json!({"capabilities": [grant]}), file_request("read", "a")).unwrap();
    for _ in 0..2 {
        fixture.execute();
        fixture.crash();
    }
    fixture.execute();
    assert_eq!((fixture.outcome().as_str(), fixture.world.shared.usages["g"].operations), ("running", 1));
}
