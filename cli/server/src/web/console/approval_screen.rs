//! Builds what the console shows of a task that awaits a person's approval.

use std::fmt::Write as _;

use melra_actors::{ChangePreview, Kernel, now, overview::ApprovalState};
use melra_core::{
    display::{escape_hidden, escape_hidden_keeping_lines},
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{approval_screen::summary_rows, view::Disclosure},
};
use serde::Serialize;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::web::{
    api::tasks::visible_diff,
    response::{HttpResult, Rejection, json_ok},
};

/// The most combining marks in a row that are shown as they are. A taller stack could draw over the lines around it.
const MAX_COMBINING_MARKS: usize = 2;

/// The response of `/api/tasks/<id>/approval`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ApprovalScreen<'a> {
    task_id: TaskId,
    /// The console's own mode, which sets the channel that its decisions are recorded with.
    mode: Mode,
    /// The digest of what is shown. The page sends it back with an approval, which is bound to it.
    render_digest: String,
    /// The exact request, as indented JSON.
    contract: String,
    /// Lines of `label<TAB>text`. Tabs and line ends within a text are escaped, so it cannot pose as a label.
    summary: String,
    #[serde(flatten)]
    change: ChangePreview<'a>,
    #[serde(flatten)]
    state: ApprovalState,
}

pub(super) async fn show(kernel: &Kernel, id: TaskId) -> HttpResult {
    let ledger = kernel.ledger();
    let task = kernel.task(id).await?;
    let mode = kernel.policy().rules.mode;
    let render_digest = ledger.render_digest(&task).ok_or(Refusal::NotAwaitingApproval(task.status()))?;
    let plan = ledger.plan(id).await?;
    let state = ledger.approval_state(&task, mode, now()).await?;

    let contract = serde_json::to_string_pretty(&task.contract(&plan.request, Disclosure::WithoutPhrase));
    let contract = contract.map_err(|error| Rejection::Internal(error.to_string()))?;
    let format_row = |(label, text): &(String, String)| format!("{}\t{}", escape_hidden(label), escape_hidden(text));
    let rows: Vec<_> = summary_rows(&task, &plan, now()).iter().map(format_row).collect();
    let change = ChangePreview::of_task(&task, &plan);
    let diff = change.preview.map(|diff| escape_stacked_marks(&visible_diff(diff)));

    json_ok(&ApprovalScreen {
        task_id: id,
        mode,
        render_digest,
        contract: escape_stacked_marks(&escape_hidden_keeping_lines(&contract)),
        summary: escape_stacked_marks(&rows.join("\n")),
        change: ChangePreview { preview: diff.as_deref(), ..change },
        state,
    })
}

/// Writes each combining mark past the limit as a `\uXXXX` escape.
fn escape_stacked_marks(text: &str) -> String {
    use GeneralCategory::{EnclosingMark, NonspacingMark, SpacingMark};
    let mut escaped = String::with_capacity(text.len());
    let mut marks_in_a_row = 0;
    for character in text.chars() {
        let is_mark = matches!(get_general_category(character), NonspacingMark | SpacingMark | EnclosingMark);
        marks_in_a_row = if is_mark { marks_in_a_row + 1 } else { 0 };
        if marks_in_a_row > MAX_COMBINING_MARKS {
            for unit in character.encode_utf16(&mut [0; 2]) {
                // Writing to a `String` cannot fail.
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}
