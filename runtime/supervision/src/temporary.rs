//! The handle through which callers reach an actor that is never replaced.

use ractor::{Actor, ActorRef, Message};
use tokio::sync::{Semaphore, oneshot};

use crate::{MAX_PENDING_CALLS, parent::Parent, status::Exit, supervised::CallError};

/// A child actor that takes messages of type `M`, and whose exit affects no other actor. Dropping this kills it.
///
/// An actor that is killed or panics runs no `post_stop`, so it must release what it owns when its state is dropped.
pub struct Temporary<M> {
    actor: ActorRef<M>,
    pending_calls: Semaphore,
}

impl<M: Message> Temporary<M> {
    /// Starts `actor` under `parent`. Returns `None` if the parent has ended or the actor's `pre_start` failed.
    pub async fn spawn<A: Actor<Msg = M>>(parent: &Parent, actor: A, arguments: A::Arguments) -> Option<Self> {
        let actor = parent.spawn(actor, arguments).await.ok()?;
        Some(Self { actor, pending_calls: Semaphore::new(MAX_PENDING_CALLS) })
    }

    /// Sends the message that `make_message` builds, once, and waits for the reply.
    pub async fn call<T>(&self, make_message: impl FnOnce(oneshot::Sender<T>) -> M) -> Result<T, CallError> {
        let _pending = self.pending_calls.acquire().await.map_err(|_| CallError::Closed)?;
        let (reply_sender, reply) = oneshot::channel();
        self.actor.send_message(make_message(reply_sender)).map_err(|_| CallError::Closed)?;
        reply.await.map_err(|_| CallError::Unanswered(Exit::Failed("it ended without replying".into())))
    }

    /// Lets the actor handle the messages that it has, and waits until it has stopped.
    pub async fn close(&self) {
        // An error means that the actor has stopped already.
        let _ = self.actor.drain_and_wait(None).await;
    }
}

impl<M> Drop for Temporary<M> {
    fn drop(&mut self) {
        self.actor.kill();
    }
}
