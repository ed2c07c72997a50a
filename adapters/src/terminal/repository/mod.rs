//! Works out where the git repository that a command would use really lies.
//!
//! In enforced mode, `confinement` refuses a repository that reaches outside the workspace. In developer mode, `outer`
//! finds a git directory outside the workspace that the sandbox should let git write to.

mod confinement;
pub(super) mod git_config;
mod outer;
mod pointer_files;

pub(super) use confinement::confine_git_to_workspace;
pub(super) use git_config::user_setting;
pub(super) use outer::{OuterRepository, SearchLimit, SearchLimitProbe};
pub(super) use pointer_files::{find_git_dir, read_first_path};
