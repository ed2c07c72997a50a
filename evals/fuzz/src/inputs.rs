//! Fuzzes the parsers of requests and of policy files, with mutations of valid ones.

use std::path::Path;

use melra_core::{policy::Rules, request::Request};
use serde_json::{Value, json};

use crate::{
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

/// This value is planted in the policy. No error may quote it.
const SECRET: &str = "s3cr3t-in-the-file";

/// Checks that an accepted request survives being stored and read back, and that unknown keys are refused.
pub(crate) fn check_request(trial: &mut Trial) -> TrialResult {
    let mut document = valid_request(&mut trial.rng);
    trial.input = document.to_string();
    Request::read(document.clone())?;
    for _ in 0..=trial.rng.below(2) {
        trial.rng.mutate_json(&mut document);
    }
    trial.input = document.to_string();
    let Ok(request) = Request::read(document) else { return Ok(false) };

    // A task is approved as one process read it, and may be run as another reads it back.
    let mut stored = serde_json::to_value(&request)?;
    ensure(Request::read(stored.clone())? == request, "a request changed on being read back")?;
    stored[trial.rng.pick_word("operation budget")]["unheardOf"] = json!(1);
    ensure(Request::read(stored).is_err(), "an unknown key was accepted")?;
    Ok(true)
}

/// Checks that errors quote no value from the policy, and that unknown keys are refused.
pub(crate) fn check_policy(trial: &mut Trial) -> TrialResult {
    let parse = |bytes: &[u8]| Rules::parse(bytes, Path::new("/policies"));
    let mut document = valid_policy();
    let bytes = if trial.rng.one_in(3) {
        let mut bytes = document.to_string().into_bytes();
        trial.rng.mutate_bytes(&mut bytes);
        bytes
    } else {
        trial.rng.mutate_json(&mut document);
        document.to_string().into_bytes()
    };
    trial.input = bytes.escape_ascii().to_string();
    if let Err(problems) = parse(&bytes) {
        return ensure(!problems.joined("; ").contains(SECRET), "an error quotes a value").map(|()| false);
    }
    let accepted = melra_core::input::parse_operator_document(&bytes).map_err(|problem| problem.to_string())?;
    let known = valid_policy();
    let is_known = |key: &String| known.get(key).is_some();
    ensure(accepted.as_object().is_some_and(|members| members.keys().all(is_known)), "an unknown key was accepted")?;
    Ok(true)
}

fn valid_request(rng: &mut Rng) -> Value {
    let operation = match rng.below(4) {
        0 => json!({"kind": "file", "action": "write", "path": "a/b.txt", "content": "aGk=", "encoding": "base64"}),
        1 => json!({"kind": "file", "action": "move", "path": "a", "destination": "b", "overwrite": true}),
        2 => json!({"kind": "terminal", "action": "run", "command": "git", "args": ["log"], "env": {"CI": "1"}}),
        _ => json!({
            "kind": "http", "action": "request", "method": "POST", "url": "https://a.test/v1?q=1", "timeoutMs": 500,
            "headers": {"Accept": "*/*"}, "spend": {"provider": "pay", "amount": 5, "currency": "EUR"},
        }),
    };
    json!({
        "goal": "Act",
        "operation": operation,
        "budget": {"maxDurationMs": 1000, "maxRetries": 1},
        "forbiddenEffects": ["destructive"],
        "requiredEvidence": [{"type": "result_equals", "path": "success", "value": true}, {"type": "exit_code"}],
        "reconciliation": [{"type": "file_contains", "path": "a", "text": "b"}],
        "identity": {"principal": {"kind": "agent", "id": "bot"}, "onBehalfOf": [{"kind": "human", "id": "ana"}]},
    })
}

fn valid_policy() -> Value {
    json!({
        "version": SECRET,
        "mutations": "confirm",
        "allowedCommands": ["git", SECRET],
        "allowedDomains": ["a.test"],
        "deniedTraits": ["network"],
        "approvalTtlMs": 1000,
        "circuitBreaker": {"threshold": 1},
        "autoApprove": [{"id": "tests", "capability": "terminal.run", "argsPrefix": [SECRET]}],
        "capabilities": [{"id": "all", "capability": "*", "effects": ["read"], "validUntil": "2030-01-01T00:00:00Z"}],
        "credentials": {"pay": {
            "source": {"env": "PAY"}, "inject": {"header": "Authorization", "scheme": SECRET},
            "hosts": ["a.test"], "capability": "http.*",
        }},
    })
}
