//! Plans and executes tasks for one caller.
//!
//! This is the part of the [`Kernel`](crate::Kernel) that workflows and recovery need too. It knows nothing of either.

mod app_calls;
mod execution;
mod planning;
mod service;
mod submitting;

pub use app_calls::AppRequest;
pub(crate) use planning::{SurveyedRequest, TaskOrigin};
pub(crate) use service::TaskService;
pub use submitting::{ReadyTask, Submitted};
