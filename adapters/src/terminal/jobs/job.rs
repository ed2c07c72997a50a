//! One background job, and the snapshot of it that results are made from.

use std::sync::Arc;

use melra_core::id::JobId;

use crate::terminal::{
    command_line::CommandLine,
    process::{Process, ProcessSnapshot},
};

/// A command that was started in the background.
pub(crate) struct Job {
    pub(crate) id: JobId,
    pub(crate) command_line: CommandLine,
    pub(crate) process: Arc<Process>,
    /// Whether the job has the whole sandbox of a command that nobody approved.
    pub(super) is_confined: bool,
}

/// A job with the state that its process had at one moment.
pub(crate) struct JobSnapshot {
    pub(crate) job: Arc<Job>,
    pub(crate) process: ProcessSnapshot,
}

impl Job {
    pub(super) fn snapshot(self: &Arc<Self>) -> JobSnapshot {
        JobSnapshot { job: self.clone(), process: self.process.snapshot() }
    }
}
