//! The driver's entry point, which loads a task when an order arrives and lets go of it when its work is done.

use super::{
    active_task::ActiveTask,
    checkpoint::Checkpoint,
    host::TaskHost,
    message::{KnownTask, Message, Order},
};
use crate::{id::TaskId, refusal::Refusal, task::machine::Event};

/// Handles the messages of one task, one at a time. A process must have at most one driver for a task.
pub struct TaskDriver<H: TaskHost> {
    id: TaskId,
    host: H,
    /// The task in memory, for as long as it has work in flight or a commit to resend.
    active: Option<Box<ActiveTask<H>>>,
}

impl<H: TaskHost> TaskDriver<H> {
    pub fn new(id: TaskId, host: H) -> Self {
        Self { id, host, active: None }
    }

    /// Whether the driver holds nothing and has replied to every order, so that it can be dropped.
    pub fn is_idle(&self) -> bool {
        self.active.is_none()
    }

    /// Handles one message. If the task then has nothing in flight, its waiting callers get their reply.
    pub async fn handle(&mut self, message: Message<H::Slot, H::Reply>) {
        match message {
            Message::Order(order, reply) => self.handle_order(order, reply).await,
            Message::WorkerReported { generation, event } => {
                if let Some(active) = &mut self.active {
                    active.handle_worker_report(&self.host, generation, Some(*event)).await;
                }
            }
            Message::WorkerGaveUp { generation } => {
                if let Some(active) = &mut self.active {
                    active.handle_worker_report(&self.host, generation, None).await;
                }
            }
            Message::Resend => {
                if let Some(active) = &mut self.active {
                    Box::pin(active.resend(&self.host)).await;
                }
            }
        }

        if let Some(finished) = self.active.take_if(|active| !active.is_busy(&self.host)) {
            finished.reply_and_release(&self.host);
        }
    }

    async fn handle_order(&mut self, order: Order<H::Slot>, reply: H::Reply) {
        // This comes first because `bring_up_to_date` refuses every order while a commit is unconfirmed.
        let is_cancel = matches!(&order, Order::Apply(event) if **event == Event::CancelAsked);
        if is_cancel && let Some(active) = &self.active {
            active.cancel_work_if_commit_unconfirmed();
        }

        let (known, order) = match order {
            Order::Execute(mut execution) => (execution.known.take(), Order::Execute(execution)),
            Order::ApplyToDraft(draft, event) => (Some(KnownTask::Draft(*draft)), Order::Apply(event)),
            order => (None, order),
        };
        match Self::bring_up_to_date(&mut self.active, &self.host, self.id, known).await {
            Ok(active) => active.handle_order(&self.host, order, reply).await,
            Err(refusal) => self.host.reply(reply, Err(refusal)),
        }
    }

    /// Returns the task as it now stands, after loading it into `active` if it was not there.
    async fn bring_up_to_date<'a>(
        active: &'a mut Option<Box<ActiveTask<H>>>,
        host: &H,
        id: TaskId,
        known: Option<KnownTask>,
    ) -> Result<&'a mut ActiveTask<H>, Refusal> {
        if let Some(active) = active {
            active.refresh(host).await?;
            return Ok(active);
        }

        let checkpoint = match known {
            Some(KnownTask::Draft(draft)) => Checkpoint::from_draft(draft),
            // A change's claim expects the version that the caller read, so nothing can be sent on a stale record.
            Some(KnownTask::Stored { task, plan }) if task.value.is_change() => {
                Checkpoint::from_stored(host, task, plan).await?
            }
            // A read is sent before any commit, and may have been cancelled or executed while its caller waited.
            Some(KnownTask::Stored { plan, .. }) => {
                Checkpoint::from_stored(host, host.read_task(id).await?, plan).await?
            }
            None => Checkpoint::load(host, id).await?,
        };
        let active = active.insert(Box::new(ActiveTask::new(checkpoint)));
        active.adopt_or_expire(host).await?;
        Ok(active)
    }
}
