//! The files that a policy comes from: the operator's policy file, and the team's rules file in the workspace.
//!
//! This module reads them, follows their edits for a running kernel, and adds and removes rules.

pub(crate) mod edit;
mod follower;
mod live_edit;
mod local_disk;
pub(crate) mod read;
pub(crate) mod server_notices;
pub(crate) mod team;
mod watched_file;

pub(crate) use follower::PolicyFollower;
