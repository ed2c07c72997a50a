//! The database as it is used by the holder, the one process that has it open. Reads run on the caller's thread, and
//! commits go through one writer thread.
//!
//! A commit enters through `requests`. The `writer` checks it as part of a `group`, syncs it to the `journal`, shows it
//! in the `view` and acknowledges it. Later the sled `database` absorbs it from the journal. Large values are kept in
//! `bulk` files, and `compaction` gives disk space back.

mod bulk;
mod compaction;
mod database;
mod draft;
mod edits;
mod group;
mod high_water_mark;
mod journal;
mod log_check;
mod messages;
mod record;
mod requests;
mod sled_tree;
mod space;
mod view;
mod writer;

pub(crate) use self::{requests::Engine, writer::Writer};
