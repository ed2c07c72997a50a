//! Commands under a guard, seen from MELRA's side: starting one, capturing its output, waiting for it and ending it.
//!
//! A [`Launcher`] starts a guard and a monitor, which is a Tokio task, for each command. The monitor talks to the
//! guard, and publishes what it learns in a [`Process`], which everyone else reads.

mod guard_connection;
mod launcher;
mod monitor;
mod state;
mod streams;

pub(super) use launcher::Launcher;
pub(super) use state::{Process, ProcessEnd, ProcessOutcome, ProcessSnapshot};
