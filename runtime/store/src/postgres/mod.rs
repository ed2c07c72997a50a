//! The store in PostgreSQL, which several machines share. Those machines are called a fleet.
//!
//! - A process has one connection. It carries every call, and holds the advisory lock that says the process is alive.
//! - A group of commits is one statement, so no lock is held across a round trip.
//! - A store of format 1 is upgraded before anything is written to it, and never while an older process has a session.
//! - A call whose connection is cut is sent again on a new one, once the server's half of the old one has ended.

mod address;
mod connection;
mod copy;
mod group;
mod notifications;
mod session;
mod store;
mod upgrade;
mod url;
mod writer;

pub use self::{
    copy::{CopySummary, copy_to_postgres},
    store::PostgresStore,
};
