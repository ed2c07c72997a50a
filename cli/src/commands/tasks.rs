//! `melra tasks`

use melra_actors::now;
use melra_core::task::{
    Status, Task,
    view::{Disclosure, TaskView},
};
use serde::Serialize;

use crate::{
    args::{Global, Tasks},
    failure::Outcome,
    session::with_ledger,
    settings::{Settings, mode_flag},
    terminal::{
        notice, print, print_json,
        report::{Tone, fits, relative, short_id, shorten, table},
        wants_report,
    },
};

/// In the report, targets give way to a narrow terminal, within these numbers of characters.
const SHORTEST_TARGET: usize = 8;
const LONGEST_TARGET: usize = 48;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing<'a> {
    tasks: Vec<TaskView<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_error: Option<String>,
}

pub(super) async fn tasks(settings: &Settings, Tasks { limit, status }: Tasks, global: &Global) -> Outcome {
    let policy_error = settings.policy_or_error()?.err();
    let statuses = status.as_ref().map_or(Status::ALL, std::slice::from_ref);
    let tasks = with_ledger(settings, async |ledger| {
        let mut tasks = Vec::new();
        for listed in ledger.latest(statuses, limit.into()).await? {
            tasks.push(ledger.task(listed.id).await?);
        }
        // A task may have moved on since the index was read.
        tasks.retain(|task| statuses.contains(&task.status()));
        Ok(tasks)
    });
    let tasks = tasks.await?.unwrap_or_default();
    if !wants_report(global) {
        return print_json(&Listing {
            tasks: tasks.iter().map(|task| task.view(Disclosure::Nothing)).collect(),
            policy_error,
        })
        .map(|()| 0);
    }
    policy_error.inspect(|error| notice(&format!("melra: {error}")));
    print(&match (tasks.is_empty(), status) {
        (true, None) => "No tasks yet. Connect an agent to `melra serve`, or try `melra run --help`.".into(),
        (true, Some(status)) => format!("No task is {status}."),
        (false, _) => report(&tasks),
    })
    .map(|()| 0)
}

fn report(tasks: &[Task]) -> String {
    let now = now();
    let heading =
        ["ID", "STATUS", "OPERATION", "TARGET", "EFFECT", "UPDATED"].map(|name| (Tone::Heading, name.to_owned()));
    let row = |task: &Task, target_characters| {
        vec![
            (Tone::Plain, short_id(task.id)),
            (task.status().into(), task.status().to_string()),
            (Tone::Plain, task.capability.clone()),
            (Tone::Plain, shorten(&task.target, target_characters)),
            (Tone::Plain, format!("{}/{}", task.decision.effect, task.decision.risk)),
            (Tone::Plain, relative(task.updated_at, now)),
        ]
    };
    let hint = |task: &Task| {
        let id = short_id(task.id);
        let flag = mode_flag(task.mode);
        Some(match task.status() {
            _ if task.is_overdue(now) && task.step.is_some() => {
                format!("{id} waited too long; advancing its run asks again")
            }
            _ if task.is_overdue(now) => format!("{id} waited too long for approval; it must be planned again"),
            Status::AwaitingApproval if task.notes.approved_by.is_some() => {
                format!("{id} is approved: melra execute {id}{flag}")
            }
            Status::AwaitingApproval => format!("{id} waits for you: melra approve {id}{flag}"),
            Status::RecoveryRequired => {
                format!("{id} may or may not have happened: melra resolve {id} --outcome <applied|not-applied>")
            }
            _ => return None,
        })
    };
    let rows =
        |most| [heading.to_vec()].into_iter().chain(tasks.iter().map(|task| row(task, most))).collect::<Vec<_>>();
    let rows = (SHORTEST_TARGET..=LONGEST_TARGET)
        .rev()
        .map(rows)
        .find(|rows| fits(rows))
        .unwrap_or_else(|| rows(SHORTEST_TARGET));
    let hints: Vec<_> = tasks.iter().filter_map(hint).collect();
    format!("{}\n\n{}", table(&rows), hints.join("\n")).trim_end().into()
}
