//! The terminal adapter: commands that run to their end or stay as background jobs, each under a guard.
//!
//! A command passes through these modules in order:
//!
//! 1. `resolve` finds its executable, folder and environment, and refuses what is off limits.
//! 2. `prepared_command` adds its `sandbox`, its `pty` and a snapshot of the `protected_files`, some of which
//!    `restoration` puts back afterwards.
//! 3. `process` starts a `guard` for it, captures its output, and notices its end.
//! 4. `jobs` gives it an actor, if it is a background job.
//! 5. `results` describes what happened, with any `denied_changes`.
//!
//! A function that says it blocks is called only on a blocking thread, so that a hung mount delays no timer or cancel.

mod adapter;
mod approved_executable;
mod capture;
mod command_line;
mod denied_changes;
mod environment;
mod error;
mod findings;
mod git_read;
mod guard;
mod jobs;
mod lookup;
mod paths;
mod prepared_command;
mod process;
mod protected_files;
mod pty;
mod repository;
mod resolve;
mod restoration;
mod results;
mod sandbox;
mod screen;
mod stdio_process;
mod survey;

pub use adapter::TerminalAdapter;
#[cfg(feature = "browser")]
pub(crate) use guard::guarded_program::{GuardedProcess, GuardedProgram};
pub use guard::{GUARD_SUBCOMMAND, GuardConfig, guard_main};
pub use paths::passes_through;
pub(crate) use restoration::PathsRunByGit;
pub use sandbox::{SandboxGap, can_confine_unasked_commands, sandbox_gaps, sandbox_support};
pub(crate) use stdio_process::{StdioProcess, StdioProgram};
