//! Taking one node as far as it can go.
//!
//! A [`NodeRunner`] keeps nothing between advances, which are the calls that move a run. It walks its node from the
//! start, adopts each task that it finds there, and starts only what comes after them. It reaches the outside world
//! only through a [`StepHost`].

mod control_flow;
mod dispatch;
mod fan_out;
mod host;
mod human_nodes;
mod items;
mod lanes;
mod node_runner;
mod outcome;
mod references;
mod results;
mod rollback;
mod steps;

pub use host::{MemoryUse, NewStep, Reservation, StepAdmission, StepHost};
pub use node_runner::{AdvanceInputs, NodeRunner, RunnerMode};
pub use outcome::NodeOutcome;
