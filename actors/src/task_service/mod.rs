//! Plans and executes tasks for one caller.
//!
//! This is the part of the [`Kernel`](crate::Kernel) that workflows and recovery need too. It knows nothing of either.

mod execution;
mod planning;
mod service;
mod submitting;

pub(crate) use planning::{SurveyedRequest, TaskOrigin};
pub(crate) use service::TaskService;
pub use submitting::{ReadyTask, Submitted};
