//! Works out where a path leads, by following `..` and links, whether or not anything is there yet.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::normalize::find_equivalent_name;

/// A path that passes through more links than this is taken for a loop.
const MAX_LINKS: usize = 40;

/// What to do if the last component of a path is a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastLink {
    /// The path means what the link leads to.
    Follow,
    /// The path means the link itself.
    Keep,
}

/// Where a path leads, and what was met on the way.
#[derive(Debug, Default)]
pub(crate) struct Resolution {
    /// The absolute path, with no `..` and no link but a kept last one. After an error, it is as far as resolving got.
    pub(crate) path: PathBuf,
    /// How the whole path was spelt just before each link was followed.
    pub(crate) aliases: Vec<PathBuf>,
    pub(crate) has_dangling_link: bool,
    /// The error that ended resolving early, if any.
    pub(crate) error: Option<Errno>,
}

/// One name of a path that is yet to be resolved. The root of an absolute path has the name `/`.
struct Component {
    name: OsString,
    /// Whether the name came from a link's target, and not from the path as it was given.
    is_from_link: bool,
}

impl Component {
    /// Moves `path` on by this component.
    fn apply_to(&self, path: &mut PathBuf) {
        if self.name == ".." {
            path.pop();
        } else {
            path.push(&self.name);
        }
    }
}

/// The components of `path`, last first, so that they can be pushed on a stack.
fn reversed_components(path: &Path, is_from_link: bool) -> impl Iterator<Item = Component> {
    path.iter().rev().filter(|name| *name != ".").map(move |name| Component { name: name.into(), is_from_link })
}

impl Resolution {
    /// Resolves `path` from `root`, which must have no links in it.
    pub(crate) fn new(root: &Path, path: &Path, last_link: LastLink) -> Self {
        let mut resolution = Self { path: root.into(), ..Self::default() };
        let pending = reversed_components(path, false).collect();
        resolution.error = resolution.follow(root, pending, last_link).err();
        resolution
    }

    /// Every name that the path had on the way: its aliases, and then the resolved path.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &Path> {
        self.aliases.iter().chain([&self.path]).map(PathBuf::as_path)
    }

    /// Works through the stack of `pending` components.
    fn follow(&mut self, root: &Path, mut pending: Vec<Component>, last_link: LastLink) -> Result<(), Errno> {
        while let Some(component) = pending.pop() {
            component.apply_to(&mut self.path);
            // The system's answer to a NUL is the same as its answer for "not a link", so look for one here.
            if component.name.as_encoded_bytes().contains(&0) {
                return Err(Errno::INVAL);
            }
            // Neither `root` nor any folder above it is a link.
            let is_known_not_to_be_link = component.name == ".." || root.starts_with(&self.path);
            if is_known_not_to_be_link {
                continue;
            }
            if let Some(name_on_disk) = find_equivalent_name(&self.path) {
                self.path.set_file_name(name_on_disk);
            }
            if pending.is_empty() && last_link == LastLink::Keep {
                continue;
            }

            match rustix::fs::readlink(&self.path, Vec::new()) {
                Ok(_) if self.aliases.len() == MAX_LINKS => return Err(Errno::LOOP),
                Ok(target) => {
                    self.record_alias(&pending);
                    self.path.pop();
                    let target = OsString::from_vec(target.into_bytes());
                    pending.extend(reversed_components(Path::new(&target), true));
                }
                // The entry exists, and is not a link.
                Err(Errno::INVAL) => {}
                Err(Errno::NOENT | Errno::NOTDIR) => self.has_dangling_link |= component.is_from_link,
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    /// Notes how the whole path is spelt now, with the `pending` components still unresolved.
    fn record_alias(&mut self, pending: &[Component]) {
        let mut alias = self.path.clone();
        for component in pending.iter().rev() {
            component.apply_to(&mut alias);
        }
        self.aliases.push(alias);
    }
}
