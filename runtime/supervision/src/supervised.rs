//! The handle through which callers reach an actor that is replaced when it exits.

use std::{
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use ractor::{Actor, ActorId, ActorRef, Message, MessagingErr};
use tokio::{
    sync::{OnceCell, Semaphore, oneshot},
    time::Instant,
};

use crate::{
    MAX_PENDING_CALLS,
    parent::Parent,
    status::{Exit, Phase, SharedState},
    supervisor::{ChildSpec, SpawnChild, Supervisor, SupervisorMessage},
};

/// A caller waits for a pause to end if at most this much of it is left. Otherwise the caller is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Why a call has no reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CallError {
    /// The message was not sent, because the actor exited recently and is not started for another `remaining`.
    Paused { last_exit: Exit, remaining: Duration },
    /// The message was not sent, because the actor has ended for good.
    Closed,
    /// The message was sent, and the actor ended without replying. It may have acted on the message.
    Unanswered(Exit),
}

/// An actor that takes messages of type `M`, together with its supervisor. Dropping this kills both.
pub struct Supervised<M> {
    parent: Parent,
    spec: ChildSpec,
    spawn_child: SpawnChild<M>,
    shared: Arc<SharedState<M>>,
    /// Holds `None` if the supervisor could not start, which happens when its parent has ended.
    supervisor: OnceCell<Option<ActorRef<SupervisorMessage>>>,
    pending_calls: Semaphore,
}

impl<M: Message> Supervised<M> {
    /// Starts nothing, and so needs no runtime. `make_actor` is called for each start of the actor.
    ///
    /// The actor must reply to each call or else exit. Its `pre_start` should be quick, since callers wait for it and
    /// learn nothing of its errors. Slow preparation belongs in `post_start`.
    pub fn new<A>(parent: Parent, spec: ChildSpec, make_actor: impl Fn() -> A + Send + Sync + 'static) -> Self
    where
        A: Actor<Msg = M, Arguments = ()>,
    {
        let spawn_child: SpawnChild<M> = Arc::new(move |supervisor| {
            let actor = make_actor();
            Box::pin(async move { Parent::from(supervisor).spawn(actor, ()).await })
        });
        Self {
            parent,
            spec,
            spawn_child,
            shared: Arc::new(SharedState::new()),
            supervisor: OnceCell::new(),
            pending_calls: Semaphore::new(MAX_PENDING_CALLS),
        }
    }

    /// Starts the supervisor under `parent`, in place of the parent given to [`Self::new`], unless it has started.
    pub async fn start_under(&self, parent: &Parent) {
        self.supervisor(parent).await;
    }

    /// Sends the message that `make_message` builds, once, and waits for the reply. Starts the actor if necessary.
    ///
    /// After [`CallError::Unanswered`] the supervisor has seen the exit, so a further call reaches the replacement.
    pub async fn call<T>(&self, make_message: impl FnOnce(oneshot::Sender<T>) -> M) -> Result<T, CallError> {
        let _pending = self.pending_calls.acquire().await.map_err(|_| CallError::Closed)?;
        let (reply_sender, reply) = oneshot::channel();
        let receiver = self.deliver(make_message(reply_sender)).await?;
        match reply.await {
            Ok(reply) => Ok(reply),
            Err(_) => Err(CallError::Unanswered(self.wait_for_exit(receiver).await)),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.shared.status.borrow().phase, Phase::Running(_))
    }

    /// Notes that the running actor has done useful work, so that its next exit is followed by the shortest pause.
    pub fn mark_healthy(&self) {
        self.shared.proved_healthy.store(true, Ordering::Relaxed);
    }

    /// Refuses all further calls. An actor that is running goes on with the calls that it has.
    pub fn refuse_calls(&self) {
        self.shared.set_phase(Phase::Closed);
    }

    /// Refuses all further calls, lets the actor handle the messages that it has, and waits until it has stopped.
    pub async fn close(&self) {
        let mut last_phase = Phase::Closed;
        self.shared.status.send_modify(|status| std::mem::swap(&mut status.phase, &mut last_phase));
        if let Phase::Running(actor) = last_phase {
            // An error means that the actor has stopped already.
            let _ = actor.drain_and_wait(None).await;
        }
    }

    async fn supervisor(&self, parent: &Parent) -> Option<&ActorRef<SupervisorMessage>> {
        // The future is boxed because every call would otherwise carry its size.
        let start = || {
            let supervisor = Supervisor {
                spec: self.spec.clone(),
                spawn_child: self.spawn_child.clone(),
                shared: self.shared.clone(),
            };
            Box::pin(async move { parent.spawn(supervisor, ()).await.ok() })
        };
        self.supervisor.get_or_init(start).await.as_ref()
    }

    /// Puts `message` in the mailbox of a running actor, and returns that actor's id.
    async fn deliver(&self, mut message: M) -> Result<ActorId, CallError> {
        let supervisor = self.supervisor(&self.parent).await.ok_or(CallError::Closed)?;
        let mut updates = self.shared.status.subscribe();
        loop {
            {
                let status = updates.borrow_and_update();
                match &status.phase {
                    Phase::Running(actor) => match actor.send_message(message) {
                        Ok(()) => return Ok(actor.get_id()),
                        // The actor is exiting, and its supervisor is about to publish that.
                        Err(MessagingErr::SendErr(unsent)) => message = unsent,
                        Err(_) => return Err(CallError::Closed),
                    },
                    Phase::Idle => {
                        supervisor.send_message(SupervisorMessage::StartChild).map_err(|_| CallError::Closed)?;
                    }
                    Phase::Paused { until } => {
                        let remaining = until.saturating_duration_since(Instant::now());
                        if let Some(last_exit) = &status.last_exit
                            && remaining > LONGEST_WAIT
                        {
                            return Err(CallError::Paused { last_exit: last_exit.clone(), remaining });
                        }
                    }
                    Phase::Closed => return Err(CallError::Closed),
                }
            }
            updates.changed().await.map_err(|_| CallError::Closed)?;
        }
    }

    /// Waits until the supervisor has seen `actor` end, and returns how it ended.
    async fn wait_for_exit(&self, actor: ActorId) -> Exit {
        let mut updates = self.shared.status.subscribe();
        let exit = match updates.wait_for(|status| !status.is_running(actor)).await {
            Ok(status) if !matches!(status.phase, Phase::Closed) => status.last_exit.clone(),
            _ => None,
        };
        exit.unwrap_or_else(|| Exit::Stopped("its supervisor has stopped".into()))
    }
}

// No caller can see this handle half updated. The adapters that hold one were released with these traits.
impl<M> UnwindSafe for Supervised<M> {}
impl<M> RefUnwindSafe for Supervised<M> {}

impl<M> Drop for Supervised<M> {
    fn drop(&mut self) {
        if let Some(Some(supervisor)) = self.supervisor.get() {
            supervisor.kill();
        }
    }
}
