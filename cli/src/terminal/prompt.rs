//! The screens that ask a person something.
//!
//! Only MELRA's own labels start in the first column, so nothing that an agent wrote can pose as one of them.

use std::io::{self, IsTerminal, Write};

use melra_actors::now;
use melra_core::{
    request::Request,
    task::{Task, view::Disclosure},
};
use serde_json::Value;

use super::{
    notice, pretty,
    report::{columns, fold, relative, shorten},
};
use crate::{failure::Failure, signals};

const LABEL_COLUMNS: usize = 18;
const MOST_CHARACTERS_A_FIELD: usize = 400;

/// Whether there is a person to ask.
pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal()
}

/// Shows the whole contract, then a summary that fits a screen, and asks.
pub(crate) async fn approves(task: &Task, request: &Request, render_digest: &str) -> Result<bool, Failure> {
    let contract = pretty(&task.contract(request, Disclosure::WithoutPhrase));
    let lines: Vec<_> = contract.lines().map(|line| format!("  {}", folded(line))).collect();
    notice(&format!("Contract\n{}\n", lines.join("\n")));
    show(summary(task, request).into_iter().map(|(label, text)| (label, shorten(&text, MOST_CHARACTERS_A_FIELD))));
    // In one piece, so that it can be copied.
    notice(&format!("Digest {render_digest}"));
    confirms("Approve?").await
}

/// Rows of one of MELRA's labels and any text.
pub(crate) fn show(rows: impl IntoIterator<Item = (String, String)>) {
    for (label, text) in rows {
        notice(format!("{:LABEL_COLUMNS$}{}", label + " ", folded(&text)).trim_end());
    }
}

/// A row for each field of an operation, beyond its kind and action.
pub(crate) fn particulars(operation: &Value) -> impl Iterator<Item = (String, String)> {
    let fields =
        operation.as_object().into_iter().flatten().filter(|(name, _)| !["kind", "action"].contains(&name.as_str()));
    fields.map(|(name, value)| (format!("  {name}"), value.to_string()))
}

fn folded(text: &str) -> String {
    let room = columns(io::stderr()).unwrap_or(80).saturating_sub(LABEL_COLUMNS).max(20);
    fold(text, room).join(&format!("\n{:LABEL_COLUMNS$}", ""))
}

pub(crate) async fn confirms(question: &str) -> Result<bool, Failure> {
    Ok(matches!(read_line(&format!("\n{question} [y/N] ")).await?.to_lowercase().as_str(), "y" | "yes"))
}

/// Asks a node's question until the answer fits. `None` if the person leaves it for later.
pub(crate) async fn answer(
    node: &str,
    question: &str,
    choices: &[String],
    longest: usize,
) -> Result<Option<String>, Failure> {
    notice("");
    show([("Node".into(), node.into()), ("Asks".into(), question.into())]);
    show((!choices.is_empty()).then(|| ("Choices".into(), choices.join(" / "))));
    loop {
        match read_line("Answer, or Enter to leave it for later: ").await? {
            answer if answer.is_empty() => return Ok(None),
            answer if !choices.is_empty() && !choices.contains(&answer) => notice("That is not one of the choices."),
            answer if answer.chars().count() > longest => {
                notice(&format!("An answer has at most {longest} characters."))
            }
            answer => return Ok(Some(answer)),
        }
    }
}

async fn read_line(lead: &str) -> Result<String, Failure> {
    // Earlier work may have taken these signals over, and then they would no longer end the process.
    let ending = signals::ending()?;
    let _ = write!(io::stderr(), "{lead}");
    let typed = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose());
    let line = tokio::select! {
        line = typed => line.map_err(io::Error::from).flatten().map_err(|error| Failure::io("reading the answer", error))?,
        code = ending => return Err(Failure::Interrupted { code, advice: "nothing was decided".into() }),
    };
    Ok(line.unwrap_or_default().trim().into())
}

fn summary(task: &Task, request: &Request) -> Vec<(String, String)> {
    let mut rows = vec![("Task".to_owned(), task.id.to_string())];
    let mut row = |label: &str, text: String| rows.push((label.into(), text));
    if let Some(challenge) = task.challenge() {
        row("Expires", relative(challenge.expires_at, now()));
    }
    row("Workspace", task.workspace.clone());
    row("Operation", task.capability.clone());
    particulars(&serde_json::to_value(&request.operation).unwrap_or_default())
        .for_each(|(name, text)| row(&name, text));
    row("Effect", format!("{}, {} risk", task.decision.effect, task.decision.risk));
    if let Some(warning) = &task.notes.warning {
        row("WARNING", warning.clone());
    }
    row("Goal (unverified)", Value::from(request.goal.as_str()).to_string());
    rows
}
