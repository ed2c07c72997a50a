//! Tasks, as the read API shows them.

use std::collections::BTreeMap;

use melra_actors::{
    Kernel, Ledger, Outlook,
    attention::{Census, Page, usable_decision},
    now,
};
use melra_core::{
    display::visible,
    id::TaskId,
    redact::mask_shapes,
    task::{
        Status, Task,
        receipt::{Certificate, Receipt},
        view::{Disclosure, TaskView},
    },
};
use serde::Serialize;

use crate::web::{
    call::Fields,
    reply::{Answer, Rejection, json},
};

#[derive(Serialize)]
pub(in crate::web) struct Shown<'a> {
    #[serde(flatten)]
    task: TaskView<'a>,
    capability: &'a str,
    target: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'a str>,
}

impl<'a> From<&'a Task> for Shown<'a> {
    fn from(task: &'a Task) -> Self {
        let Task { capability, target, .. } = task;
        Self { task: task.view(Disclosure::WithoutPhrase), capability, target, next: None }
    }
}

pub(super) async fn list(kernel: &Kernel, query: Fields<'_>) -> Answer {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Listing<'a> {
        tasks: Vec<Shown<'a>>,
        approval_pending_ids: Vec<TaskId>,
        attention_count: u64,
        counts: BTreeMap<Status, u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<String>,
    }
    let statuses = query.get("status").map(|names| names.split(',').map(str::parse).collect::<Result<Vec<_>, _>>());
    let statuses = statuses.transpose().map_err(|problem| Rejection::invalid("status", problem))?;
    let before = query.get("before").map(|cursor| cursor.parse()).transpose();
    let before = before.map_err(|problem| Rejection::invalid("before", problem))?;
    let ledger = kernel.ledger();
    let mode = kernel.policy().rules.mode;
    let now = now();
    let Page { tasks, next } =
        ledger.page(statuses.as_deref().unwrap_or(Status::ALL), before, super::limit(query)).await?;
    let Census { by_status, needing_attention } = ledger.census(mode, now).await?;
    let pending = tasks.iter().filter(|task| task.challenge().is_some() && usable_decision(task, mode, now).is_none());
    json(&Listing {
        tasks: tasks.iter().map(Shown::from).collect(),
        approval_pending_ids: pending.map(|task| task.id).collect(),
        attention_count: needing_attention,
        counts: by_status,
        next: next.map(|cursor| cursor.to_string()),
    })
}

pub(super) async fn one(kernel: &Kernel, id: TaskId) -> Answer {
    let task = kernel.status(id).await?;
    json(&Shown { next: task.next(), ..Shown::from(&task) })
}

pub(super) async fn receipts(ledger: &Ledger, id: TaskId) -> Answer {
    #[derive(Serialize)]
    struct Proof {
        receipts: Vec<Receipt>,
        #[serde(skip_serializing_if = "Option::is_none")]
        certificate: Option<Certificate>,
    }
    let task = ledger.task(id).await?;
    json(&Proof { receipts: ledger.receipts(&task).await?, certificate: ledger.certificate(&task).await? })
}

pub(super) async fn approval_state(kernel: &Kernel, id: TaskId) -> Answer {
    json(&kernel.ledger().approval_state(&kernel.task(id).await?, kernel.policy().rules.mode, now()).await?)
}

pub(super) async fn preview(ledger: &Ledger, id: TaskId) -> Answer {
    // Only a change has one, and a plan is too large to unseal for nothing.
    if !ledger.task(id).await?.is_change() {
        return json(&Outlook::default());
    }
    let plan = ledger.plan(id).await?;
    let outlook = Outlook::of(&plan);
    let diff = outlook.preview.map(|diff| visible_diff(&mask_shapes(diff)));
    json(&Outlook { preview: diff.as_deref(), ..outlook })
}

/// Line ends and tabs are the layout of a diff. Every other hidden character is escaped.
pub(in crate::web) fn visible_diff(diff: &str) -> String {
    let line = |line: &str| line.split('\t').map(visible).collect::<Vec<_>>().join("\t") + "\n";
    melra_core::task::screen::diff_lines(diff).map(line).collect()
}
