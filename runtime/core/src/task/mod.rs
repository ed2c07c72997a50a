//! A task: one governed operation, from its plan to its receipt.
//!
//! - [`Task`] is the stored record, and its [`Phase`] says how far the task has come.
//! - [`planning`] turns a request into a new task.
//! - [`machine`] is the one state machine that moves a task, in a live process and in recovery alike.
//! - [`records`] turns a transition of that machine into a commit for the store.
//! - [`driver`] commits those transitions and carries out their commands, through a trait that does the I/O.
//! - [`view`] and [`approval_screen`] show a task to agents and to people.

#[doc(hidden)]
pub mod access;
mod advice;
#[doc(hidden)]
pub mod app_call;
pub mod approval;
#[doc(hidden)]
pub mod approval_screen;
mod challenge;
#[doc(hidden)]
pub mod draft;
#[doc(hidden)]
pub mod driver;
mod error;
#[doc(hidden)]
pub mod execution;
mod fleet;
pub mod judgement;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod observation;
mod phase;
#[doc(hidden)]
pub mod planning;
mod proof;
pub mod receipt;
pub mod reconcile;
#[doc(hidden)]
pub mod reconcile_schedule;
#[doc(hidden)]
pub mod records;
pub mod report;
pub mod session;
mod state;
mod status;
#[doc(hidden)]
pub mod step_attempt;
mod stored_request;
#[doc(hidden)]
pub mod summary;
#[doc(hidden)]
pub mod timeline;
#[doc(hidden)]
pub mod undo;
pub mod view;
mod warning;
pub mod workflow_step;

pub use error::TaskError;
pub use phase::{Claim, Ending, FileStates, Phase};
pub use state::{Notes, Task};
pub use status::{Guarantee, Status};
pub use warning::{SAME_EFFECT, Warning};

pub use crate::compat::task::*;
