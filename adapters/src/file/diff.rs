//! A unified diff, bounded in size and in the time that it takes.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use memchr::{memchr_iter, memrchr_iter};
use similar::{Algorithm, DiffOp, DiffTag};

use super::{excerpt::excerpt, snapshot::View};

const MOST_BYTES: usize = 8 << 10;
const LONGEST_LINE: usize = 500;
const MOST_LINES_COMPARED: usize = 200_000;
const CONTEXT: usize = 3;
/// Past this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(50);
const CUT_SHORT: &str = "\\ The preview ends here, but the change goes on\n";

#[derive(Default)]
pub(super) struct Diff {
    text: String,
    cut_short: bool,
}

impl Diff {
    pub(super) fn finish(self) -> String {
        if self.cut_short { self.text + CUT_SHORT } else { self.text }
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) {
        self.line(&format!("rename from {}", quoted(from)));
        self.line(&format!("rename to {}", quoted(to)));
    }

    pub(super) fn change(&mut self, path: &str, before: View<'_>, after: View<'_>) {
        self.describe("deleted", path, before);
        self.describe("new", path, after);
        let old = before.bytes();
        let new = after.bytes();
        if old == new {
            return;
        }
        let name = |side: &str, bytes: Option<&[u8]>| match bytes {
            Some(_) => quoted(&format!("{side}/{}", path.trim_start_matches('/'))).into_owned(),
            None => "/dev/null".into(),
        };
        let old_name = name("a", old);
        let new_name = name("b", new);
        let old = old.unwrap_or_default();
        let new = new.unwrap_or_default();
        if old.contains(&0) || new.contains(&0) {
            return self.line(&format!("Binary files {old_name} and {new_name} differ"));
        }
        self.line(&format!("--- {old_name}"));
        self.line(&format!("+++ {new_name}"));
        self.hunks(old, new);
    }

    /// What has no lines to compare.
    fn describe(&mut self, fate: &str, path: &str, view: View<'_>) {
        match view {
            View::Absent | View::File(_) => {}
            View::Unseen => self.line(&format!("{fate} {}, which is too large or cannot be read", quoted(path))),
            View::Link(target) => {
                self.line(&format!("{fate} link {} -> {}", quoted(path), quoted(&String::from_utf8_lossy(target))));
            }
            View::Folder(inside) => {
                let count = if inside.is_empty() { String::new() } else { format!(" (entries: {})", inside.len()) };
                self.line(&format!("{fate} directory {}{count}", quoted(path)));
                inside.iter().for_each(|item| self.line(&format!("  {}", quoted(&item.path().to_string_lossy()))));
            }
        }
    }

    fn hunks(&mut self, old: &[u8], new: &[u8]) {
        let (skipped, old, new) = without_common_ends(old, new);
        let old = lines(old);
        let new = lines(new);
        let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
        let mut hunks = similar::group_diff_ops(ops, CONTEXT);
        let partial = old.len().max(new.len()) == MOST_LINES_COMPARED;
        if partial && hunks.len() > 1 {
            // It may come only from where the lines were cut off.
            hunks.pop();
        }
        hunks.iter().for_each(|hunk| self.hunk(hunk, &old, &new, skipped));
        self.cut_short |= partial;
    }

    fn hunk(&mut self, ops: &[DiffOp], old: &[&[u8]], new: &[&[u8]], skipped: usize) {
        let span = |side: fn(&DiffOp) -> std::ops::Range<usize>| {
            let start = skipped + ops.first().map_or(0, |op| side(op).start);
            match ops.iter().map(|op| side(op).len()).sum() {
                0 => format!("{start},0"),
                1 => format!("{}", start + 1),
                count => format!("{},{count}", start + 1),
            }
        };
        self.line(&format!("@@ -{} +{} @@", span(DiffOp::old_range), span(DiffOp::new_range)));
        for (tag, old_range, new_range) in ops.iter().map(DiffOp::as_tag_tuple) {
            let old = old.get(old_range).unwrap_or_default();
            let new = new.get(new_range).unwrap_or_default();
            if tag == DiffTag::Equal {
                self.side(' ', old, &[]);
            } else {
                self.side('-', old, new);
                self.side('+', new, old);
            }
        }
    }

    /// A long line is shown from where it departs from its counterpart.
    fn side(&mut self, sign: char, lines: &[&[u8]], counterparts: &[&[u8]]) {
        for (at, line) in lines.iter().enumerate() {
            if self.cut_short {
                return;
            }
            let focus = counterparts.get(at).map_or(0, |other| common(line.iter(), other.iter()));
            let ended = line.strip_suffix(b"\n");
            self.line(&format!("{sign}{}", excerpt(ended.unwrap_or(line), focus, LONGEST_LINE)));
            if ended.is_none() {
                self.line("\\ No newline at end of file");
            }
        }
    }

    fn line(&mut self, line: &str) {
        self.cut_short |= self.text.len() + line.len() + 1 + CUT_SHORT.len() > MOST_BYTES;
        if !self.cut_short {
            self.text.extend([line, "\n"]);
        }
    }
}

/// A name with a line break in it must not pass for lines of the diff.
fn quoted(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) { format!("{name:?}").into() } else { name.into() }
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').take(MOST_LINES_COMPARED).collect()
}

fn common<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

/// The parts that differ, with their context, after the number of lines that come before them.
fn without_common_ends<'a>(old: &'a [u8], new: &'a [u8]) -> (usize, &'a [u8], &'a [u8]) {
    let head = common(old.iter(), new.iter());
    let tail = common(old[head..].iter().rev(), new[head..].iter().rev());
    let start = memrchr_iter(b'\n', &old[..head]).nth(CONTEXT).map_or(0, |at| at + 1);
    let dropped = memchr_iter(b'\n', &old[old.len() - tail..]).nth(CONTEXT).map_or(0, |at| tail - at - 1);
    (memchr_iter(b'\n', &old[..start]).count(), &old[start..old.len() - dropped], &new[start..new.len() - dropped])
}
