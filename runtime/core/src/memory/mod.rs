//! The rules of operational memory: what a change does to a scope's records, and how a search ranks them.
//!
//! A record is **live** until it expires or is superseded. Either **ends** it, and retention removes it later.
//!
//! The memory adapter, which does the reading and the storing, is the only user of this module.
#![doc(hidden)]

mod change;
mod profile;
mod rank;
mod record;
mod score;
mod terms;
mod words;

pub use change::{MemoryError, RecordEdit, RemovalCounts, ScopeChange, ScopeHead};
pub use profile::RecordProfile;
pub use rank::{MAX_SEARCHED_RECORDS, RANKING_NAME, Ranking};
pub use record::{IndexEntry, MemoryRecord, StoredRecord};
pub use score::{Score, ScoreBreakdown};
pub use terms::{Query, Terms};

pub use crate::compat::memory::*;
