//! Fuzzes the `${{ references }}` in workflow definitions. A value may fill the string that refers to it, and may
//! change nothing else in the request.

use melra_workflows::{Params, Workflow};
use serde_json::{Value, json};
use url::Url;

use crate::{
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

const REFERENCE: &str = "${{ params.x }}";
/// A value with no meaning in any syntax. Every other value must give a request of the same structure.
const NEUTRAL: &str = "TAME";
/// The parts from which the strings of a definition are built.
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
/// Values that try to break out of the string that they are put in.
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

/// Binds a generated workflow once to a neutral value and once to a hostile one, and compares the requests.
pub(crate) fn check(trial: &mut Trial) -> TrialResult {
    let rng = &mut trial.rng;
    let mut definition = definition(rng);
    if rng.one_in(4) {
        rng.mutate_json(&mut definition);
    }
    let value = if rng.one_in(2) { rng.pick(HOSTILE).to_owned() } else { rng.awkward_text() };
    trial.input = format!("x = {value:?} in {definition}");

    let Ok((workflow, canonical)) = Workflow::read(definition) else { return Ok(false) };
    let (_, again) = Workflow::read(serde_json::from_slice(&canonical)?)?;
    ensure(again == canonical, "the canonical form is not stable")?;
    let bind = |x: &str| workflow.clone().bind(Params::from([("x".into(), x.into())]));
    let (Ok(neutral), Ok(hostile)) = (bind(NEUTRAL), bind(&value)) else { return Ok(false) };

    let mut accepted = false;
    for node in &workflow.nodes {
        for template in node.kind.requests() {
            let shown = hostile.fill_for_display(template);
            let Ok((request, exact)) = hostile.sample_request(node, template) else { continue };
            check_filled_template("", &template.written(), &neutral.fill_for_display(template), &shown, &value)?;
            if exact {
                ensure(melra_core::request::Request::read(shown)? == request, "what is shown is not what would run")?;
            }
            accepted |= template.written().to_string().contains("params.x");
        }
    }
    Ok(accepted)
}

/// Generates a workflow of two nodes, the second of which has references in its request.
fn definition(rng: &mut Rng) -> Value {
    let text = |rng: &mut Rng| {
        let text = [rng.pick(PIECES), &rng.list_of_up_to(2, |rng| rng.pick(PIECES)).concat()].concat();
        if rng.one_in(10) { rng.mutate_text(&text) } else { text }
    };
    let mut operation = match rng.below(4) {
        0 => json!({"kind": "file", "action": "write", "path": text(rng), "content": text(rng)}),
        1 => {
            let command = if rng.one_in(5) { text(rng) } else { "git".into() };
            json!({"kind": "terminal", "action": "run", "command": command, "args": rng.list_of_up_to(3, text)})
        }
        _ => {
            let url = rng.pick_word(URL_STARTS).to_owned() + &text(rng);
            let url = if rng.one_in(4) { rng.mutate_text(&url) } else { url };
            json!({"kind": "http", "action": "request", "url": url, "headers": {"X-Note": text(rng)}})
        }
    };
    // Clients send JSON text where an object belongs. A reference inside it must not be filled in as JSON.
    if rng.one_in(8) {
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

/// Compares a template as `written` with the results of filling it with the neutral value and with `value`.
///
/// `key` is the name of the field that holds these values.
fn check_filled_template(key: &str, written: &Value, neutral: &Value, filled: &Value, value: &str) -> TrialResult {
    match (written, neutral, filled) {
        (Value::Object(written), _, Value::Object(members)) => {
            ensure(written.keys().eq(members.keys()), "a value changed the keys")?;
            for (key, written) in written {
                check_filled_template(key, written, &neutral[key], &filled[key], value)?;
            }
        }
        (Value::Array(written), _, Value::Array(items)) => {
            ensure(written.len() == items.len(), "a value changed a list's length")?;
            for (index, written) in written.iter().enumerate() {
                check_filled_template(key, written, &neutral[index], &filled[index], value)?;
            }
        }
        (_, Value::String(neutral), Value::String(filled)) if key == "url" => {
            ensure(
                url_structure(neutral) == url_structure(filled),
                "a value changed a URL's origin, segments or parameters",
            )?;
        }
        _ if ["kind", "action", "command"].contains(&key) => ensure(neutral == filled, "a value chose what runs")?,
        (_, Value::String(neutral), Value::String(filled)) => {
            ensure(neutral.replace(NEUTRAL, value) == *filled, "a value was not inserted once, as text")?;
        }
        _ => ensure(written == filled, "a value changed what is not a string")?,
    }
    Ok(true)
}

/// Returns what no value may change in a URL: its origin, its counts of path segments and query parameters, and whether
/// it has a fragment.
fn url_structure(url: &str) -> Option<(String, usize, usize, bool)> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let origin = url[..url::Position::BeforePath].to_owned();
    Some((origin, url.path().matches('/').count(), url.query_pairs().count(), url.fragment().is_some()))
}
