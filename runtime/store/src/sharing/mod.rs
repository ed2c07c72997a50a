//! Shares one home between many processes, although only one process can have the database open.
//!
//! The process that wins the `election` becomes the `holder` and runs a `server` on a local socket. Every other process
//! is a `guest` of that server. The `router` sends each call the right way, and holds a new election whenever the
//! holder goes.

mod access;
mod context;
mod election;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod guest;
mod handshake;
mod holder;
mod holder_lock;
mod procfs;
mod router;
mod server;
mod suspension;
mod unresponsive;
mod wire;

pub use self::suspension::HandOver;
pub(crate) use self::{access::DatabaseAccess, context::HomeContext, router::Router};
