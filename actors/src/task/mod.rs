//! The tasks' branch of the supervision tree: a supervisor, an actor for each active task, and the actors' workers.
//!
//! The actors are thin shells. What they do is decided by [`melra_core::task::driver`].

mod actor;
mod client;
mod host;
mod messages;
mod supervisor;
mod workers;

pub(crate) use client::TaskClient;
pub(crate) use messages::Order;
pub(crate) use supervisor::TaskSupervisor;
