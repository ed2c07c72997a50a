//! Tests that requests and policy files are read strictly: limits, unknown keys and the tolerated spellings.

use std::path::Path;

use melra_core::{policy::Rules, request::Request};
use serde_json::{Value, json};

use crate::fixture::{TaskFixture, file_request, merge, post_request, remote_check, request_for};

/// The error with which `request` is refused, if it is.
fn request_error(request: Value) -> Option<String> {
    Request::read(request).err().map(|refusal| refusal.to_string())
}

/// The error with which a policy file of these bytes is refused, if it is.
fn policy_error(bytes: impl AsRef<[u8]>) -> Option<String> {
    Rules::parse(bytes.as_ref(), Path::new("/home")).err().map(|problems| problems.to_string())
}

/// A copy of `base` with `value` at a path such as `a.b[0]`.
fn with_value_at(base: &Value, path: &str, value: Value) -> Value {
    let mut document = base.clone();
    let slot = path.split(['.', '[']).fold(&mut document, |node, segment| match segment.strip_suffix(']') {
        Some(index) => &mut node[index.parse::<usize>().unwrap()],
        None => &mut node[segment],
    });
    *slot = value;
    document
}

/// What a limit measures.
enum LimitUnit {
    /// The length of a text.
    Chars,
    /// The value of a number.
    Number,
    /// The length of a list, which is filled with copies of this item.
    Items(Value),
}
use LimitUnit::*;

/// Asserts that each `(path, unit, min, max)` admits both of its ends, and that `error` names the path for what lies
/// just beyond either.
fn check_limits(error: impl Fn(Value) -> Option<String>, base: &Value, limits: &[(&str, LimitUnit, i64, i64)]) {
    for (path, unit, min, max) in limits {
        for (size, fits) in [(min - 1, false), (*min, true), (*max, true), (max + 1, false)] {
            let value = match unit {
                Number => json!(size),
                Chars | Items(_) if size < 0 => continue,
                Chars => json!("é".repeat(size as usize)),
                Items(item) => json!(vec![item; size as usize]),
            };
            match error(with_value_at(base, path, value)) {
                Some(error) => assert!(!fits && error.contains(&format!("{path}: ")), "{path} at {size}: {error}"),
                None => assert!(fits, "{path} at {size} was admitted"),
            }
        }
    }
}

/// A valid request that has every optional part, so that any of them can be made wrong.
fn full_request() -> Value {
    let principal = json!({"kind": "agent", "id": "a"});
    let spend = json!({"provider": "p", "amount": 1, "currency": "EUR"});
    let extra_fields = json!({"constraints": [""], "identity": {"principal": principal, "onBehalfOf": [principal]}, "requiredEvidence": [remote_check()]});
    with_value_at(&merge(post_request(), extra_fields), "operation.spend", spend)
}

/// A valid policy that has a grant and both sorts of credential.
fn full_policy() -> Value {
    json!({
        "capabilities": [{"id": "g", "capability": "*", "effects": ["read"], "provider": {"name": "p"}}],
        "credentials": {
            "a": {"source": {"env": "A"}, "inject": {"header": "X"}, "hosts": ["h"], "capability": "*"},
            "b": {"source": {"file": "b"}, "inject": {"header": "X"}, "hosts": ["h"], "capability": "*"},
        },
    })
}

#[test]
fn every_limit_of_a_request_is_enforced_in_characters() {
    let limits = [
        ("goal", Chars, 1, 10_000),
        ("constraints", Items(json!("")), 0, 50),
        ("constraints[0]", Chars, 0, 2000),
        ("forbiddenEffects", Items(json!("read")), 0, 3),
        ("budget.maxSteps", Number, 1, 100),
        ("budget.maxDurationMs", Number, 100, 900_000),
        ("budget.maxRetries", Number, 0, 10),
        ("requiredEvidence", Items(remote_check()), 0, 20),
        ("reconciliation", Items(remote_check()), 0, 5),
        ("idempotencyKey", Chars, 1, 256),
        ("identity.principal.id", Chars, 1, 200),
        ("identity.onBehalfOf", Items(json!({"kind": "human", "id": "ana"})), 0, 7),
        ("operation.url", Chars, 1, 4096),
        ("operation.headers.x", Chars, 0, 8192),
        ("operation.content", Chars, 0, 200_000),
        ("operation.idempotencyKey", Chars, 1, 256),
        ("operation.spend.provider", Chars, 1, 100),
        ("operation.spend.account", Chars, 1, 200),
        ("operation.spend.amount", Number, 0, 1_000_000_000_000),
        ("operation.maxResponseBytes", Number, 1000, 10_485_760),
        ("operation.timeoutMs", Number, 100, 120_000),
        ("requiredEvidence[0].url", Chars, 1, 4096),
        ("requiredEvidence[0].path", Chars, 1, 512),
        ("requiredEvidence[0].timeoutMs", Number, 100, 60_000),
        ("requiredEvidence[0].settleMs", Number, 0, 3_600_000),
    ];
    check_limits(request_error, &full_request(), &limits);
    let limits = [("operation.path", Chars, 1, 4096), ("operation.destination", Chars, 1, 4096)];
    check_limits(request_error, &file_request("move", "a"), &limits);
    let run = request_for(json!({"kind": "terminal", "action": "run", "command": "ls", "args": [""]}));
    let limits = [
        ("operation.command", Chars, 1, 512),
        ("operation.args", Items(json!("")), 0, 100),
        ("operation.args[0]", Chars, 0, 4096),
        ("operation.cwd", Chars, 1, 4096),
        ("operation.env.CI", Chars, 0, 8192),
        ("operation.timeoutMs", Number, 100, 900_000),
        ("operation.maxOutputChars", Number, 1000, 1_000_000),
    ];
    check_limits(request_error, &run, &limits);
    let start = with_value_at(&run, "operation.action", json!("start"));
    check_limits(request_error, &start, &[("operation.timeoutMs", Number, 100, 86_400_000)]);
    let send =
        request_for(json!({"kind": "terminal", "action": "send", "jobId": "3f2a9c1e-0000-4000-8000-000000000000"}));
    check_limits(request_error, &send, &[("operation.input", Chars, 0, 8192)]);
}

#[test]
fn every_limit_of_a_predicate_is_enforced() {
    let cases = [
        (json!({"type": "result_equals", "value": null}), "path", 1, 512),
        (json!({"type": "result_contains", "value": ""}), "path", 1, 512),
        (json!({"type": "result_contains", "path": "a"}), "value", 0, 10_000),
        (json!({"type": "url_matches"}), "pattern", 1, 2000),
        (json!({"type": "page_contains"}), "text", 1, 10_000),
        (json!({"type": "file_exists"}), "path", 1, 4096),
        (json!({"type": "file_absent"}), "path", 1, 4096),
        (json!({"type": "file_hash", "sha256": "a".repeat(64)}), "path", 1, 4096),
        (json!({"type": "file_contains", "text": "a"}), "path", 1, 4096),
        (json!({"type": "file_contains", "path": "a"}), "text", 1, 10_000),
    ];
    for (predicate, field, min, max) in cases {
        let base = merge(post_request(), json!({"requiredEvidence": [predicate]}));
        check_limits(request_error, &base, &[(&format!("requiredEvidence[0].{field}"), Chars, min, max)]);
    }
}

#[test]
fn every_limit_of_a_policy_is_enforced() {
    let limits = [
        ("approvalTtlMs", Number, 1, 86_400_000),
        ("capabilities[0].id", Chars, 1, 200),
        ("capabilities[0].capability", Chars, 1, 200),
        ("capabilities[0].effects", Items(json!("read")), 1, 3),
        ("capabilities[0].target", Chars, 1, 4096),
        ("capabilities[0].principal", Chars, 1, 200),
        ("capabilities[0].policyVersion", Chars, 0, 64),
        ("capabilities[0].maxOperations", Number, 1, 1_000_000),
        ("capabilities[0].provider.name", Chars, 1, 100),
        ("capabilities[0].provider.account", Chars, 1, 200),
        ("capabilities[0].provider.amountMax", Number, 0, 1_000_000_000_000),
        ("capabilities[0].provider.dailyMax", Number, 0, 1_000_000_000_000),
        ("credentials.a.source.env", Chars, 1, 256),
        ("credentials.b.source.file", Chars, 1, 4096),
        ("credentials.a.hosts", Items(json!("h")), 1, 64),
        ("credentials.a.capability", Chars, 1, 512),
    ];
    check_limits(|rules| policy_error(rules.to_string()), &full_policy(), &limits);
}

#[test]
fn a_wrong_request_is_refused_with_its_path_and_reason() {
    let cases = [
        ("gaol", json!(1), "gaol: unknown key (valid keys: "),
        ("budget.maxTime", json!(1), "budget.maxTime: unknown key"),
        ("operation.path", json!("a"), "operation.path: unknown key"),
        ("operation.spend.tip", json!(null), "operation.spend.tip: unknown key"),
        ("identity.onBehalfOf[0].name", json!(1), "identity.onBehalfOf[0].name: unknown key"),
        ("requiredEvidence[0].text", json!("a"), "requiredEvidence[0].text: unknown key"),
        ("requiredEvidence[0].type", json!("hunch"), "requiredEvidence[0].type: expected one of result_equals"),
        ("requiredEvidence[0].type", json!("browser"), "requiredEvidence[0].type: expected one of result_equals"),
        ("requiredEvidence[0].method", json!("POST"), "requiredEvidence[0].method: expected one of GET, HEAD"),
        ("requiredEvidence[0].value", json!({}), "requiredEvidence[0].value: expected string or number"),
        ("requiredEvidence[0]", json!({"type": "file_hash", "path": "a", "sha256": "A".repeat(64)}), "sha256: must"),
        ("operation.spend.currency", json!("EUR\n"), "operation.spend.currency: must match"),
        ("operation.headers", json!({"": "a"}), "must not be empty"),
        ("operation.headers", json!({"h".repeat(257): "a"}), "must have at most 256 characters"),
        ("operation.timeoutMs", json!(100.5), "operation.timeoutMs: expected integer, found number"),
        ("operation.kind", json!("robot"), "invalid_arguments: operation.kind: expected one of"),
        ("operation", json!({"kind": "system", "action": "halt"}), "operation.action: expected one of info"),
        ("operation", json!({"kind": "terminal", "action": "stop", "jobId": "7"}), "operation.jobId: must be a UUID"),
        ("operation", json!({"kind": "terminal", "action": "stop"}), "terminal_stop_requires_job_id"),
        ("operation", json!({"kind": "terminal", "action": "run"}), "terminal_run_requires_command"),
        ("operation", json!({"kind": "file", "action": "write", "path": "a"}), "file_write_requires_content"),
        ("operation", json!({"kind": "file", "action": "move", "path": "a"}), "file_move_requires_destination"),
        ("goal", json!(null), "goal: expected string, found null"),
        ("budget", json!("\"{}\""), "budget: expected object, found string"),
    ];
    for (path, value, expected) in cases {
        let error = request_error(with_value_at(&full_request(), path, value)).unwrap_or_default();
        assert!(error.contains(expected), "{path}: wanted {expected}, got {error}");
    }
}

#[test]
fn all_problems_are_listed_together() {
    let error = request_error(json!({"goal": "", "budget": {"maxRetries": 11}})).unwrap();
    let expected = "goal: must not be empty; budget.maxRetries: must be at most 10; operation: required";
    assert_eq!(error, format!("invalid_arguments: {expected}"));
}

#[test]
fn nulls_and_json_strings_spell_the_same_request() {
    let plain = merge(post_request(), json!({"budget": {"maxRetries": 1}, "requiredEvidence": [remote_check()]}));
    let loosely_spelt = json!({
        "goal": "test",
        "operation": merge(post_request()["operation"].clone(), json!({"content": null, "headers": "{}"})).to_string(),
        "budget": r#"{"maxRetries": 1.0, "maxSteps": null}"#,
        "requiredEvidence": [remote_check().to_string()],
        "identity": null,
        "constraints": null,
    });
    assert_eq!(TaskFixture::new(loosely_spelt).task.input_digest, TaskFixture::new(plain).task.input_digest);
}

#[test]
fn a_wrong_policy_is_refused_with_its_path_and_reason() {
    let cases = [
        ("capabilities[0].scope", json!("x"), "capabilities[0].scope: unknown key"),
        ("capabilities[0].validUntil", json!("soon"), "capabilities[0].validUntil: must be a time"),
        ("capabilities[0].maxOperations", json!(null), "capabilities[0].maxOperations: expected integer"),
        ("capabilities", json!("[]"), "capabilities: expected array"),
        ("circuitBreaker.threshold", json!(-1), "circuitBreaker.threshold: must be at least 0"),
        ("credentials.a.source", json!({"env": "A", "file": "a"}), "credentials.a.source.file: unknown key"),
        ("credentials.a.source", json!({}), "credentials.a.source: needs the key env or file"),
        ("credentials.a.inject.header", json!("X: y"), "credentials.a.inject.header: must match"),
        ("credentials.a.inject.scheme", json!("s".repeat(65)), "credentials.a.inject.scheme: must have at most 64"),
        ("credentials.a.hosts", json!([""]), "credentials.a.hosts[0]: must not be empty"),
        ("credentials", (0..65).map(|number| (number.to_string(), 0)).collect(), "credentials: must have at most 64"),
        ("credentials", json!({"n".repeat(129): {}}), "must have at most 128 characters"),
        ("allowedCommands", json!([""]), "allowedCommands[0]: must not be empty"),
        ("allowedDomains", json!(["https://a.example"]), "allowedDomains[0]: must be * or a host"),
        ("commandEnv", json!(["melra_home", "A"]), "credential's source; commandEnv[1]: "),
        ("approvalTtlMs", json!(0), "policy_approval_ttl_invalid"),
        ("mutations", json!("allow"), "mutations: expected one of confirm, deny"),
    ];
    for (path, value, expected) in cases {
        let error = policy_error(with_value_at(&full_policy(), path, value).to_string()).unwrap_or_default();
        assert!(error.contains(expected), "{path}: wanted {expected}, got {error}");
    }
}

#[test]
fn errors_in_a_policy_file_never_quote_its_values() {
    let cases: [(&[u8], &str); 5] = [
        (b"{\n  \"version\": hunter2}", "not valid JSON at line 2 column 14"),
        (br#"{"maxFileBytes": "hunter2"}"#, "maxFileBytes: expected integer, found string"),
        (br#"{"sandbox": {"use": "hunter2", "use": "off"}}"#, "use: key appears a second time"),
        (b"\xff\xfehunter2", "not UTF-8 text"),
        (br#""hunter2""#, "expected object, found string"),
    ];
    for (bytes, expected) in cases {
        let error = policy_error(bytes).unwrap();
        assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_policy_may_start_with_a_bom_and_merges_over_the_defaults() {
    let text = "\u{feff}{\"circuitBreaker\": {\"threshold\": 9}, \"workspaceRoot\": \"ws\"}";
    let rules = Rules::parse(text.as_bytes(), Path::new("/home")).unwrap();
    assert_eq!((rules.circuit_breaker().threshold, rules.circuit_breaker().cooldown_ms), (9, 60_000));
    assert_eq!(rules.workspace_root, Some("/home/ws".into()));
}
