//! Notices that a file has changed, at the cost of one `stat` while it has not.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    local_disk::is_on_local_disk,
    read::{FileLimits, ReadError, read_file},
};

/// The longest tick of a file system's clock, which is FAT's. A second write within one tick may leave the stamp as it
/// was, so the file is read on every check until its stamp is this old.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// A file, and what was last seen of it.
pub(super) struct WatchedFile {
    path: PathBuf,
    limits: FileLimits,
    last_look: Option<Look>,
}

struct Look {
    stamp: Result<Stamp, io::ErrorKind>,
    /// When the stamp was first seen. This machine's steady clock is used, as the file system's may differ from it.
    stamp_seen_at: Instant,
    /// Whether the file was read so long after that, that any later write must change the stamp.
    is_settled: bool,
    is_on_local_disk: bool,
    /// The bytes, or the text of the error.
    content: Result<Vec<u8>, String>,
}

/// What `stat` tells about a version of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Stamp {
    /// Whether the last change was more than a tick ago. Only a local disk is sure to have this machine's clock.
    fn is_old(&self) -> bool {
        let (changed_at_seconds, _) = self.changed;
        jiff::Timestamp::now().as_second().saturating_sub(changed_at_seconds) > CLOCK_TICK.as_secs().cast_signed() + 1
    }
}

impl WatchedFile {
    pub(super) fn new(path: PathBuf, limits: FileLimits) -> Self {
        Self { path, limits, last_look: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the file's content if it is not what the last call found. The first call always returns it.
    pub(super) fn read_if_changed(&mut self) -> Option<Result<Vec<u8>, ReadError>> {
        self.read_unless_settled(self.stamp(), Instant::now())
    }

    /// Whether one `stat` of a local disk shows that the file is as [`Self::read_if_changed`] last found it.
    pub(super) fn is_surely_unchanged(&self) -> bool {
        self.last_look
            .as_ref()
            .is_some_and(|look| look.is_settled && look.is_on_local_disk && look.stamp == self.stamp())
    }

    fn stamp(&self) -> Result<Stamp, io::ErrorKind> {
        let metadata = if self.limits.may_be_link { fs::metadata(&self.path) } else { self.path.symlink_metadata() };
        metadata.map(Stamp::from).map_err(|error| error.kind())
    }

    fn read_unless_settled(
        &mut self,
        stamp: Result<Stamp, io::ErrorKind>,
        now: Instant,
    ) -> Option<Result<Vec<u8>, ReadError>> {
        let (stamp_seen_at, is_on_local_disk) = match &self.last_look {
            Some(look) if look.stamp == stamp && look.is_settled => return None,
            Some(look) if look.stamp == stamp => (look.stamp_seen_at, look.is_on_local_disk),
            _ => (now, is_on_local_disk(&self.path)),
        };
        let has_clock_ticked = now.duration_since(stamp_seen_at) > CLOCK_TICK
            || (is_on_local_disk && stamp.is_ok_and(|stamp| stamp.is_old()));

        let read = read_file(&self.path, self.limits);
        let is_settled = match &read {
            Err(ReadError::Absent(_)) => stamp.is_err(),
            // The cause may pass with no change to the file, as when the process has too many files open.
            Err(ReadError::Io(_)) => false,
            _ => has_clock_ticked,
        };
        let content = read.as_ref().map(Vec::clone).map_err(ReadError::to_string);
        let has_changed = self.last_look.as_ref().is_none_or(|look| look.content != content);
        self.last_look = Some(Look { stamp, stamp_seen_at, is_settled, is_on_local_disk, content });
        has_changed.then_some(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy_files::read::POLICY_FILE_LIMITS;

    #[test]
    fn a_write_that_leaves_the_stamp_is_seen_until_a_read_after_the_clock_has_ticked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let stamp = Ok(Stamp::from(file.as_file().metadata().unwrap()));
        let mut watched = WatchedFile::new(file.path().into(), POLICY_FILE_LIMITS);
        let start = Instant::now();
        let mut write_and_look = |text: &str, after: Duration| {
            fs::write(file.path(), text).unwrap();
            watched.read_unless_settled(stamp, start + after).map(Result::unwrap)
        };

        assert_eq!(write_and_look("a", Duration::ZERO), Some(b"a".to_vec()));
        assert_eq!(write_and_look("a", Duration::ZERO), None);
        assert_eq!(write_and_look("b", CLOCK_TICK), Some(b"b".to_vec()));
        assert_eq!(write_and_look("c", 100 * CLOCK_TICK), Some(b"c".to_vec()));
        // From now on only the stamp is looked at.
        assert_eq!(write_and_look("d", 100 * CLOCK_TICK), None);
    }
}
