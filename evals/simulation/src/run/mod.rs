//! Workflow runs in a simulated process.
//!
//! The shipped coordinator driver does all the deciding and committing. These files give it a store, a runtime and a
//! task path on the simulated clock, in the place of those that the actors give it.

mod commands;
mod coordinator;
pub(crate) mod generator;
pub(crate) mod graph;
mod host;
mod simulated_run;
mod store;

pub(crate) use simulated_run::SimulatedRun;
