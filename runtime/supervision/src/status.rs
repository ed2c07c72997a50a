//! What a supervisor publishes about its child, for the handle through which callers reach that child.

use std::sync::atomic::AtomicBool;

use ractor::{ActorId, ActorRef};
use tokio::{sync::watch, time::Instant};

/// How an actor ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Exit {
    /// The actor returned an error from one of its methods, or panicked. This is the error's text.
    Failed(String),
    /// The actor stopped itself with this reason, or was stopped or killed.
    Stopped(String),
}

impl Exit {
    pub fn reason(&self) -> &str {
        match self {
            Self::Failed(reason) | Self::Stopped(reason) => reason,
        }
    }
}

/// Whether a child that takes messages of type `M` is running.
pub(crate) enum Phase<M> {
    /// The child is not running, and may be started at once.
    Idle,
    Running(ActorRef<M>),
    /// The child has exited, and is not started again before `until`.
    Paused {
        until: Instant,
    },
    /// The supervisor has ended, so the child will never run again.
    Closed,
}

pub(crate) struct Status<M> {
    pub phase: Phase<M>,
    /// How the child ended last, if it has ever ended.
    pub last_exit: Option<Exit>,
}

impl<M> Status<M> {
    pub(crate) fn is_running(&self, child: ActorId) -> bool {
        matches!(&self.phase, Phase::Running(running) if running.get_id() == child)
    }
}

/// The state that a supervisor and its handle share.
pub(crate) struct SharedState<M> {
    pub status: watch::Sender<Status<M>>,
    /// Whether the running child has done useful work, in which case its earlier crashes no longer count.
    pub proved_healthy: AtomicBool,
}

impl<M> SharedState<M> {
    pub(crate) fn new() -> Self {
        let status = watch::Sender::new(Status { phase: Phase::Idle, last_exit: None });
        Self { status, proved_healthy: AtomicBool::new(false) }
    }

    /// Publishes a new phase, unless the phase is `Closed`, which is final.
    pub(crate) fn set_phase(&self, phase: Phase<M>) {
        self.status.send_modify(|status| {
            if !matches!(status.phase, Phase::Closed) {
                status.phase = phase;
            }
        });
    }
}
