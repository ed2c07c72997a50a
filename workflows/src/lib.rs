//! Workflows as pure rules: check a definition, fold events into a run, and decide what starts or unwinds next.
//!
//! A run is one execution of a workflow. Each request in a node is a step, which runs as an ordinary MELRA task. An
//! advance is one call that moves a run forward. The parts, from the outside in, are these:
//!
//! | Part | Job |
//! |---|---|
//! | [`Workflow`] | A definition that has been checked, with its graph of [`Node`]s and the params of one run |
//! | [`Run`], [`Event`], [`RunLog`] | The state of one run, the events that it is folded from, and what makes them |
//! | `coordinator` | Drives one advance: keeps other advances of the run out, hands out work, and saves the events |
//! | [`Scheduler`] | Decides which nodes start, and when the run rolls back |
//! | [`NodeRunner`] | Takes one node as far as it can go, by adopting or starting the tasks of its steps |
//!
//! What always holds:
//!
//! - Nothing here reads a clock, a store or the world, except through a trait that the caller implements.
//! - A step's position in its run is its idempotency key. So walking a node again adopts the tasks that it finds, and a
//!   crash between an effect and its event repeats nothing.
//! - A step gets another task only once the outcome of its last one is known.
//! - A run changes only by [`Run::apply`], live and in replay alike.

mod compat;
#[doc(hidden)]
pub mod coordinator;
mod definition;
mod error;
mod event;
mod graph;
mod log;
mod mermaid;
mod node;
mod progress;
#[doc(hidden)]
pub mod records;
mod retry;
mod run;
mod runner;
mod scheduler;
mod scope;
mod template;
mod view;
mod workflow;

pub use coordinator::RetriedRun;
pub use definition::{DefinitionFields, Params, full_definition_schema};
pub use error::WorkflowError;
pub use event::{Event, EventKind, RunSnapshot};
pub use log::Caller;
#[doc(hidden)]
pub use log::{RunChange, RunLog};
pub use node::{Loop, Node, NodeKind, Predicates, Requests};
#[doc(hidden)]
pub use progress::LiveProgress;
pub use progress::{FailedItem, ItemCounts, MAX_LISTED_FAILURES, NodeProgress};
pub use run::{NodeState, NodeStatus, Run, RunStatus};
#[doc(hidden)]
pub use runner::{
    AdvanceInputs, MemoryUse, NewStep, NodeOutcome, NodeRunner, Reservation, RunnerMode, StepAdmission, StepHost,
};
pub use scheduler::Until;
#[doc(hidden)]
pub use scheduler::{AdvanceScope, Scheduler, SchedulerAction, WorkResult};
pub use template::{SampleValue, Template};
pub use view::{NodeView, RunView};
pub use workflow::Workflow;

pub use crate::compat::root::*;
