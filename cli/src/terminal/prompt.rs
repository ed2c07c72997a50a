//! The screens that ask a person something.
//!
//! Only MELRA's own labels start in the first column, so nothing that an agent wrote can pose as one of them.

use std::io::{self, IsTerminal, Write};

use melra_actors::{Kernel, Ledger, now};
use melra_core::{
    policy::{Policy, standing::AutoApproval},
    refusal::Refusal,
    request::Plan,
    task::{Task, screen, view::Disclosure},
};

use super::{
    notice, pretty,
    report::{Tone, columns, fold, short_id},
};
use crate::{failure::Failure, settings::operator, signals};

const LABEL_COLUMNS: usize = 18;
const OFFERED_MS: u64 = 3_600_000;

/// Whether there is a person to ask.
pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal()
}

/// A task that waits for a person, with all that they are shown of it.
pub(crate) struct Question {
    pub task: Task,
    pub plan: Plan,
    pub render_digest: String,
}

/// A person's yes.
pub(crate) struct Consent {
    /// The standing approval that they gave along with it.
    also: Option<AutoApproval>,
}

impl Question {
    pub(crate) async fn about(ledger: &Ledger, task: Task) -> Result<Self, Failure> {
        let render_digest = ledger.render_digest(&task).ok_or(Refusal::NotAwaitingApproval(task.status()))?;
        Ok(Self { plan: ledger.plan(task.id).await?, task, render_digest })
    }

    /// Shows the whole contract and the diff, then a summary that fits a screen, and asks.
    pub(crate) async fn ask(&self, policy: &Policy) -> Result<Option<Consent>, Failure> {
        let Self { task, plan, render_digest } = self;
        let contract = pretty(&task.contract(&plan.request, Disclosure::WithoutPhrase));
        let lines: Vec<_> = contract.lines().map(|line| format!("  {}", folded(line))).collect();
        notice(&format!("Contract\n{}\n", lines.join("\n")));
        if let Some(preview) = plan.preview.as_ref().filter(|preview| !preview.diff.is_empty()) {
            show_diff(&preview.diff);
        }
        show(screen::summary(task, plan, now()));
        // In one piece, so that it can be copied.
        notice(&format!("Digest {render_digest}"));
        let offer = AutoApproval::offered_for(task, &plan.request.operation).filter(|_| task.belongs_to(policy));
        show(
            offer
                .as_ref()
                .map(|rule| ("Or answer allow".into(), format!("to approve this and, for an hour, all {rule}"))),
        );

        Ok(match read_line("\nApprove? [y/N] ").await?.to_lowercase().as_str() {
            "y" | "yes" => Some(Consent { also: None }),
            "allow" if offer.is_some() => Some(Consent { also: offer }),
            _ => None,
        })
    }

    /// Records the approval. `None` stands for `--yes`.
    pub(crate) async fn approve(&self, kernel: &Kernel, consent: Option<Consent>) -> Result<Task, Failure> {
        let task = kernel.approve(self.task.id, self.render_digest.clone(), operator()?).await?;
        if let Some(rule) = consent.and_then(|consent| consent.also) {
            let id = kernel.allow(rule, OFFERED_MS, None, operator()?).await?.rule.id;
            notice(&format!("Allowed for an hour. `melra allow --revoke {}` ends that.", short_id(id)));
        }
        Ok(task)
    }
}

fn show_diff(diff: &str) {
    notice("Diff");
    let room = columns(io::stderr()).unwrap_or(80).saturating_sub(4).max(20);
    for line in screen::diff_lines(diff).map(|line| line.replace('\t', "    ")) {
        let tone = match line.chars().next() {
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            _ => Tone::Plain,
        };
        // The rest of a long line is indented further, so that it cannot pose as a line of its own.
        for (at, row) in fold(&line, room).into_iter().enumerate() {
            let row = if io::stderr().is_terminal() { tone.paint(&row) } else { row };
            let _ = writeln!(io::stderr(), "{}{row}", if at == 0 { "  " } else { "    " });
        }
    }
    notice("");
}

/// Rows of one of MELRA's labels and any text.
pub(crate) fn show(rows: impl IntoIterator<Item = (String, String)>) {
    for (label, text) in rows {
        notice(format!("{:LABEL_COLUMNS$}{}", label + " ", folded(&text)).trim_end());
    }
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
    Ok(line_unless_ended(lead).await?.unwrap_or_default())
}

/// `None` at the end of input, for a question whose default is yes.
pub(crate) async fn line_unless_ended(lead: &str) -> Result<Option<String>, Failure> {
    // Earlier work may have taken these signals over, and then they would no longer end the process.
    let ending = signals::ending()?;
    let _ = write!(io::stderr(), "{lead}");
    let typed = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose());
    let line = tokio::select! {
        line = typed => line.map_err(io::Error::from).flatten().map_err(|error| Failure::io("reading the answer", error))?,
        code = ending => return Err(Failure::Interrupted { code, advice: "nothing was decided".into() }),
    };
    Ok(line.map(|line| line.trim().into()))
}
