//! The calls that the terminal adapter can make to the actor of one background job.

use std::time::Duration;

use melra_core::adapter::DispatchHandle;
use melra_supervision::{CallError, Parent, Temporary};
use tokio::{io::AsyncWriteExt, time::sleep};

use super::{
    actor::{JobActor, JobMessage, JobState, StdinKind, StdinLease},
    job::JobSnapshot,
};
use crate::terminal::{error::TerminalError, pty};

/// How long a `send` waits for its job to take all of the input.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// The way to reach one job's actor. Dropping it kills the actor, and so ends the job.
pub(crate) struct JobClient {
    actor: Temporary<JobMessage>,
}

impl JobClient {
    /// Starts the actor as a child of `parent`. Returns `None` if `parent` has ended.
    pub(super) async fn spawn(parent: &Parent, state: JobState) -> Option<Self> {
        let actor = Temporary::spawn(parent, JobActor, state).await?;
        Some(Self { actor })
    }

    /// Returns the job's present state, and records how the job is sandboxed on the task's receipt.
    pub(crate) async fn snapshot(&self, handle: &DispatchHandle) -> Result<JobSnapshot, TerminalError> {
        self.actor.call(|reply| JobMessage::Snapshot(handle.clone(), reply)).await.map_err(|_| TerminalError::JobLost)
    }

    /// Ends the job if it is still running, and returns its state once its whole process tree is gone.
    pub(crate) async fn stop(&self, handle: &DispatchHandle) -> Result<JobSnapshot, TerminalError> {
        self.actor.call(|reply| JobMessage::Stop(handle.clone(), reply)).await.map_err(|error| match error {
            CallError::Unanswered(_) => TerminalError::JobLostDuringAction,
            CallError::Paused { .. } | CallError::Closed => TerminalError::JobLost,
        })
    }

    /// Fails unless the job is running and interactive.
    pub(crate) async fn check_takes_input(&self) -> Result<(), TerminalError> {
        self.stdin_kind().await?;
        Ok(())
    }

    /// Writes `text` to the job's stdin, and returns how many bytes that took.
    pub(crate) async fn send_input(
        &self,
        text: &str,
        append_newline: bool,
        handle: &DispatchHandle,
    ) -> Result<usize, TerminalError> {
        let is_terminal = self.stdin_kind().await? == StdinKind::Terminal;
        let ends_its_line = text.ends_with('\n') || (is_terminal && text.ends_with('\r'));
        let mut input = if append_newline && !ends_its_line { format!("{text}\n") } else { text.to_owned() };
        if is_terminal {
            // Stdin is borrowed here only to ask the terminal whether it would cut a long line.
            let mut lease = self.borrow_stdin().await?;
            input = pty::to_keystrokes(lease.stdin()?, &input)?;
        }

        let mut unsent = input.as_bytes();
        let failure = tokio::select! {
            biased;
            () = handle.stopped() => TerminalError::CancelledBeforeStart,
            written = self.write_all(&mut unsent) => match written {
                Ok(()) => return Ok(input.len()),
                Err(error) => error,
            },
            () = sleep(SEND_TIMEOUT) => TerminalError::StdinFull,
        };

        // Once any byte has gone in, the error must say that something may have happened.
        let bytes_sent = input.len() - unsent.len();
        if bytes_sent == 0 {
            Err(failure)
        } else if failure == TerminalError::CancelledBeforeStart {
            Err(TerminalError::Cancelled)
        } else {
            Err(TerminalError::InputIncomplete { bytes_sent })
        }
    }

    /// Waits for earlier inputs to finish, then writes `unsent`. The slice shrinks as its bytes go in.
    async fn write_all(&self, unsent: &mut &[u8]) -> Result<(), TerminalError> {
        let mut lease = self.borrow_stdin().await?;
        lease.stdin()?.write_all_buf(unsent).await.map_err(|_| TerminalError::StdinClosed)
    }

    async fn stdin_kind(&self) -> Result<StdinKind, TerminalError> {
        self.actor.call(JobMessage::CheckInput).await.map_err(|_| TerminalError::JobLost)?
    }

    /// Waits for the sole use of stdin. Only an interactive job has one to lend.
    async fn borrow_stdin(&self) -> Result<StdinLease, TerminalError> {
        self.actor.call(JobMessage::BorrowStdin).await.map_err(|_| TerminalError::JobLost)
    }

    /// Makes the actor panic.
    #[cfg(test)]
    pub(super) async fn crash(&self) {
        self.actor.call::<()>(|_| JobMessage::Crash).await.unwrap_err();
    }
}
