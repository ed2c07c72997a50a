//! Judges what a command line can do from its program's name and its arguments alone. Nothing here looks at the file
//! system or runs a program.

mod analysis;
mod call;
mod effects;
mod executable;
mod git;
mod grep;
mod options;
mod paths;
mod program;
mod programs;
mod released_reads;
mod ripgrep;
mod shell;
pub mod targets;
#[cfg(test)]
mod tests;
mod word;
mod word_list;

pub use analysis::{CommandAnalysis, CommandPart, ScriptLimit};
pub use call::{
    CodeSource, GuessedEffects, Mount, Operand, OutwardAction, PathAction, PathUse, ProgramCall, Reach, WrappedBody,
    WrappedCommand,
};
pub use effects::{is_success, may_send, only_reads, traits};
pub use executable::Executable;
pub use git::GitRead;
pub use paths::{path_arguments, possible_paths, unexpanded_path_argument};
pub use program::{is_allowed, is_shell, program_name};
pub use programs::describe_call;
pub use word::{Word, WordForm, WordRoot};

pub use crate::compat::policy_commands::*;
pub(super) use program::{is_never_allowed, is_path};
pub(super) use word_list::list_contains;
