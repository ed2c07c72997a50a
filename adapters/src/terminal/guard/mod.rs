//! The guard: a small helper process that stands between MELRA and each command.
//!
//! A guard confines its command, and kills the command's whole process tree when it is told to or when MELRA dies. It
//! exits only after that tree is gone, and until then it holds MELRA's liveness lock, by which other processes tell
//! that MELRA is alive. So whoever sees MELRA as dead knows that none of its commands can still have an effect.
//!
//! `entry_point`, `spawn` and `process_tree` run inside the guard. `config` and `guarded_program` run inside MELRA.

mod config;
mod entry_point;
#[cfg(feature = "browser")]
pub(super) mod guarded_program;
pub(super) mod process_table;
mod process_tree;
pub(super) mod protocol;
mod spawn;

pub use config::{GUARD_SUBCOMMAND, GuardConfig};
pub use entry_point::guard_main;
