//! MELRA's supervision tree, behind the [`Kernel`] handle.
//!
//! ```text
//! root
//! ├── adapters   an actor for each adapter; one that crashes is replaced
//! ├── tasks      an actor for each active task; one that crashes restarts from its last commit
//! ├── workflows  a coordinator for each run being advanced; it starts tasks and collects their outcomes
//! └── recovery   adopts the work of dead processes, reconciles unknown outcomes, expires approvals
//! ```
//!
//! Actors decide nothing: they ask `melra-core` or `melra-workflows`, commit what it says, and only then act. Slow
//! work runs outside their handlers and returns as a message.
//!
//! The modules form layers, and each uses only those to its right:
//!
//! ```text
//! kernel → root → recovery → reconciler, workflow → task_service → task
//!        → context → adapters, ledger → policy_source
//! ```

mod adapters;
mod artifacts;
pub mod audit;
mod clock;
mod command_snapshots;
mod compat;
mod context;
mod kernel;
mod ledger;
mod observation;
pub mod overview;
mod planned;
mod policy_source;
pub mod prune;
mod recent_tasks;
mod reconciler;
mod recovery;
mod root;
mod task;
mod task_service;
mod undo;
mod workflow;

pub use clock::now;
pub use kernel::{Builder, ExplainedPolicyTest, Kernel};
pub use ledger::{Ledger, ListedTask};
pub use melra_core::task::report::Report;
pub use planned::{ChangePreview, PlannedTask, PolicyTestResult};
pub use policy_source::{LoadedPolicy, PolicyNotices, PolicySource};
pub use task_service::{AppRequest, ReadyTask, Submitted};
pub use workflow::{
    AdvanceReport, AdvanceRequest, AdvanceView, DecisionMark, ListedRun, Progress, ProgressSummary, StepReport,
};

pub use crate::compat::root::*;
