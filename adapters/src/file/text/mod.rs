//! Decodes, edits and compares text in memory. Nothing here touches the disk.

pub(super) mod bytes;
pub(super) mod charset;
mod closest_match;
mod replace;
