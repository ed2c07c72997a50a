//! Background jobs: commands that outlive the task that started them.
//!
//! Each job is an actor, a child of the adapter's actor, which owns the job's process and stdin. A job is never
//! restarted, because that would run its command twice. If its actor crashes, its process tree is ended, and the other
//! jobs go on.

mod actor;
mod client;
mod id;
mod job;
mod table;

pub(super) use job::{Job, JobSnapshot};
pub(super) use table::JobTable;
