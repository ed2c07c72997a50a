//! MELRA's durable records: one append-only log in a home folder, shared by every process that opens that home.
//! Machines that share one store keep it in PostgreSQL instead; the `postgres` module lists its own invariants.
//!
//! - A commit is acknowledged only after `fdatasync` of the log, and no get, scan or watch sees it earlier.
//! - The log is the only truth. The index is written behind it, and is rebuilt from it if it is lost or damaged.
//! - One process, the holder, has the database open. The others are its guests, and one takes over when it exits.
//! - A commit's id is written in the same group as its writes, so a commit that is sent twice is applied once.
//! - The writer numbers and links the audit chain within that group too, so the chain has no gap and no repeat.
//! - After a write error nothing is served until the log has been reopened.
//! - Opening a whole store, reading it and closing it write nothing to it.
//! - A store that looks damaged is reported and left in place. It is never reset, and never given a new key.
//! - A process whose home was removed or replaced refuses every call from then on, and creates nothing there.
//! - A process is alive while the lock on its own file is held. No clock decides that.
//! - The store does not interpret keys or values. Callers encrypt secrets with [`HomeKey`] before they commit them.

mod backup;
mod check;
mod compat;
mod compression;
mod empty;
mod engine;
mod error;
mod footprint;
mod home;
mod key;
mod layout;
mod liveness;
mod local;
mod migration;
mod os;
#[cfg(feature = "postgres")]
mod postgres;
mod removal;
mod request;
mod sharing;
mod space;
mod timeouts;
mod tuning;
mod watchers;

pub use backup::BackupSummary;
pub use check::CheckReport;
#[doc(hidden)]
pub use empty::empty_records;
pub use engine::log::{Damage, Problem};
pub use footprint::{Footprint, footprint};
pub use key::HomeKey;
pub use local::LocalStore;
pub use migration::needs_upgrade;
#[cfg(feature = "postgres")]
pub use postgres::{CopySummary, PostgresStore, copy_to_postgres};
pub use request::{MAX_KEY_BYTES, MAX_TRANSFER_BYTES};
pub use sharing::HandOver;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use sharing::fuzzing;
pub use tuning::Tuning;

#[cfg(feature = "postgres")]
pub use crate::compat::root::*;
