//! The workflows' branch of the tree: a coordinator actor for each run that is being advanced.
//!
//! The actors here only supply I/O, timers and supervision. What they do is decided in `melra_workflows::coordinator`.
//! A run's steps are ordinary tasks, which they reach through a `TaskService`.

mod advance;
mod coordinator;
mod followed_nodes;
mod host;
mod job;
mod ledger;
mod memory;
mod progress;
mod runtime;
mod supervisor;
mod views;

pub use advance::{AdvanceReport, AdvanceRequest, AdvanceView, StepReport};
pub(crate) use job::Job;
pub use ledger::ListedRun;
pub use progress::{Progress, ProgressSummary};
pub(crate) use supervisor::{RunSupervisor, RunSupervisorHandle};
pub use views::DecisionMark;
