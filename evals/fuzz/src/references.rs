//! `${{ references }}`: a value may fill its own string, and nothing else.

use melra_workflows::{Params, Workflow};
use serde_json::{Value, json};
use url::Url;

use crate::{
    dice::Dice,
    trial::{Trial, Verdict, ensure},
};

const REFERENCE: &str = "${{ params.x }}";
/// A value with no meaning in any syntax. What it gives is the shape that every other value must give.
const TAME: &str = "TAME";
const PIECES: &[&str] = &[
    REFERENCE,
    REFERENCE,
    "${{params.x}}",
    "${{ nodes.first.result.hostname }}",
    "$${{ params.x }}",
    "a",
    "/",
    ".",
    "?q=",
    "%2",
];
const URL_STARTS: &str =
    r"http://a.test/ http://a.test/v1/ https://a.test:8/p?q= http://a.test http:// http:/// http://a.test: http://\/";
const HOSTILE: &[&str] = &[
    "${{ params.other }}",
    r#"","command":"sh"#,
    "../..",
    "..",
    ".",
    "e",
    "E",
    "@b.test/",
    ".b.test",
    "x&admin=1#",
    "a b\r\nHost: b.test",
];

pub(crate) fn check(trial: &mut Trial) -> Verdict {
    let dice = &mut trial.dice;
    let mut definition = definition(dice);
    if dice.one_in(4) {
        dice.mutate_json(&mut definition);
    }
    let value = if dice.one_in(2) { dice.pick(HOSTILE).to_owned() } else { dice.noise() };
    trial.input = format!("x = {value:?} in {definition}");

    let Ok((workflow, canonical)) = Workflow::read(definition) else { return Ok(false) };
    let (_, again) = Workflow::read(serde_json::from_slice(&canonical)?)?;
    ensure(again == canonical, "the canonical form is not stable")?;
    let bind = |x: &str| workflow.clone().bind(Params::from([("x".into(), x.into())]));
    let (Ok(tame), Ok(hostile)) = (bind(TAME), bind(&value)) else { return Ok(false) };

    let mut accepted = false;
    for node in &workflow.nodes {
        for template in node.kind.requests() {
            let shown = hostile.shown(template);
            let Ok((request, exact)) = hostile.specimen_request(node, template) else { continue };
            compare("", &template.written(), &tame.shown(template), &shown, &value)?;
            if exact {
                ensure(melra_core::request::Request::read(shown)? == request, "what is shown is not what would run")?;
            }
            accepted |= template.written().to_string().contains("params.x");
        }
    }
    Ok(accepted)
}

fn definition(dice: &mut Dice) -> Value {
    let text = |dice: &mut Dice| {
        let text = [dice.pick(PIECES), &dice.up_to(2, |dice| dice.pick(PIECES)).concat()].concat();
        if dice.one_in(10) { dice.mutate_text(&text) } else { text }
    };
    let mut operation = match dice.below(4) {
        0 => json!({"kind": "file", "action": "write", "path": text(dice), "content": text(dice)}),
        1 => {
            let command = if dice.one_in(5) { text(dice) } else { "git".into() };
            json!({"kind": "terminal", "action": "run", "command": command, "args": dice.up_to(3, text)})
        }
        _ => {
            let url = dice.word(URL_STARTS).to_owned() + &text(dice);
            let url = if dice.one_in(4) { dice.mutate_text(&url) } else { url };
            json!({"kind": "http", "action": "request", "url": url, "headers": {"X-Note": text(dice)}})
        }
    };
    // Clients send JSON text where an object belongs. A reference inside it must not be filled in as JSON.
    if dice.one_in(8) {
        operation = operation.to_string().into();
    }
    let first = json!({"goal": "Look", "operation": {"kind": "system", "action": "info"}});
    json!({
        "schemaVersion": "1.1.0",
        "name": "fuzzed",
        "params": {"x": {}, "other": {"default": "leaked"}},
        "nodes": [
            {"id": "first", "type": "operation", "request": first},
            {"id": "second", "type": "operation", "dependsOn": ["first"],
             "request": {"goal": "Act", "operation": operation}},
        ],
    })
}

/// Walks a template beside its fillings with the tame value and with `value`.
fn compare(key: &str, written: &Value, tame: &Value, filled: &Value, value: &str) -> Verdict {
    match (written, tame, filled) {
        (Value::Object(written), _, Value::Object(members)) => {
            ensure(written.keys().eq(members.keys()), "a value changed the keys")?;
            for (key, written) in written {
                compare(key, written, &tame[key], &filled[key], value)?;
            }
        }
        (Value::Array(written), _, Value::Array(items)) => {
            ensure(written.len() == items.len(), "a value changed a list's length")?;
            for (at, written) in written.iter().enumerate() {
                compare(key, written, &tame[at], &filled[at], value)?;
            }
        }
        (_, Value::String(tame), Value::String(filled)) if key == "url" => {
            ensure(outline(tame) == outline(filled), "a value changed a URL's origin, segments or parameters")?;
        }
        _ if ["kind", "action", "command"].contains(&key) => ensure(tame == filled, "a value chose what runs")?,
        (_, Value::String(tame), Value::String(filled)) => {
            ensure(tame.replace(TAME, value) == *filled, "a value was not inserted once, as text")?;
        }
        _ => ensure(written == filled, "a value changed what is not a string")?,
    }
    Ok(true)
}

fn outline(url: &str) -> Option<(String, usize, usize, bool)> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let origin = url[..url::Position::BeforePath].to_owned();
    Some((origin, url.path().matches('/').count(), url.query_pairs().count(), url.fragment().is_some()))
}
