//! The coordinator driver: everything that is done to move a run, apart from the I/O itself.
//!
//! The coordinator actor, the simulation and this crate's tests all run this code. Each supplies the outside world
//! through three traits:
//!
//! | Trait | Supplies | Used by |
//! |---|---|---|
//! | [`RunStore`] | Records, commits, the clock and commit ids | Opening, saving, halting and resuming a run |
//! | [`CoordinatorRuntime`] | Background work and timers | [`Coordinator`] |
//! | [`TaskGateway`] | Planning and executing tasks | [`steps`], which adopts and starts the steps of a run |
//!
//! An advance is one call that moves a run forward. It consists of [`open_run`], then [`Coordinator::start`], then
//! [`Coordinator::handle`] for each message until it returns the run or an error.
//!
//! A commit that fails may still have landed. The coordinator does not send that commit again. It ends the advance and
//! leaves its lease, the sole right to advance the run, in the store. Whoever finds that lease loads what did land, and
//! rebuilds the nodes from their tasks.

pub mod control;
mod driver;
mod journal;
mod lease;
mod opening;
mod reopening;
mod runtime;
pub mod steps;
mod store;
mod task_gateway;
mod work;

pub use driver::Coordinator;
pub use journal::load_run;
pub use opening::{OpenRun, Opening, open_run};
pub use reopening::{RetriedRun, retry_run, withdrawal_commit};
pub use runtime::{CoordinatorFlaw, CoordinatorRuntime};
pub use store::RunStore;
pub use task_gateway::{ProposedStep, StepLineage, TaskGateway};
pub use work::{CoordinatorMessage, Work};
