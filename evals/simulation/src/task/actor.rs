//! Runs the shipped task driver in a job of its own, in the place of the task actor and its supervisor.

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{
        Task,
        approval::Answer,
        draft::Draft,
        driver::{Execution, KnownTask, Message, Order, TaskDriver},
        machine::{Event, PreClaimObservation},
    },
};

use super::host::SimulatedHost;
use crate::{
    mailbox::{TaskMailbox, TaskReply},
    process::Process,
};

impl Process {
    /// Gives an order to the task's actor in this process, which is started if there is none.
    pub(crate) async fn send_order(&self, id: TaskId, order: Order<()>) -> Result<Task, Refusal> {
        self.message_delay().await;
        let reply = TaskReply::default();
        self.post(&self.actor_mailbox(id), Message::Order(order, reply.clone()));

        let task = self.receive(&reply).await?.task;
        self.with_state(|state| state.check_reply(&task));
        Ok(task)
    }

    /// Applies an event to a task, and returns the task once it is no longer active in this process.
    pub(crate) async fn apply_and_await(&self, id: TaskId, event: Event) -> Result<Task, Refusal> {
        // The driver takes an execute as an order of its own, whose reply already waits for the outcome.
        if let Event::ExecuteAsked { answer, observation } = event {
            let execution = Execution { answer, look: observation, slot: (), known: None };
            return self.send_order(id, Order::Execute(Box::new(execution))).await;
        }

        let task = self.send_order(id, Order::Apply(Box::new(event))).await?;
        let is_active = self.with_state(|state| state.slots[self.slot].task_actors.contains_key(&id));
        if is_active { self.send_order(id, Order::Await).await } else { Ok(task) }
    }

    /// Executes a task that is not stored yet. Its plan goes with its first commit.
    pub(crate) async fn execute_draft(&self, draft: Draft) -> Result<Task, Refusal> {
        let id = draft.creation.task.id;
        let observation = self.observe_before_claim(&draft.creation.task);
        let execution = Execution { answer: None, look: observation, slot: (), known: Some(KnownTask::Draft(draft)) };
        self.send_order(id, Order::Execute(Box::new(execution))).await
    }

    /// The event that asks for a task to be executed, with the world as it is now.
    pub(crate) fn execute_event(&self, task: &Task, answer: Option<Answer>) -> Event {
        Event::ExecuteAsked { answer, observation: self.observe_before_claim(task) }
    }

    fn observe_before_claim(&self, task: &Task) -> PreClaimObservation {
        let survey = self.with_state(|state| state.survey(state.catalog.intent_named(task.goal())));
        PreClaimObservation { survey: Ok(survey), already_held: Vec::new() }
    }

    /// Returns the mailbox of the task's actor, and starts the actor if this process has none.
    fn actor_mailbox(&self, id: TaskId) -> TaskMailbox {
        if let Some(mailbox) = self.with_state(|state| state.slots[self.slot].task_actors.get(&id).cloned()) {
            return mailbox;
        }
        let mailbox = TaskMailbox::default();
        self.with_state(|state| state.slots[self.slot].task_actors.insert(id, mailbox.clone()));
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
        self.with_state(|state| state.slots[self.slot].task_actors.remove(&id));
    }
}
