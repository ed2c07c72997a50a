//! Queues between the jobs of one simulated process.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use melra_core::{
    refusal::Refusal,
    task::{driver, report::Report},
};

/// Where the reply to an order goes.
pub(crate) type TaskReply = Mailbox<Result<Report, Refusal>>;

/// The mailbox of a task's actor. The simulation does not limit how many tasks run at once, so a slot is `()`.
pub(crate) type TaskMailbox = Mailbox<driver::Message<(), TaskReply>>;

/// A queue that all of its clones share. Use `Process::post` and `Process::receive`, which also wake and wait.
pub(crate) struct Mailbox<T>(Arc<Mutex<VecDeque<T>>>);

impl<T> Mailbox<T> {
    pub(crate) fn push(&self, message: T) {
        self.queue().push_back(message);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.queue().pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue().is_empty()
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
