//! The adapters: the only code in MELRA that touches the world.
//!
//! An adapter changes something only in `dispatch`, which needs a `Permit`, and never tries a change twice. It says
//! that nothing happened only when that is certain. Errors that it returns hold no secret.

mod surroundings;
mod terminal;

pub use surroundings::Surroundings;
pub use terminal::{GUARD_SUBCOMMAND, Guard, TerminalAdapter, guard_main};
