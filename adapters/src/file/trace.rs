//! Works out where a path leads, whether or not anything is there yet.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::spelling::stored_name;

const MOST_LINKS: usize = 40;

/// What to do if the last part of a path is a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

#[derive(Debug, Default)]
pub(super) struct Trace {
    /// Absolute, with no `..` and no link but a kept one. After an error, as far as the trace got.
    pub(super) end: PathBuf,
    /// How the path was spelt just before each link was followed.
    pub(super) aliases: Vec<PathBuf>,
    /// Whether a link on the way leads nowhere.
    pub(super) dangling: bool,
    pub(super) error: Option<Errno>,
}

struct Step {
    name: OsString,
    from_link: bool,
}

/// The steps of `path`, last first. A root is the step `/`.
fn steps(path: &Path, from_link: bool) -> impl Iterator<Item = Step> {
    path.iter().rev().filter(|name| *name != ".").map(move |name| Step { name: name.into(), from_link })
}

fn take(path: &mut PathBuf, step: &Step) {
    if step.name == ".." {
        path.pop();
    } else {
        path.push(&step.name);
    }
}

impl Trace {
    /// Follows `path` from `root`, which has no links in it.
    pub(super) fn new(root: &Path, path: &Path, last_link: LastLink) -> Self {
        let mut trace = Self { end: root.into(), ..Self::default() };
        trace.error = trace.follow(root, steps(path, false).collect(), last_link).err();
        trace
    }

    pub(super) fn spellings(&self) -> impl Iterator<Item = &Path> {
        self.aliases.iter().chain([&self.end]).map(PathBuf::as_path)
    }

    fn follow(&mut self, root: &Path, mut ahead: Vec<Step>, last_link: LastLink) -> Result<(), Errno> {
        while let Some(step) = ahead.pop() {
            take(&mut self.end, &step);
            // The system's answer to a NUL is the same as its answer for "not a link".
            if step.name.as_encoded_bytes().contains(&0) {
                return Err(Errno::INVAL);
            }
            if step.name == ".." || root.starts_with(&self.end) {
                continue;
            }
            if let Some(stored) = stored_name(&self.end) {
                self.end.set_file_name(stored);
            }
            if ahead.is_empty() && last_link == LastLink::Keep {
                continue;
            }
            match rustix::fs::readlink(&self.end, Vec::new()) {
                Ok(_) if self.aliases.len() == MOST_LINKS => return Err(Errno::LOOP),
                Ok(target) => {
                    let mut alias = self.end.clone();
                    ahead.iter().rev().for_each(|step| take(&mut alias, step));
                    self.aliases.push(alias);
                    self.end.pop();
                    ahead.extend(steps(Path::new(&OsString::from_vec(target.into_bytes())), true));
                }
                Err(Errno::INVAL) => {}
                Err(Errno::NOENT | Errno::NOTDIR) => self.dangling |= step.from_link,
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }
}
