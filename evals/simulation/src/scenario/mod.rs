//! The three sorts of scenario. Each draws calls and fault rates, plays them, lets things settle without faults, and
//! checks what is left.

mod app_calls;
mod phases;
mod tasks;
mod workflow;

pub(crate) use app_calls::play_app_calls;
pub(crate) use tasks::play_tasks;
pub(crate) use workflow::play_workflow;
