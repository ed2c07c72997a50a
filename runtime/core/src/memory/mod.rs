//! The rules of operational memory: what a change does to a scope's records, and how a search ranks them.
//!
//! A record is **live** until it expires or is superseded. Either **ends** it, and retention removes it later.

mod change;
mod rank;
mod record;
mod terms;
mod words;

pub use change::{Change, Compacted, Edit, Head, MemoryError};
pub use rank::{Breakdown, Profile, RANKING, Ranking, SEARCHED, Score};
pub use record::{Card, Note, Record};
pub use terms::{Query, Terms};
