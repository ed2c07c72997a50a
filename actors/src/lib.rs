//! MELRA's supervision tree, behind the [`Kernel`] handle.
//!
//! ```text
//! root
//! ├── adapters   an actor for each adapter; one that crashes is replaced
//! ├── tasks      an actor for each task in motion; one that crashes restarts from its last commit
//! ├── workflows  a coordinator for each run being advanced; it starts tasks and hears their outcomes
//! └── recovery   adopts the work of dead processes, asks again about parked tasks, lapses approvals
//! ```
//!
//! Actors decide nothing: they ask `melra-core` or `melra-workflows`, commit what it says, and only then act. Slow work runs outside their
//! handlers and returns as a message. No other crate knows of ractor.

mod adapters;
pub mod attention;
pub mod audit;
mod clock;
mod context;
mod inquiry;
mod kernel;
mod ledger;
pub mod prune;
mod recovery;
mod report;
mod restarts;
mod root;
mod task;
mod undo;
mod workflow;

pub use clock::now;
pub use kernel::{Builder, Kernel};
pub use ledger::{Ledger, Listed};
pub use report::{Outlook, Planned, Report, Trial};
pub use workflow::{Advance, Advanced, ListedRun, Progress, Tally, Touched};
