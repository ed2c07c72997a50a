//! MELRA's durable records: one sled database in a home, shared by every process that opens that home.
//! A fleet keeps them in PostgreSQL instead; the `postgres` module has its own invariants.
//!
//! - A commit is acknowledged only after `fdatasync` of the journal, and no get, scan or watch sees it earlier.
//! - One process, the holder, has sled open. The others are its guests, and take over when it goes.
//! - A commit's id lands in the same batch as its writes, so sending it again applies it once.
//! - The writer numbers and links the audit chain within that batch too, so the chain has no gap and no repeat.
//! - After a write error nothing is served until sled has been reopened.
//! - A store that looks damaged is reported and left in place. It is never reset, and never given a new key.
//! - A process whose home was removed or replaced refuses every call from then on, and creates nothing there.
//! - A process is alive while the lock on its own file is held. No clock decides that.
//! - Keys and values mean nothing here. Callers seal what is secret, with [`HomeKey`], before they commit it.

mod engine;
mod error;
mod home;
mod key;
mod layout;
mod liveness;
mod local;
mod os;
mod patience;
#[cfg(feature = "postgres")]
mod postgres;
mod presence;
mod request;
mod sharing;

pub use key::HomeKey;
pub use layout::{Footprint, footprint};
pub use local::{LocalStore, Tuning};
#[cfg(feature = "postgres")]
pub use postgres::{Copied, PostgresStore, copy};
pub use request::{MAX_KEY_BYTES, MAX_TRANSFER_BYTES};
#[cfg(feature = "fuzzing")]
pub use sharing::fuzzing;
