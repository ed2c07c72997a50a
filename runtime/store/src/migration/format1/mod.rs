//! Reads a store of format 1: a sled database, a journal of the commits that sled may lack, and a file for each large
//! value. This is the only code that uses sled.
//!
//! postcard depends on the order of fields and variants, so the types in this folder must never change.

mod files;
mod journal;
mod reader;
mod sled_tree;

pub(super) use self::{files::Files, reader::Reader};
