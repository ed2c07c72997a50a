//! Writes changes as a unified diff in git's format, byte for byte, so that `git apply` takes it.
//!
//! What git could not apply, such as a binary file, is a comment line, which `git apply` passes over.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use melra_core::snapshot::summary::ChangeKind;
use serde::Serialize;

use crate::file::{
    error::Result,
    snapshot::{
        contents::ContentSource,
        path::SnapshotPath,
        state::{PathContent, PathState, StateChange},
    },
    text::hunks::{Hunks, is_text},
};

/// After this long the comparison of one file gives a diff that is still right, but may not be the shortest.
const COMPARISON_TIMEOUT: Duration = Duration::from_secs(2);

/// How many lines a change added and removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

impl std::ops::AddAssign for LineCounts {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.removed += other.removed;
    }
}

/// The change of one path.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileDiff {
    pub path: String,
    pub change: ChangeKind,
    /// `None` for what has no lines, such as a binary file or a folder.
    pub lines: Option<LineCounts>,
    /// Whole lines, which hold the files' own bytes.
    pub patch: Vec<u8>,
}

/// One side of a change, as git sees it.
#[derive(PartialEq, Eq)]
struct GitBlob {
    mode: &'static str,
    bytes: Vec<u8>,
}

const LINK_MODE: &str = "120000";

impl FileDiff {
    pub(super) fn new(path: &SnapshotPath, change: &StateChange, contents: &ContentSource<'_>) -> Result<Self> {
        let mut diff = Self { path: path.to_string(), change: change.kind(), lines: None, patch: Vec::new() };
        let old = read_blob(change.before.as_ref(), contents)?;
        let new = read_blob(change.after.as_ref(), contents)?;
        if let Some(uncovered) = change.states().find_map(PathState::uncovered) {
            diff.write_comment(path, uncovered.reason.describe());
        } else if old.is_none() && new.is_none() {
            diff.write_comment(path, "a folder");
        } else if old == new {
            diff.write_comment(path, "only its mode");
        } else if !old.iter().chain(&new).all(|blob| is_text(&blob.bytes)) {
            diff.write_comment(path, "a binary file");
        } else if let (Some(old), Some(new)) = (&old, &new)
            && (old.mode == LINK_MODE) != (new.mode == LINK_MODE)
        {
            // Git writes a change between a file and a link as a deletion and a creation.
            diff.write_blobs(path, Some(old), None);
            diff.write_blobs(path, None, Some(new));
        } else {
            diff.write_blobs(path, old.as_ref(), new.as_ref());
        }
        Ok(diff)
    }

    fn write_line(&mut self, line: std::fmt::Arguments<'_>) {
        // Writing to memory cannot fail.
        let _ = writeln!(self.patch, "{line}");
    }

    fn write_comment(&mut self, path: &SnapshotPath, what: &str) {
        let change = self.change;
        self.write_line(format_args!("# {change} {} ({what})", quote("", path)));
    }

    fn write_blobs(&mut self, path: &SnapshotPath, old: Option<&GitBlob>, new: Option<&GitBlob>) {
        let (old_name, new_name) = (quote("a/", path), quote("b/", path));
        self.write_line(format_args!("diff --git {old_name} {new_name}"));
        match (old.map(|blob| blob.mode), new.map(|blob| blob.mode)) {
            (None, Some(mode)) => self.write_line(format_args!("new file mode {mode}")),
            (Some(mode), None) => self.write_line(format_args!("deleted file mode {mode}")),
            (Some(old), Some(new)) if old != new => self.write_line(format_args!("old mode {old}\nnew mode {new}")),
            _ => {}
        }

        let mut counts = self.lines.unwrap_or_default();
        let [old_bytes, new_bytes] = [old, new].map(|blob| blob.map_or(&[][..], |blob| &blob.bytes));
        if old_bytes != new_bytes {
            // A tab marks the end of a name that has spaces.
            let name = |blob: Option<&GitBlob>, name: String| match blob {
                Some(_) if name.contains(' ') => name + "\t",
                Some(_) => name,
                None => "/dev/null".into(),
            };
            self.write_line(format_args!("--- {}\n+++ {}", name(old, old_name), name(new, new_name)));
            counts += self.write_hunks(old_bytes, new_bytes);
        }
        self.lines = Some(counts);
    }

    fn write_hunks(&mut self, old: &[u8], new: &[u8]) -> LineCounts {
        let mut counts = LineCounts::default();
        for (header, runs) in Hunks::compare(old, new, usize::MAX, Instant::now() + COMPARISON_TIMEOUT).iter() {
            self.write_line(format_args!("{header}"));
            for run in runs {
                counts.added += if run.sign == '+' { run.lines.len() } else { 0 };
                counts.removed += if run.sign == '-' { run.lines.len() } else { 0 };
                for line in run.lines {
                    self.patch.push(run.sign as u8);
                    self.patch.extend_from_slice(line);
                    if !line.ends_with(b"\n") {
                        self.write_line(format_args!("\n\\ No newline at end of file"));
                    }
                }
            }
        }
        counts
    }
}

fn read_blob(state: Option<&PathState>, contents: &ContentSource<'_>) -> Result<Option<GitBlob>> {
    let Some(state) = state else { return Ok(None) };
    Ok(match &state.content {
        PathContent::File(file) => {
            let is_executable = state.mode().is_some_and(|mode| mode & 0o100 != 0);
            Some(GitBlob { mode: if is_executable { "100755" } else { "100644" }, bytes: contents.read(file)? })
        }
        PathContent::Link(target) => Some(GitBlob { mode: LINK_MODE, bytes: target.to_vec() }),
        PathContent::Folder | PathContent::Uncovered(_) => None,
    })
}

/// Writes a name as git does: in quotes and with octal escapes, if it could otherwise pass for more than a name.
fn quote(prefix: &str, path: &SnapshotPath) -> String {
    let bytes = path.as_bytes().strip_prefix(b"/").unwrap_or(path.as_bytes());
    let needs_escape = |letter: char| letter.is_control() || letter == '"' || letter == '\\';
    if let Ok(name) = str::from_utf8(bytes)
        && !name.contains(needs_escape)
    {
        return format!("{prefix}{name}");
    }
    let escape = |byte: &u8| match char::from(*byte) {
        letter if letter.is_ascii() && !needs_escape(letter) => letter.to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", bytes.iter().map(escape).collect::<String>())
}
