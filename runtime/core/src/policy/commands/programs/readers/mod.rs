//! Reads the arguments that have a small language of their own, for the rows that name a function here.

pub(in crate::policy::commands) mod addresses;
pub(super) mod agent_apps;
pub(super) mod archives;
pub(super) mod awk;
pub(super) mod clouds;
pub(super) mod containers;
pub(super) mod copying;
pub(in crate::policy::commands) mod databases;
pub(super) mod find;
pub(super) mod git;
pub(super) mod git_config;
pub(super) mod http;
pub(in crate::policy::commands) mod inline_code;
pub(super) mod names;
pub(super) mod remote;
pub(super) mod search;
pub(super) mod sed;
pub(super) mod system;
pub(super) mod tasks;
pub(super) mod wrappers;

/// What nearly every reader needs.
mod prelude {
    pub(super) use crate::policy::commands::{
        call::{PathAction, Reach, WrappedBody},
        programs::{arguments::Arguments, description::Description},
        word::{Word, WordForm},
        word_list::list_contains,
    };
}
