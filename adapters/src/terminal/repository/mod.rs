//! Works out where the git repository that a command would use really lies.
//!
//! In enforced mode, `confinement` refuses a repository that reaches outside the workspace. In developer mode, `outer`
//! finds a git directory outside the workspace that the sandbox should let git write to.

mod confinement;
mod outer;
mod pointer_files;

pub(super) use confinement::confine_git_to_workspace;
pub(super) use outer::{OuterRepository, SearchLimit, SearchLimitProbe};
