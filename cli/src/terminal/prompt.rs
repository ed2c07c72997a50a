//! The approval screen.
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
use crate::failure::Failure;

const LABEL_COLUMNS: usize = 18;
const MOST_CHARACTERS_A_FIELD: usize = 400;

/// Whether there is a person to ask.
pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal()
}

/// Shows the whole contract, then a summary that fits a screen, and asks.
pub(crate) fn approves(task: &Task, request: &Request, render_digest: &str) -> Result<bool, Failure> {
    let room = columns(io::stderr()).unwrap_or(80).saturating_sub(LABEL_COLUMNS).max(20);
    let mut screen = vec!["Contract".to_owned()];
    for line in pretty(&task.contract(request, Disclosure::WithoutPhrase)).lines() {
        screen.push(format!("  {}", fold(line, room).join(&format!("\n{:LABEL_COLUMNS$}", ""))));
    }
    screen.push(String::new());
    for (label, text) in summary(task, request) {
        let text = fold(&shorten(&text, MOST_CHARACTERS_A_FIELD), room).join(&format!("\n{:LABEL_COLUMNS$}", ""));
        screen.push(format!("{:LABEL_COLUMNS$}{text}", label + " "));
    }
    // In one piece, so that it can be copied.
    screen.push(format!("Digest {render_digest}"));
    notice(&screen.join("\n"));
    confirms("Approve?")
}

pub(crate) fn confirms(question: &str) -> Result<bool, Failure> {
    let _ = write!(io::stderr(), "\n{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(|error| Failure::io("reading the answer", error))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn summary(task: &Task, request: &Request) -> Vec<(String, String)> {
    let mut rows = vec![("Task".to_owned(), task.id.to_string())];
    let mut row = |label: &str, text: String| rows.push((label.into(), text));
    if let Some(challenge) = task.challenge() {
        row("Expires", relative(challenge.expires_at, now()));
    }
    row("Workspace", task.workspace.clone());
    row("Operation", task.capability.clone());
    if let Ok(Value::Object(fields)) = serde_json::to_value(&request.operation) {
        let particular = fields.iter().filter(|(name, _)| !["kind", "action"].contains(&name.as_str()));
        particular.for_each(|(name, value)| row(&format!("  {name}"), value.to_string()));
    }
    row("Effect", format!("{}, {} risk", task.decision.effect, task.decision.risk));
    if let Some(warning) = &task.notes.warning {
        row("WARNING", warning.clone());
    }
    row("Goal (unverified)", Value::from(request.goal.as_str()).to_string());
    rows
}
