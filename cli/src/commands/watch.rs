//! `melra watch`

use std::{collections::HashMap, time::Duration};

use melra_actors::{Ledger, Listed, ListedRun, now};
use melra_core::{
    id::{RunId, TaskId},
    operation::{Effect, Risk},
    task::{Status, Task},
    time::Timestamp,
};
use melra_workflows::RunStatus;
use serde::Serialize;

use crate::{
    args::Global,
    failure::{Failure, Outcome},
    session::with_ledger,
    settings::Settings,
    signals,
    terminal::{
        notice, print_to_reader,
        report::{Tone, short_id, shorten},
        visible, wants_report,
    },
};

const EVERY: Duration = Duration::from_secs(1);
/// A change is stamped before it is committed, so each look also covers this much of the time before the last.
const OVERLAP_MS: i64 = 15_000;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Change {
    Task {
        at: Timestamp,
        id: TaskId,
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        previous: Option<Status>,
        operation: String,
        target: String,
        effect: Effect,
        risk: Risk,
    },
    Workflow {
        at: Timestamp,
        id: RunId,
        status: RunStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        previous: Option<RunStatus>,
    },
}

/// Every task that can still change, those that ended lately, and every run.
#[derive(Default)]
struct Seen {
    tasks: HashMap<TaskId, Listed>,
    runs: HashMap<RunId, RunStatus>,
    looked_at: Option<Timestamp>,
}

pub(super) async fn watch(settings: &Settings, global: &Global) -> Outcome {
    let mut ending = std::pin::pin!(signals::ending()?);
    let mut seen = Seen::default();
    with_ledger(settings, async |ledger| seen.changes(ledger).await).await?;
    seen.looked_at.get_or_insert_with(now);
    notice(&format!("Watching {} for changes. Ctrl-C stops.", settings.home.display()));
    loop {
        tokio::select! {
            code = &mut ending => return Ok(code),
            () = tokio::time::sleep(EVERY) => {}
        }
        for change in with_ledger(settings, async |ledger| seen.changes(ledger).await).await?.unwrap_or_default() {
            let text = if wants_report(global) {
                line(&change)
            } else {
                visible(&serde_json::to_string(&change).unwrap_or_default())
            };
            if !print_to_reader(&text)? {
                return Ok(0);
            }
        }
    }
}

impl Seen {
    /// The tasks whose status differs from the last look, oldest first, each with the status that it had.
    async fn look(&mut self, ledger: &Ledger) -> Result<Vec<(Listed, Option<Status>)>, Failure> {
        let started = now();
        let mut found = Vec::new();
        let lately = Timestamp(self.looked_at.unwrap_or(started).0 - OVERLAP_MS);
        for &status in Status::ALL {
            let since = if self.looked_at.is_none() && !status.is_final() { Timestamp(0) } else { lately };
            found.extend(ledger.changed_since(status, since).await?);
        }
        found.sort_unstable();
        self.looked_at = Some(started);
        self.tasks.retain(|_, listed| !listed.status.is_final() || listed.updated_at >= lately);
        let with_previous =
            found.into_iter().map(|listed| (listed, self.tasks.insert(listed.id, listed).map(|was| was.status)));
        Ok(with_previous.filter(|(listed, previous)| *previous != Some(listed.status)).collect())
    }

    /// The first call is the baseline.
    async fn changes(&mut self, ledger: &Ledger) -> Result<Vec<Change>, Failure> {
        let mut changes = Vec::new();
        let is_baseline = self.looked_at.is_none();
        let runs = ledger.runs_changed_since(Timestamp(self.looked_at.map_or(0, |at| at.0 - OVERLAP_MS))).await?;
        for (Listed { updated_at: at, id, status }, previous) in
            self.look(ledger).await?.into_iter().filter(|_| !is_baseline)
        {
            let Task { capability: operation, target, decision, .. } = ledger.task(id).await?;
            changes.push(Change::Task {
                at,
                id,
                status,
                previous,
                operation,
                target,
                effect: decision.effect,
                risk: decision.risk,
            });
        }
        for ListedRun { id, status, updated_at: at } in runs {
            let previous = self.runs.insert(id, status);
            changes.extend((previous != Some(status)).then_some(Change::Workflow { at, id, status, previous }));
        }
        Ok(changes)
    }
}

fn line(change: &Change) -> String {
    let (at, kind, id, tone, status, about) = match change {
        Change::Task { at, id, status, operation, target, .. } => (
            at,
            "task",
            short_id(id),
            Tone::from(*status),
            status.name(),
            format!("{operation} {}", shorten(target, 60)),
        ),
        Change::Workflow { at, id, status, .. } => {
            (at, "workflow", short_id(id), Tone::from(*status), status.name(), String::new())
        }
    };
    let instant = jiff::Timestamp::from_millisecond(at.0).unwrap_or_default();
    let time = jiff::tz::TimeZone::system().to_datetime(instant).strftime("%H:%M:%S").to_string();
    format!("{time}  {kind:8}  {id}  {}  {}", tone.paint(&format!("{status:17}")), visible(&about)).trim_end().into()
}
