//! The actor of one background job, which owns the job's process and stdin.
//!
//! No handler waits for anything. A `send` borrows stdin and writes outside the actor, and a `stop` waits in a Tokio
//! task of its own, so the actor answers at once even while the job is not reading its input or is slow to exit.
//!
//! The actor stays after its process has ended, so that the job's output can still be read.

use std::{collections::VecDeque, sync::Arc};

use melra_core::adapter::DispatchHandle;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{net::unix::pipe, sync::oneshot};
use tokio_util::sync::DropGuard;

use super::job::{Job, JobSnapshot};
use crate::terminal::error::TerminalError;

/// What a job's actor can be asked or told.
pub(super) enum JobMessage {
    /// Asks for the job's present state, and records how the job is sandboxed on the receipt of the task that asks.
    Snapshot(DispatchHandle, oneshot::Sender<JobSnapshot>),
    /// Ends the job, and then answers like `Snapshot`. The handle is kept until the job's process tree is gone.
    Stop(DispatchHandle, oneshot::Sender<JobSnapshot>),
    /// Asks whether the job can take input now, and through what.
    CheckInput(oneshot::Sender<Result<StdinKind, TerminalError>>),
    /// Asks for the sole use of stdin. Such requests are served one at a time, in the order of their arrival.
    BorrowStdin(oneshot::Sender<StdinLease>),
    /// Gives stdin back. A [`StdinLease`] sends this when it is dropped.
    ReturnStdin(pipe::Sender),
    /// Makes the actor panic.
    #[cfg(test)]
    Crash,
}

/// What is at the other end of an interactive job's stdin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StdinKind {
    Pipe,
    Terminal,
}

/// The behaviour of a job's actor. All that it knows is in its [`JobState`].
pub(super) struct JobActor;

/// What a job's actor owns.
pub(super) struct JobState {
    job: Arc<Job>,
    /// Ends the process tree when the state is dropped, which also happens if the actor crashes or is killed.
    _stop_on_drop: DropGuard,
    is_interactive: bool,
    /// The writing end of the job's stdin. It is `None` while it is lent out, and if the job is not interactive.
    stdin: Option<pipe::Sender>,
    /// The callers that are waiting to borrow stdin, oldest first.
    stdin_waiters: VecDeque<oneshot::Sender<StdinLease>>,
}

/// The sole use of a job's stdin, which keeps two inputs from interleaving. Dropping it gives stdin back to the actor.
pub(super) struct StdinLease {
    /// This is `None` only while the lease is being dropped.
    stdin: Option<pipe::Sender>,
    owner: ActorRef<JobMessage>,
}

impl Actor for JobActor {
    type Msg = JobMessage;
    type State = JobState;
    type Arguments = JobState;

    async fn pre_start(&self, _: ActorRef<JobMessage>, state: JobState) -> Result<JobState, ActorProcessingErr> {
        Ok(state)
    }

    // A caller that has gone needs no reply, so errors in sending one are ignored.
    async fn handle(
        &self,
        myself: ActorRef<JobMessage>,
        message: JobMessage,
        state: &mut JobState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            JobMessage::Snapshot(handle, reply) => {
                let _ = reply.send(snapshot_and_record(&state.job, &handle));
            }
            JobMessage::Stop(handle, reply) => {
                let job = state.job.clone();
                tokio::spawn(async move {
                    job.process.stop().await;
                    let _ = reply.send(snapshot_and_record(&job, &handle));
                });
            }
            JobMessage::CheckInput(reply) => {
                let _ = reply.send(state.check_input());
            }
            JobMessage::BorrowStdin(waiter) => {
                state.stdin_waiters.push_back(waiter);
                state.lend_stdin_if_free(myself);
            }
            JobMessage::ReturnStdin(stdin) => {
                state.stdin = Some(stdin);
                state.lend_stdin_if_free(myself);
            }
            #[cfg(test)]
            JobMessage::Crash => panic!("a test asked this job's actor to crash"),
        }
        Ok(())
    }
}

/// Takes a snapshot of `job`, and records its confinement on the receipt of the task that asked.
fn snapshot_and_record(job: &Arc<Job>, handle: &DispatchHandle) -> JobSnapshot {
    let snapshot = job.snapshot();
    // This comes second, so that a result which shows the job as ended has the job's changes on its receipt.
    job.process.record_confinement(handle);
    snapshot
}

impl JobState {
    /// Takes ownership of `job`, whose process is ended when this state is dropped. An interactive job has a `stdin`.
    pub(super) fn new(job: Arc<Job>, stdin: Option<pipe::Sender>) -> Self {
        let stop_on_drop = job.process.stop_on_drop();
        Self {
            job,
            _stop_on_drop: stop_on_drop,
            is_interactive: stdin.is_some(),
            stdin,
            stdin_waiters: VecDeque::new(),
        }
    }

    fn check_input(&self) -> Result<StdinKind, TerminalError> {
        if self.job.process.has_ended() {
            return Err(TerminalError::JobNotRunning);
        }
        if !self.is_interactive {
            return Err(TerminalError::JobNotInteractive);
        }
        Ok(if self.job.process.has_terminal() { StdinKind::Terminal } else { StdinKind::Pipe })
    }

    /// Lends stdin to the oldest waiter, unless it is lent out already.
    fn lend_stdin_if_free(&mut self, myself: ActorRef<JobMessage>) {
        if self.stdin.is_some()
            && let Some(waiter) = self.stdin_waiters.pop_front()
        {
            // If the waiter has gone, the lease is dropped here, and so stdin comes back for the next one.
            let _ = waiter.send(StdinLease { stdin: self.stdin.take(), owner: myself });
        }
    }
}

impl StdinLease {
    pub(super) fn stdin(&mut self) -> Result<&mut pipe::Sender, TerminalError> {
        self.stdin.as_mut().ok_or(TerminalError::StdinClosed)
    }
}

impl Drop for StdinLease {
    fn drop(&mut self) {
        if let Some(stdin) = self.stdin.take() {
            // If the actor has ended, so has the job, and its stdin can be closed.
            let _ = self.owner.send_message(JobMessage::ReturnStdin(stdin));
        }
    }
}
