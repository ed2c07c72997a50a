//! What a simulated process does with tasks.
//!
//! Each active task is run by the product's own [`melra_core::task::driver`]. These modules stand in for what
//! surrounds the driver in the real kernel: planning, the actor and its workers, and recovery's sweep.

mod actor;
mod app_calls;
mod host;
mod planning;
mod recovery;
mod workers;

pub(crate) use app_calls::{HookedCall, survey_of_app_call};
