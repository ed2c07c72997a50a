//! Reads and writes MELRA's entry and hooks in the configuration files of agent apps, for `melra setup` and `melra doctor`.
//!
//! An entry is the part of such a file that tells the app how to start MELRA as an MCP server. The `catalog` lists the
//! apps, `launch` decides what an entry should say, `entry` spells that in each app's dialect, and `edit` merges it
//! into the file without disturbing anything else. `hooks` does the same for the apps that have hooks, and `removal`
//! takes both out again.

pub(crate) mod app;
pub(crate) mod catalog;
pub(crate) mod config_file;
pub(crate) mod edit;
pub(crate) mod entry;
pub(crate) mod existing_entry;
pub(crate) mod folders;
pub(crate) mod hooks;
pub(crate) mod launch;
pub(crate) mod removal;
pub(crate) mod search_path;
