//! Decodes, edits and compares text in memory. Nothing here touches the disk.

pub(super) mod bytes;
pub(super) mod charset;
mod closest_match;
pub(super) mod hunks;
mod replace;
