//! What the console shows of a task that waits for a person.

use std::fmt::Write as _;

use melra_actors::{Kernel, Outlook, attention::ApprovalState, now};
use melra_core::{
    display::{visible, visible_lines},
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{screen::summary, view::Disclosure},
};
use serde::Serialize;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::web::{
    api::tasks::visible_diff,
    reply::{Answer, Rejection, json},
};

/// A taller stack of combining marks could draw over the lines around it.
const MOST_MARKS_IN_A_ROW: usize = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Screen<'a> {
    task_id: TaskId,
    /// The console's own, which sets the channel of its decisions.
    mode: Mode,
    render_digest: String,
    contract: String,
    /// Lines of `label<TAB>text`. Tabs and line ends within a text are escaped, so it cannot pose as a label.
    summary: String,
    #[serde(flatten)]
    outlook: Outlook<'a>,
    #[serde(flatten)]
    state: ApprovalState,
}

pub(super) async fn show(kernel: &Kernel, id: TaskId) -> Answer {
    let ledger = kernel.ledger();
    let task = kernel.task(id).await?;
    let mode = kernel.policy().rules.mode;
    let render_digest = ledger.render_digest(&task).ok_or(Refusal::NotAwaitingApproval(task.status()))?;
    let plan = ledger.plan(id).await?;
    let state = ledger.approval_state(&task, mode, now()).await?;
    let contract = serde_json::to_string_pretty(&task.contract(&plan.request, Disclosure::WithoutPhrase));
    let contract = contract.map_err(|error| Rejection::Internal(error.to_string()))?;
    let row = |(label, text): &(String, String)| format!("{}\t{}", visible(label), visible(text));
    let rows: Vec<_> = summary(&task, &plan, now()).iter().map(row).collect();
    let outlook = Outlook::of(&plan);
    let diff = outlook.preview.map(|diff| unstacked(&visible_diff(diff)));
    json(&Screen {
        task_id: id,
        mode,
        render_digest,
        contract: unstacked(&visible_lines(&contract)),
        summary: unstacked(&rows.join("\n")),
        outlook: Outlook { preview: diff.as_deref(), ..outlook },
        state,
    })
}

fn unstacked(text: &str) -> String {
    use GeneralCategory::{EnclosingMark, NonspacingMark, SpacingMark};
    let mut shown = String::with_capacity(text.len());
    let mut marks = 0;
    for character in text.chars() {
        let is_mark = matches!(get_general_category(character), NonspacingMark | SpacingMark | EnclosingMark);
        marks = if is_mark { marks + 1 } else { 0 };
        if marks > MOST_MARKS_IN_A_ROW {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        } else {
            shown.push(character);
        }
    }
    shown
}
