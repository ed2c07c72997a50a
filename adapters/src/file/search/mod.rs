//! Walks a tree as git sees it, and finds the lines that match a pattern. The `list` and `search` actions use this.

pub(super) mod gitignore;
pub(super) mod glob;
pub(super) mod grep;
mod long_lines;
mod matcher;
pub(super) mod parallel;
pub(super) mod skipped;
pub(super) mod walk;
