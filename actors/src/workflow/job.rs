//! A job: one advance or rebuild of a run, as the supervisor queues it and a coordinator works on it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use melra_core::{
    id::{RunId, TaskId},
    task::{Status, Task},
};
use melra_workflows::{AdvanceInputs, Event, Run, Until};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    advance::{AdvanceReport, StepReport},
    progress::Progress,
};
use crate::{planned::PlannedTask, task_service::TaskService};

/// A report lists at most this many tasks that are verified, as many that ended otherwise, and all that are open.
const MAX_ENDED_TASKS: usize = 10_000;

/// One advance or rebuild of a run. A job outlives a coordinator that crashes, and is given to the next one.
pub(crate) struct Job {
    /// The service that plans and executes the run's steps.
    pub service: TaskService,
    pub run: RunId,
    /// How far to advance. With `None`, the job only rebuilds the nodes from their tasks.
    pub until: Option<Until>,
    pub inputs: Arc<AdvanceInputs>,
    pub progress: Option<mpsc::UnboundedSender<Progress>>,
    /// The caller cancels this to keep any further step from starting.
    pub stop: CancellationToken,
    /// The span of all the job's work, which names the run.
    pub span: Span,
    report: Mutex<PartialReport>,
}

/// What a job's coordinators have done so far.
#[derive(Default)]
struct PartialReport {
    tasks: IndexMap<TaskId, StepReport>,
    /// How many of `tasks` came to it ended and not verified.
    failed_tasks: usize,
    events: Vec<Event>,
}

impl Job {
    /// Returns a job that only rebuilds the run. Set [`Self::until`] to make it an advance.
    pub(crate) fn new(service: TaskService, run: RunId, inputs: AdvanceInputs) -> Self {
        Self {
            service,
            run,
            until: None,
            inputs: Arc::new(inputs),
            progress: None,
            stop: CancellationToken::new(),
            span: tracing::info_span!("run", id = %run),
            report: Mutex::default(),
        }
    }

    /// Adds a step's task to the report, or updates it there. Pass `planned` for a task that was just planned.
    pub(super) fn report_step(&self, task: &Task, planned: Option<&PlannedTask>) {
        let PartialReport { tasks, failed_tasks, .. } = &mut *self.lock_report();
        let belongs_in_report = match task.status() {
            status if !status.is_final() || tasks.contains_key(&task.id) => true,
            Status::VerifiedSuccess => tasks.len() < MAX_ENDED_TASKS,
            _ => {
                *failed_tasks += 1;
                *failed_tasks <= MAX_ENDED_TASKS
            }
        };
        if belongs_in_report && let Ok(report) = StepReport::new(task, planned) {
            tasks.insert(task.id, report);
        }
    }

    pub(super) fn report_events(&self, events: Vec<Event>) {
        self.lock_report().events.extend(events);
    }

    /// Takes all that was reported, and completes it with the run as the job left it.
    pub(crate) fn take_report(&self, run: Run) -> AdvanceReport {
        let PartialReport { tasks, events, .. } = std::mem::take(&mut *self.lock_report());
        AdvanceReport { run, tasks: tasks.into_values().collect(), events }
    }

    /// Sends progress to the caller. `make_progress` is called only if the caller asked for progress.
    pub(super) fn send_progress(&self, make_progress: impl FnOnce() -> Progress) {
        if let Some(listener) = &self.progress {
            // A listener that has gone does not stop the run.
            let _ = listener.send(make_progress());
        }
    }

    fn lock_report(&self) -> MutexGuard<'_, PartialReport> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
