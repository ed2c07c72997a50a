//! Fuzzes the redactor. A secret in a place or shape that docs/tasks.md lists must not survive, whatever surrounds it.

use melra_core::redact::Redactor;
use serde_json::{Value, json};

use crate::{
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

const SECRET: &str = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";
/// Ways to write a secret in free text. `~` stands for the secret.
const SHAPES: &[&str] = &[
    "ghp_~",
    "github_pat_~",
    "xoxb-~",
    "sk-~",
    "Bearer ~",
    "eyJhbGciOi.~.c2ln",
    "https://ana:~@a.test/",
    "postgres://{user}:~@a.test/",
    "password=~",
    "token = decrypt(\"~\")",
    "PASSWORD=${FROM_CI:-~}",
    "API_KEY: \"~\"",
    "-----BEGIN PRIVATE KEY-----\n~\n-----END PRIVATE KEY-----",
];
/// Ways to write a secret in a command's arguments.
const ARGS: &[&str] = &["--token ~", "--password=~", "DB_PASSWORD=~", "-u ana:~", "--api-key ~"];

/// Checks that no part of a planted secret is left. An input counts as accepted if something was redacted.
pub(crate) fn check(trial: &mut Trial) -> TrialResult {
    let rng = &mut trial.rng;
    let mut document = if rng.one_in(8) { json!({"goal": rng.awkward_text()}) } else { document_with_secret(rng) };
    for _ in 0..rng.below(3) {
        document = if rng.one_in(2) { json!([rng.awkward_text(), document]) } else { json!({"result": document}) };
    }
    trial.input = document.to_string();
    let redacted = Redactor::default().redact_document(&document);
    ensure(!redacted.to_string().contains(&SECRET[..9]), "a secret survived")?;
    Ok(*redacted != document)
}

fn document_with_secret(rng: &mut Rng) -> Value {
    let before = rng.awkward_text();
    let after = rng.awkward_text();
    match rng.below(4) {
        0 => {
            let key = rng.pick_word("content Cookie ENV headers stdout values accessToken db_password x-api-key");
            json!({key: rng.pick(&[json!(SECRET), json!([before, SECRET]), json!({"a": {"b": SECRET}})])})
        }
        1 => json!({"url": format!("https://a.test/{before}{}{after}{SECRET}", rng.pick_word("? # ?key="))}),
        2 => {
            let secret = rng.pick(ARGS).replace('~', SECRET);
            let args: Vec<_> = ["deploy"].into_iter().chain(secret.split(' ')).chain([&*after]).collect();
            json!({"args": args})
        }
        _ => json!({"goal": format!("{before} {} {after}", rng.pick(SHAPES).replace('~', SECRET))}),
    }
}
