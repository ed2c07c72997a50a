//! Drives one task: it feeds events to the state machine, commits each transition, and only then starts its work.
//!
//! The driver holds all the logic about version conflicts, unconfirmed commits and resends. It has no clock, store,
//! thread or random numbers of its own, and reaches them through a [`TaskHost`]. The task actor is one host and the
//! simulation is the other, so the simulation tests the code that ships.
//!
//! While a process owns a task, the driver's memory is the truth and the driver is the record's only writer.
//! Otherwise the driver reads the record anew for each order, and races other processes by compare-and-swap.

mod active_task;
mod checkpoint;
mod flaw;
mod host;
mod message;
mod task_driver;

pub use flaw::DriverFlaw;
pub use host::{TaskHost, Workers};
pub use message::{Execution, KnownTask, Message, Order};
pub use task_driver::TaskDriver;
