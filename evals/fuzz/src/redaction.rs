//! A secret in a place or shape that docs/tasks.md lists never survives, whatever surrounds it.

use melra_core::redact::Redactor;
use serde_json::{Value, json};

use crate::{
    dice::Dice,
    trial::{Trial, Verdict, ensure},
};

const SECRET: &str = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";
/// `~` stands for the secret.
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
const ARGS: &[&str] = &["--token ~", "--password=~", "DB_PASSWORD=~", "-u ana:~", "--api-key ~"];

/// Accepted means that something was redacted.
pub(crate) fn check(trial: &mut Trial) -> Verdict {
    let dice = &mut trial.dice;
    let mut document = if dice.one_in(8) { json!({"goal": dice.noise()}) } else { planted(dice) };
    for _ in 0..dice.below(3) {
        document = if dice.one_in(2) { json!([dice.noise(), document]) } else { json!({"result": document}) };
    }
    trial.input = document.to_string();
    let redacted = Redactor::default().document(&document);
    ensure(!redacted.to_string().contains(&SECRET[..9]), "a secret survived")?;
    Ok(*redacted != document)
}

fn planted(dice: &mut Dice) -> Value {
    let before = dice.noise();
    let after = dice.noise();
    match dice.below(4) {
        0 => {
            let key = dice.word("content Cookie ENV headers stdout values accessToken db_password x-api-key");
            json!({key: dice.pick(&[json!(SECRET), json!([before, SECRET]), json!({"a": {"b": SECRET}})])})
        }
        1 => json!({"url": format!("https://a.test/{before}{}{after}{SECRET}", dice.word("? # ?key="))}),
        2 => {
            let secret = dice.pick(ARGS).replace('~', SECRET);
            let args: Vec<_> = ["deploy"].into_iter().chain(secret.split(' ')).chain([&*after]).collect();
            json!({"args": args})
        }
        _ => json!({"goal": format!("{before} {} {after}", dice.pick(SHAPES).replace('~', SECRET))}),
    }
}
