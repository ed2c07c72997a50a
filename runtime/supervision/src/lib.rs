//! How MELRA supervises an actor: one restart policy, and one supervisor that applies it.
//!
//! - [`Supervised`] is a handle to an actor that is replaced when it exits: an adapter, a browser session or an
//!   upstream server.
//! - [`Temporary`] is a handle to an actor that is never replaced, because that would repeat an effect: a background
//!   job.
//! - A message is delivered at most once. A caller always learns whether an actor may have received it.
//! - Mailboxes are bounded, and dropping a handle ends its actor.
//!
//! This crate serves MELRA's other crates. Its interface may change in any release.

mod parent;
mod restarts;
mod status;
mod supervised;
mod supervisor;
mod temporary;

pub use parent::Parent;
pub use restarts::{Backoff, Pause, Restarts};
pub use status::Exit;
pub use supervised::{CallError, Supervised};
pub use supervisor::{ChildSpec, StartMode};
pub use temporary::Temporary;

/// How many calls may wait on one actor. ractor's mailboxes have no limit, so the handles apply this one.
const MAX_PENDING_CALLS: usize = 4096;
