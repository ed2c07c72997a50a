//! The database as it is used by the holder, the one process that has it open. Reads run on the caller's thread, and
//! commits go through one writer thread.
//!
//! A commit enters through `requests`. The `writer` checks it as part of a `group`, and has the `database` append it to
//! the `log` and then show it in the `index`. A read asks the `view`, which finds keys in the index and values in the
//! log. `reclaim` gives disk space back.

mod database;
mod group;
mod index;
pub(crate) mod log;
mod reclaim;
mod record;
mod requests;
mod store_lock;
mod view;
mod writer;

pub(crate) use self::{
    database::Database, reclaim::reclaim_whenever_due, record::Record, requests::Engine, writer::Writer,
};
#[cfg(feature = "fuzzing")]
pub use self::{
    index::fuzzing::WrittenTable,
    log::fuzzing::{decode_frame, decode_frame_body, encode_frame},
};
