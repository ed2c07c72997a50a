//! Requests and policy files, mutated from valid ones.

use std::path::Path;

use melra_core::{policy::Rules, request::Request};
use serde_json::{Value, json};

use crate::{
    dice::Dice,
    trial::{Trial, Verdict, ensure},
};

const SECRET: &str = "s3cr3t-in-the-file";

pub(crate) fn check_request(trial: &mut Trial) -> Verdict {
    let mut document = request(&mut trial.dice);
    trial.input = document.to_string();
    Request::read(document.clone())?;
    for _ in 0..=trial.dice.below(2) {
        trial.dice.mutate_json(&mut document);
    }
    trial.input = document.to_string();
    let Ok(request) = Request::read(document) else { return Ok(false) };

    // A task is approved as one process read it, and may be run as another reads it back.
    let mut stored = serde_json::to_value(&request)?;
    ensure(Request::read(stored.clone())? == request, "a request changed on being read back")?;
    stored[trial.dice.word("operation budget")]["unheardOf"] = json!(1);
    ensure(Request::read(stored).is_err(), "an unknown key was accepted")?;
    Ok(true)
}

pub(crate) fn check_policy(trial: &mut Trial) -> Verdict {
    let parse = |bytes: &[u8]| Rules::parse(bytes, Path::new("/policies"));
    let mut document = policy();
    let bytes = if trial.dice.one_in(3) {
        let mut bytes = document.to_string().into_bytes();
        trial.dice.mutate_bytes(&mut bytes);
        bytes
    } else {
        trial.dice.mutate_json(&mut document);
        document.to_string().into_bytes()
    };
    trial.input = bytes.escape_ascii().to_string();
    if let Err(problems) = parse(&bytes) {
        return ensure(!problems.joined("; ").contains(SECRET), "an error quotes a value").map(|()| false);
    }
    let accepted: Value = serde_json::from_slice(&bytes)?;
    let known = policy();
    let is_known = |key: &String| known.get(key).is_some();
    ensure(accepted.as_object().is_some_and(|it| it.keys().all(is_known)), "an unknown key was accepted")?;
    Ok(true)
}

fn request(dice: &mut Dice) -> Value {
    let operation = match dice.below(4) {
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

fn policy() -> Value {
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
