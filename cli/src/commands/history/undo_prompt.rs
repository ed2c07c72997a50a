//! Shows a person what an undo would do. What matters most comes last, next to the question.

use melra_actors::PlannedTask;
use melra_adapters::LogEntry;

use super::selection::SelectionArguments;
use crate::terminal::{prompt, report::short_id};

const MAX_TASKS_SHOWN: usize = 20;
/// A longer diff is left to `melra diff`, which pages it.
const MAX_DIFF_LINES: usize = 30;

pub(super) fn show(planned: &PlannedTask, tasks: &[LogEntry], selection: &SelectionArguments, everything: bool) {
    let preview = planned.plan.preview.as_ref().map_or("", |preview| &preview.diff);
    let (actions, diff) = preview.split_once("\n\n").unwrap_or((preview, ""));
    if diff.lines().count() > MAX_DIFF_LINES {
        prompt::show_labelled("Diff", &format!("melra diff {} shows what the tasks changed", selection.spelt()));
    } else if !diff.is_empty() {
        prompt::show_diff(diff);
    }

    let earlier = tasks.len().saturating_sub(MAX_TASKS_SHOWN);
    let mut taken_back = Vec::from_iter((earlier > 0).then(|| format!("{earlier} earlier tasks, and")));
    taken_back.extend(tasks[earlier..].iter().map(|task| format!("{} {}", short_id(task.task_id), task.summary)));
    taken_back.extend(everything.then(|| "every change of that time that no task owns, your own included".into()));
    show_list("Takes back", taken_back.iter().map(String::as_str));
    show_list("Effect", actions.lines());
    if let Some(warning) = &planned.task.notes.warning {
        prompt::show_labelled("WARNING", warning);
    }
}

fn show_list<'a>(label: &str, items: impl Iterator<Item = &'a str>) {
    for (index, item) in items.enumerate() {
        prompt::show_list_item(if index == 0 { label } else { "" }, item);
    }
}
