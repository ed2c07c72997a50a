//! Plans a request for a caller who will execute it at once, so that the plan needs no commit of its own.

use melra_core::{
    adapter::{Fault, Survey},
    id::TaskId,
    refusal::Refusal,
    submission::Submission,
    task::{Phase, draft::Draft, machine::Event, report::Report},
};
use tokio::sync::OwnedSemaphorePermit;

use super::{planning::TaskOrigin, service::TaskService};
use crate::{planned::PlannedTask, task::TaskClient};

/// What [`Kernel::submit`](crate::Kernel::submit) made of a request.
pub enum Submitted {
    /// The task can start now, and nothing is stored yet.
    Ready(Box<ReadyTask>),
    /// The task is stored, because it is denied, needs an approval, has an idempotency key or must wait for its turn.
    Planned(Box<PlannedTask>),
}

/// A task that policy allows, and that holds one of the kernel's dispatch slots. Dropping it leaves no record.
pub struct ReadyTask {
    service: TaskService,
    draft: Draft,
    survey: Result<Survey, Fault>,
    slot: OwnedSemaphorePermit,
}

impl TaskService {
    /// See [`Kernel::submit`](crate::Kernel::submit).
    pub(crate) async fn submit(&self, submission: Submission) -> Result<Submitted, Refusal> {
        let surveyed = self.survey_submission(submission).await?;
        // Another call with the same key must find the task, and so must anyone who wants to cancel one that waits.
        if surveyed.digests.idempotency_key.is_some() {
            return Ok(Submitted::Planned(Box::new(self.store_new_task(&surveyed, None).await?)));
        }

        let mut draft = self.draft_task(&surveyed, TaskOrigin::default()).await?;
        if draft.creation.task.phase == Phase::Planned
            && let Ok(slot) = self.context.dispatch_slots.clone().try_acquire_owned()
        {
            self.ledger().read_circuit(&draft.creation.task, &mut draft.readings).await?;
            let ready = ReadyTask { service: self.clone(), draft, survey: surveyed.survey, slot };
            return Ok(Submitted::Ready(Box::new(ready)));
        }
        Ok(Submitted::Planned(Box::new(self.store_new_task(&surveyed, Some(draft)).await?)))
    }
}

impl ReadyTask {
    pub fn id(&self) -> TaskId {
        self.draft.creation.task.id
    }

    /// Runs the task to its outcome, as [`Kernel::execute`](crate::Kernel::execute) does.
    ///
    /// Dropping the future cancels a read, which nobody else could name. A change goes on to its receipt.
    pub async fn execute(self) -> Result<Report, Refusal> {
        let Self { service, draft, survey, slot } = self;
        let task = &draft.creation.task;
        let read = if task.is_change() { None } else { Some(task.id) };

        let mut cancel_guard = CancelOnDrop { tasks: &service.tasks, task: read };
        let executed = service.execute_draft(draft, survey, slot).await;
        cancel_guard.task = None;

        match executed {
            Err(Refusal::TaskNotFound) => {
                Err(Refusal::Internal("the task's actor crashed before it had changed anything; try again".into()))
            }
            executed => executed,
        }
    }
}

struct CancelOnDrop<'a> {
    tasks: &'a TaskClient,
    /// The task to cancel, if there is one.
    task: Option<TaskId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.task {
            self.tasks.post_event(id, Event::CancelAsked);
        }
    }
}
