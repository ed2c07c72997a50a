//! The API's routes under `/api/tasks`. None of them returns an approval phrase.

use std::{borrow::Cow, collections::BTreeMap};

use melra_actors::{
    ChangePreview, Kernel, Ledger, now,
    overview::{TaskCounts, TaskPage, usable_decision},
};
use melra_core::{
    display::escape_hidden,
    id::TaskId,
    redact::mask_known_formats,
    task::{
        Status, Task,
        receipt::{Certificate, Receipt},
        view::{Disclosure, TaskView},
    },
};
use serde::Serialize;

use super::query::page_size;
use crate::web::{
    request::FormFields,
    response::{HttpResult, Rejection, json_ok},
};

/// A task as the API returns it.
#[derive(Serialize)]
pub(in crate::web) struct TaskJson<'a> {
    #[serde(flatten)]
    task: TaskView<'a>,
    capability: &'a str,
    target: &'a str,
    /// What to do next about the task. Listings leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'a str>,
}

impl<'a> From<&'a Task> for TaskJson<'a> {
    fn from(task: &'a Task) -> Self {
        let Task { capability, target, .. } = task;
        Self { task: task.view(Disclosure::WithoutPhrase), capability, target, next: None }
    }
}

/// Returns one page of tasks, filtered by the query's `status` and `before`, with counts over all tasks.
pub(super) async fn list(kernel: &Kernel, query: FormFields<'_>) -> HttpResult {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct TaskPageJson<'a> {
        tasks: Vec<TaskJson<'a>>,
        /// The tasks on this page that still need a decision from a person.
        approval_pending_ids: Vec<TaskId>,
        attention_count: u64,
        counts: BTreeMap<Status, u64>,
        /// The value of `before` that gives the next page.
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<String>,
    }

    let statuses = match query.get("status") {
        Some(names) => {
            let parsed: Result<Vec<Status>, _> = names.split(',').map(str::parse).collect();
            Cow::Owned(parsed.map_err(|problem| Rejection::invalid_field("status", problem))?)
        }
        None => Cow::Borrowed(Status::ALL),
    };
    let before = match query.get("before") {
        Some(cursor) => Some(cursor.parse().map_err(|problem| Rejection::invalid_field("before", problem))?),
        None => None,
    };

    let ledger = kernel.ledger();
    let mode = kernel.policy().rules.mode;
    let now = now();
    let TaskPage { tasks, next } = ledger.task_page(&statuses, before, page_size(query)).await?;
    let TaskCounts { by_status, needing_attention } = ledger.task_counts(mode, now).await?;
    let pending = tasks.iter().filter(|task| task.challenge().is_some() && usable_decision(task, mode, now).is_none());
    json_ok(&TaskPageJson {
        tasks: tasks.iter().map(TaskJson::from).collect(),
        approval_pending_ids: pending.map(|task| task.id).collect(),
        attention_count: needing_attention,
        counts: by_status,
        next: next.map(|cursor| cursor.to_string()),
    })
}

pub(super) async fn get(kernel: &Kernel, id: TaskId) -> HttpResult {
    let task = kernel.status(id).await?;
    json_ok(&TaskJson { next: task.advice(), ..TaskJson::from(&task) })
}

pub(super) async fn receipts(ledger: &Ledger, id: TaskId) -> HttpResult {
    #[derive(Serialize)]
    struct ReceiptsJson {
        receipts: Vec<Receipt>,
        #[serde(skip_serializing_if = "Option::is_none")]
        certificate: Option<Certificate>,
    }
    let task = ledger.task(id).await?;
    json_ok(&ReceiptsJson { receipts: ledger.receipts(&task).await?, certificate: ledger.certificate(&task).await? })
}

/// Returns where the approval of a task stands.
pub(super) async fn approval_state(kernel: &Kernel, id: TaskId) -> HttpResult {
    let task = kernel.task(id).await?;
    json_ok(&kernel.ledger().approval_state(&task, kernel.policy().rules.mode, now()).await?)
}

/// Returns the diff that a planned change would make, with anything that looks like a secret masked.
pub(super) async fn preview(ledger: &Ledger, id: TaskId) -> HttpResult {
    // Only a change has a preview, and a plan may be large, so that of a read is not decrypted.
    if !ledger.task(id).await?.is_change() {
        return json_ok(&ChangePreview::default());
    }
    let plan = ledger.plan(id).await?;
    let change = ChangePreview::of(&plan);
    let diff = change.preview.map(|diff| visible_diff(&mask_known_formats(diff)));
    json_ok(&ChangePreview { preview: diff.as_deref(), ..change })
}

/// Escapes every hidden character in a diff, except the line ends and tabs that make up its layout.
pub(in crate::web) fn visible_diff(diff: &str) -> String {
    let escape_line = |line: &str| line.split('\t').map(escape_hidden).collect::<Vec<_>>().join("\t") + "\n";
    melra_core::task::approval_screen::diff_lines(diff).map(escape_line).collect()
}
