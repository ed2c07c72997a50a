//! Opens, reads and creates files through folder handles that follow no link. No rule of policy is applied here.

pub(super) mod attributes;
pub(super) mod checked_path;
pub(super) mod content;
pub(super) mod folder;
pub(super) mod staged_file;
pub(super) mod writable_folder;
