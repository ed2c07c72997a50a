//! One advance of a run, as a state machine: which nodes start, and when the run rolls back.
//!
//! ```text
//! inspect ──► forward ──► withdraw ──► inspect again ──► order targets ──► unwind
//!    └──────────┴───────────────────────────┴──────────────────┴─────────────┴──► finish
//! ```
//!
//! An advance is one call that moves a run forward. Each phase asks for some work, and the next phase begins only when
//! all that work has finished.

mod machine;
mod messages;

pub use machine::Scheduler;
pub use messages::{AdvanceScope, SchedulerAction, Until, WorkResult};
