//! Workflows as pure rules: check a definition, fold events into a run, and decide what starts or unwinds next.
//!
//! - Nothing here reads a clock, a store or the world. [`Schedule`] is a state machine, and a node's [`Drive`] reaches
//!   outside only through the [`Host`] that it is given.
//! - A step's place in its run is its idempotency key. So walking a node again adopts the tasks that it finds, and a
//!   crash between an effect and its event repeats nothing.
//! - A run changes only by [`Run::apply`], live and in replay alike.

mod definition;
mod drive;
mod error;
mod event;
mod graph;
mod log;
mod mermaid;
mod node;
pub mod records;
mod run;
mod schedule;
mod template;
mod workflow;

pub use definition::{DefinitionFields, Params, full_definition_schema};
pub use drive::{Drive, Gate, Gear, Host, MemoryUse, NewStep, Reservation, Rested, Supplied};
pub use error::WorkflowError;
pub use event::{Event, Fact, Origin};
pub use log::{Caller, Change, Log};
pub use node::{Loop, Node, NodeKind, Predicates, Requests};
pub use run::{NodeState, NodeStatus, Run, RunStatus};
pub use schedule::{Action, Heard, Schedule, Scope, Until};
pub use template::{Specimen, Template};
pub use workflow::Workflow;
