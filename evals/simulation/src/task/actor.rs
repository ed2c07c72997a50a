//! Runs the shipped task driver in a job of its own, in the place of the task actor and its supervisor.

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{
        Task,
        approval::Answer,
        draft::Draft,
        driver::{Execution, Message, Order, TaskDriver},
        machine::{Event, Look},
    },
};

use super::host::SimulatedHost;
use crate::{
    mailbox::{TaskMailbox, TaskReply},
    process::Process,
};

impl Process {
    /// Gives an order to the task's actor in this process, which is started if there is none.
    // RENAME: send_order
    pub(crate) async fn order(&self, id: TaskId, order: Order<()>) -> Result<Task, Refusal> {
        self.lag().await;
        let reply = TaskReply::default();
        self.post(&self.actor_mailbox(id), Message::Order(order, reply.clone()));

        let task = self.receive(&reply).await?.task;
        self.with(|state| state.check_reply(&task));
        Ok(task)
    }

    /// Applies an event to a task, and returns the task once it is no longer active in this process.
    // RENAME: apply_and_await
    pub(crate) async fn tell(&self, id: TaskId, event: Event) -> Result<Task, Refusal> {
        if let Event::ExecuteAsked { answer, look } = event {
            let execution = Execution { answer, look, slot: (), draft: None };
            return self.order(id, Order::Execute(Box::new(execution))).await;
        }

        let task = self.order(id, Order::Tell(Box::new(event))).await?;
        let is_active = self.with(|state| state.seats[self.seat].task_actors.contains_key(&id));
        if is_active { self.order(id, Order::Await).await } else { Ok(task) }
    }

    /// Executes a task that is not stored yet. Its plan goes with its first commit.
    // RENAME: execute_draft
    pub(crate) async fn launch(&self, draft: Draft) -> Result<Task, Refusal> {
        let id = draft.step.task.id;
        let look = self.observe_before_claim(&draft.step.task);
        let execution = Execution { answer: None, look, slot: (), draft: Some(draft) };
        self.order(id, Order::Execute(Box::new(execution))).await
    }

    /// The event that asks for a task to be executed, with the world as it is now.
    // RENAME: execute_event
    pub(crate) fn execution(&self, task: &Task, answer: Option<Answer>) -> Event {
        Event::ExecuteAsked { answer, look: self.observe_before_claim(task) }
    }

    fn observe_before_claim(&self, task: &Task) -> Look {
        let survey = self.with(|state| state.survey(state.catalog.named(task.goal())));
        Look { survey: Ok(survey), already_held: Vec::new() }
    }

    /// Returns the mailbox of the task's actor, and starts the actor if this process has none.
    fn actor_mailbox(&self, id: TaskId) -> TaskMailbox {
        if let Some(mailbox) = self.with(|state| state.seats[self.seat].task_actors.get(&id).cloned()) {
            return mailbox;
        }
        let mailbox = TaskMailbox::default();
        self.with(|state| state.seats[self.seat].task_actors.insert(id, mailbox.clone()));
        self.spawn(self.clone().run_actor(id, mailbox.clone()));
        mailbox
    }

    /// Passes each message to the driver, until the driver is idle and no message waits.
    async fn run_actor(self, id: TaskId, mailbox: TaskMailbox) {
        let mut driver = TaskDriver::new(id, SimulatedHost::new(self.clone(), id, mailbox.clone()));
        while !driver.is_idle() || !mailbox.is_empty() {
            let message = self.receive(&mailbox).await;
            driver.handle(message).await;
        }
        self.with(|state| state.seats[self.seat].task_actors.remove(&id));
    }
}
