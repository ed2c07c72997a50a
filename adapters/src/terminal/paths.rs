//! Follows a path link by link, as the system would, to learn where it leads and what it passes through.
//!
//! The functions here block on the file system.

use std::{
    env, fs,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
};

use super::error::TerminalError;

/// The most links that are followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;
/// The most path components that one [`PathWalker`] visits.
const MAX_COMPONENTS: usize = 200_000;
/// No file can have a longer name than this.
const MAX_FILE_NAME_BYTES: usize = 255;

/// Where a path leads, and how it gets there.
pub(super) struct Route {
    /// The end of the path, with links resolved as far as it exists.
    pub(super) destination: PathBuf,
    /// The location of each link that was followed.
    pub(super) links: Vec<PathBuf>,
    /// Whether the destination, or any place on the way to it, is one that the caller was watching for.
    pub(super) touched_watched_path: bool,
}

/// Walks paths under one shared limit on the work, so that a whole command line is checked in bounded time.
#[derive(Default)]
pub(super) struct PathWalker {
    components_visited: usize,
}

impl PathWalker {
    /// Follows `path`, starting in the folder `start`. `is_watched` is asked about each place on the way.
    pub(super) fn walk(
        &mut self,
        start: &Path,
        path: &Path,
        is_watched: impl Fn(&Path) -> bool,
    ) -> Result<Route, TerminalError> {
        let mut current = start.to_owned();
        let mut remaining = path.to_owned();
        let mut touched_watched_path = false;
        let mut links = Vec::new();
        // This counts the components at the end of `current` that do not exist. No link can lie below one of them.
        let mut missing_depth = 0_usize;

        'remaining: loop {
            let mut components = remaining.components();
            while let Some(component) = components.next() {
                self.components_visited += 1;
                if self.components_visited > MAX_COMPONENTS || links.len() > MAX_LINKS {
                    return Err(TerminalError::PathTooComplex);
                }
                match component {
                    Component::CurDir | Component::Prefix(_) => {}
                    Component::RootDir => current = "/".into(),
                    Component::ParentDir => {
                        current.pop();
                        missing_depth = missing_depth.saturating_sub(1);
                    }
                    Component::Normal(name) => {
                        current.push(name);
                        touched_watched_path |= is_watched(&current);
                        if missing_depth > 0 || name.len() > MAX_FILE_NAME_BYTES {
                            missing_depth += 1;
                            continue;
                        }
                        match inspect_entry(&current)? {
                            Entry::Link { target } => {
                                links.push(current.clone());
                                current.pop();
                                remaining = target.join(components.as_path());
                                continue 'remaining;
                            }
                            Entry::NotALink => {}
                            Entry::Missing => missing_depth = 1,
                        }
                    }
                }
            }
            touched_watched_path = touched_watched_path || is_watched(&current);
            return Ok(Route { destination: current, links, touched_watched_path });
        }
    }
}

/// What a walk finds at one place.
enum Entry {
    Link {
        target: PathBuf,
    },
    NotALink,
    /// Nothing is there, or MELRA may not look.
    Missing,
}

fn inspect_entry(path: &Path) -> Result<Entry, TerminalError> {
    match fs::read_link(path).map_err(|error| error.kind()) {
        Ok(target) => Ok(Entry::Link { target }),
        Err(io::ErrorKind::InvalidInput) => Ok(Entry::NotALink),
        // The path is too long for MELRA to look at, though links may still lead the command there.
        Err(io::ErrorKind::InvalidFilename) => Err(TerminalError::PathTooComplex),
        Err(_) => Ok(Entry::Missing),
    }
}

/// Follows the absolute `path` to its destination.
pub(super) fn trace(path: &Path) -> Result<Route, TerminalError> {
    PathWalker::default().walk(Path::new("/"), path, |_| false)
}

/// Whether the absolute `path` lies in `folder` or leads through it. A path that cannot be followed counts as doing so,
/// because it might.
pub fn passes_through(path: &Path, folder: &Path) -> bool {
    match PathWalker::default().walk(Path::new("/"), path, |place| place.starts_with(folder)) {
        Ok(route) => route.touched_watched_path,
        Err(_) => true,
    }
}

/// Replaces a leading `~` in `path` by the user's home folder.
pub(super) fn expand_home(path: impl AsRef<Path>) -> Result<PathBuf, TerminalError> {
    let path = path.as_ref();
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    let home = env::home_dir().filter(|home| home.is_absolute()).ok_or(TerminalError::HomeUnknown)?;
    Ok(home.join(rest))
}

/// Reads up to `max_bytes` from the start of `file`.
///
/// An agent may have put a pipe in the file's place, so this never waits for a writer.
pub(super) fn read_start(file: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file)?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}
