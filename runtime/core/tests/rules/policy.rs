//! Policy: the order of its checks, default evidence, patterns, the circuit breaker and the rate limit.

use std::time::Duration;

use melra_core::{
    pattern::Pattern,
    policy::{
        CircuitBreaker,
        circuit::{CircuitState, TargetHealth},
        rate::TokenBucket,
    },
    refusal::Refusal,
};
use serde_json::{Value, json};

use crate::fixture::{START, TaskFixture, file_request, http_request, merge, post_request, remote_check, request_for};

/// Plans `request` under `rules`, and returns the decision's outcome, risk and reason.
fn decision(rules: &Value, request: &Value) -> String {
    let decision = TaskFixture::with_rules(rules.clone(), request.clone()).unwrap().task.decision;
    format!("{} {} {}", decision.outcome, decision.risk, decision.reason)
}

#[test]
fn the_first_check_that_fails_gives_the_reason() {
    let mut rules = json!({
        "capabilities": [{"id": "g", "capability": "file.*", "effects": ["read"]}],
        "deniedTraits": ["package-install"], "allowedCommands": [], "mutations": "deny",
    });
    let mut request = merge(
        request_for(json!({"kind": "terminal", "action": "run", "command": "npm", "args": ["install"]})),
        json!({"constraints": ["gently"], "forbiddenEffects": ["mutate"], "reconciliation": [{"type": "semantic", "question": "?"}]}),
    );
    // Each denial's cause is removed in turn, which must uncover the next.
    for (wanted, cause) in [
        ("deny high freeform_constraints_not_enforceable", "constraints"),
        ("deny high effect_forbidden_by_request", "forbiddenEffects"),
        ("deny high semantic_evidence_not_reconcilable", "reconciliation"),
        ("deny critical capability_not_granted:terminal.run", "capabilities"),
        ("deny high trait_denied:package-install", "deniedTraits"),
        ("deny critical command_not_allowlisted", "allowedCommands"),
        ("deny high mutation_requires_evidence", ""),
    ] {
        assert_eq!(decision(&rules, &request), wanted);
        for document in [&mut rules, &mut request] {
            document.as_object_mut().unwrap().remove(cause);
        }
    }
    request["requiredEvidence"] = json!([{"type": "exit_code"}]);
    assert_eq!(decision(&rules, &request), "deny high mutations_disabled");
    assert_eq!(decision(&json!({}), &request), "confirm high explicit_approval_required");
}

#[test]
fn each_kind_meets_the_checks_that_concern_it() {
    let delete = |more| merge(file_request("delete", "a"), more);
    let judged = json!({"type": "semantic", "question": "?"});
    let no_mutations = json!({"mutations": "deny"});
    let off_domain = "deny high destination_domain_not_allowed";
    let cases = [
        (json!({}), delete(json!({"forbiddenEffects": ["mutate"]})), "deny high effect_forbidden_by_request"),
        (json!({}), delete(json!({"forbiddenEffects": ["read"]})), "confirm high explicit_approval_required"),
        (no_mutations.clone(), delete(json!({"requiredEvidence": [judged]})), "deny high semantic_only_destructive"),
        (
            no_mutations.clone(),
            delete(json!({"requiredEvidence": [judged, remote_check()]})),
            "deny high mutations_disabled",
        ),
        (no_mutations, file_request("read", "a"), "allow low read_only_operation"),
        (json!({}), http_request("GET", "ftp://a.example/"), off_domain),
        (json!({"allowLocalhost": false}), http_request("GET", "http://127.1/"), off_domain),
        (json!({"allowedDomains": ["b.example"], "mutations": "deny"}), post_request(), off_domain),
        (
            json!({"allowedDomains": [], "deniedTraits": ["network"]}),
            post_request(),
            "deny medium trait_denied:network",
        ),
        (json!({}), http_request("DELETE", "https://a.example/"), "confirm medium explicit_approval_required"),
        (json!({}), http_request("HEAD", "https://a.example/"), "allow low read_only_operation"),
    ];
    for (rules, request, wanted) in cases {
        assert_eq!(decision(&rules, &request), wanted, "{request}");
    }
}

#[test]
fn a_change_that_names_no_evidence_gets_the_default() {
    let exists = |path| json!({"type": "file_exists", "path": path});
    let absent = json!({"type": "file_absent", "path": "a"});
    let cases = [
        (file_request("write", "a"), json!([exists("a")])),
        (file_request("mkdir", "a"), json!([exists("a")])),
        (file_request("delete", "a"), json!([absent])),
        (file_request("move", "a"), json!([absent, exists("moved")])),
        (post_request(), json!([{"type": "result_equals", "path": "success", "value": true}])),
        (file_request("read", "a"), json!([])),
    ];
    for (request, wanted) in cases {
        assert_eq!(json!(TaskFixture::new(request).world.plan.request.required_evidence), wanted);
    }
}

#[test]
fn what_could_never_be_run_or_checked_is_refused_at_planning() {
    let reconciled = |predicate: Value| merge(post_request(), json!({"reconciliation": [predicate]}));
    let reconciled_at = |url: &str| reconciled(merge(remote_check(), json!({"url": url})));
    let cases = [
        (file_request("write", "a"), "file_size_limit_exceeded"),
        (reconciled(json!({"type": "custom", "verifier": "x"})), "evidence_verifier_unavailable:x"),
        (reconciled(json!({"type": "exit_code"})), "reconciliation_unanswerable:exit_code_needs_a_result"),
        (
            reconciled_at("https://a.example/{{json.id}}"),
            "reconciliation_unanswerable:verification_token_unresolved:json.id",
        ),
        (reconciled_at("ftp://a.example/"), "reconciliation_unanswerable:destination_protocol_not_allowed"),
    ];
    for (request, wanted) in cases {
        let error = TaskFixture::with_rules(json!({"maxFileBytes": 4}), request).err().unwrap().to_string();
        assert!(error.starts_with(wanted), "{error}");
    }
}

#[test]
fn a_star_matches_any_run_on_one_line_of_the_whole_value() {
    let cases = [
        ("*", "", true),
        ("src/*", "src/a/b", true),
        ("a*b*c", "abcbc", true),
        ("é*é", "éé", true),
        ("a*a", "a", false),
        ("a*b*b", "ab", false),
        ("a.c", "abc", false),
        ("src", "src/a", false),
        ("a*", "a\nb", false),
    ];
    for (pattern, value, wanted) in cases {
        assert_eq!(Pattern(pattern.into()).matches(value), wanted, "{pattern} on {value}");
    }
}

#[test]
fn the_breaker_opens_at_its_threshold_and_lets_one_trial_through() {
    let breaker = CircuitBreaker { threshold: 2, cooldown_ms: 10 };
    let later = START.plus_ms(10);
    let once = breaker.updated_circuit(None, TargetHealth::Silent, START);
    assert_eq!(
        (breaker.state(once, START), breaker.updated_circuit(once, TargetHealth::Untested, later)),
        (CircuitState::Closed, once)
    );
    let twice = breaker.updated_circuit(once, TargetHealth::Silent, START);
    assert_eq!(breaker.state(twice, START.plus_ms(9)), CircuitState::Open);
    let CircuitState::Trial(trial) = breaker.state(twice, later) else { panic!("the cooldown is over") };
    assert_eq!(breaker.state(Some(trial), later), CircuitState::Open);
    assert_eq!(breaker.updated_circuit(Some(trial), TargetHealth::Answered, later), None);
    assert_eq!(
        breaker.state(breaker.updated_circuit(Some(trial), TargetHealth::Silent, later), later),
        CircuitState::Open
    );
    assert_eq!(CircuitBreaker { threshold: 0, ..breaker }.state(twice, START), CircuitState::Closed);
}

#[test]
fn the_bucket_allows_a_minutes_burst_and_says_when_to_retry() {
    let mut bucket = TokenBucket::default();
    let seconds = Duration::from_secs;
    assert_eq!((0..9).filter(|_| bucket.take(3, seconds(0)).is_ok()).count(), 3);
    assert_eq!(bucket.take(3, seconds(5)), Err(Refusal::RateLimited { per_minute: 3, retry_ms: 15_000 }));
    assert_eq!(bucket.take(3, seconds(20)), Ok(()));
    assert_eq!((0..9).filter(|_| bucket.take(3, seconds(3600)).is_ok()).count(), 3);
    assert_eq!(TokenBucket::default().take(u64::MAX, seconds(0)), Ok(()));
}

#[test]
fn enforced_mode_asks_about_a_read_outside_the_workspace_or_of_an_unlisted_host() {
    let rules = json!({"mode": "enforced", "allowedDomains": ["*", "shop.example"], "autoApprove": [
        {"id": "all", "capability": "*", "effects": ["read", "mutate"]},
    ]});
    let read = |command, args: &[&str], cwd| {
        request_for(json!({"kind": "terminal", "action": "run", "command": command, "args": args, "cwd": cwd}))
    };
    let checked_at = |url| {
        merge(file_request("read", "a"), json!({"requiredEvidence": [merge(remote_check(), json!({"url": url}))]}))
    };
    let outside = "confirm low read_outside_workspace";
    let unlisted = "confirm low network_read_unlisted_host";
    let allowed = "allow low read_only_operation";
    for (request, wanted) in [
        (read("cat", &["/etc/hosts"], "."), outside),
        (read("cat", &["a/../../b"], "."), outside),
        (read("cat", &["/ws-other/a"], "."), outside),
        (read("rg", &["--file=../a"], "."), outside),
        (read("rg", &["-nf/etc/hosts"], "."), outside),
        (read("cat", &["../a", "/ws/a"], "src"), allowed),
        (read("git", &["log", "main..topic"], "."), allowed),
        (read("rg", &["// TODO", "src"], "."), allowed),
        (read("rg", &["-e", "/api/users", "/etc"], "."), outside),
        (http_request("GET", "https://other.example/?q=secret"), unlisted),
        (http_request("GET", "https://shop.example.other.example/"), unlisted),
        (http_request("GET", "https://93.184.216.34/"), unlisted),
        (http_request("GET", "https://api.shop.example/"), allowed),
        (http_request("GET", "http://localhost/"), "deny high destination_domain_not_allowed"),
        (checked_at("https://other.example/"), unlisted),
        (checked_at("https://{{content}}.shop.example/"), unlisted),
        (checked_at("https://shop.example{{content}}/"), unlisted),
        (checked_at("{{content}}"), unlisted),
        (checked_at("https://shop.example/{{path}}"), allowed),
    ] {
        assert_eq!(decision(&rules, &request), wanted, "{request}");
        assert_eq!(decision(&json!({}), &request), allowed, "{request}");
    }
    // Braces in the URL of a request are sent as they are.
    assert_eq!(decision(&rules, &http_request("GET", "https://shop.example/{{a}}")), allowed);
}

#[test]
fn unsafe_local_keeps_only_the_requests_own_limits() {
    let rules = json!({"unhinged": true, "mutations": "deny", "allowedDomains": [], "deniedTraits": ["network"]});
    assert_eq!(decision(&rules, &post_request()), "allow medium unhinged_mode_no_guardrails");
    let limited = merge(post_request(), json!({"forbiddenEffects": ["mutate"]}));
    assert_eq!(decision(&rules, &limited), "deny medium effect_forbidden_by_request");
}
