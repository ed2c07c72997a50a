//! Where the paths in a command line lead, followed link by link as the system would.

use std::{
    env, fs,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
};

use melra_core::{
    operation::{file::normalise, terminal::Invocation},
    policy::{
        Mode,
        commands::{path_arguments, possible_paths},
    },
};

use super::error::Error;
use crate::AdapterContext;

/// Linux's own limit for one path.
const MOST_LINKS: usize = 40;
/// For one whole command line.
const MOST_STEPS: usize = 200_000;
const LONGEST_FILE_NAME: usize = 255;
/// Links into `/proc` that lead a command only to its own streams.
const OWN_STREAMS: [&str; 3] = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// The folder in which the command will run, with links resolved, if neither it nor an argument is off limits.
pub(super) fn confine(
    surroundings: &AdapterContext,
    Invocation { command, cwd, args, .. }: &Invocation,
    only_reads: bool,
) -> Result<PathBuf, Error> {
    let workspace = &surroundings.policy.workspace;
    let reserved = surroundings.reserved_paths();
    let is_reserved = |path: &Path| reserved.iter().any(|it| path.starts_with(it)) || describes_a_process(path);
    let rules = &surroundings.policy.rules;
    let named_cwd = Path::new(cwd.as_deref().unwrap_or("."));
    // What is outside by its spelling, policy has already sent for approval.
    let looks_inside = |path| Path::new(&normalise(&named_cwd.join(path).to_string_lossy(), workspace)).is_relative();
    let mut walker = Walker::default();

    let cwd = walker.walk(workspace, &expand_home(named_cwd)?, is_reserved)?;
    if !cwd.destination.starts_with(workspace) && !rules.unhinged {
        return Err(Error::CwdOutsideWorkspace);
    } else if cwd.crossed {
        return Err(Error::PathReserved);
    }
    let cwd = cwd.destination;
    // The dot makes a file, or a folder that cannot be entered, fail too.
    fs::metadata(cwd.join(".")).map_err(|error| Error::os("cwd must be an existing folder", &error))?;

    let artifacts = surroundings.home.join("artifacts");
    let named = path_arguments(command, args).into_iter().flat_map(possible_paths);
    for path in named.filter(|path| !OWN_STREAMS.contains(path)) {
        let route = walker.walk(&cwd, Path::new(path), is_reserved)?;
        let reads_an_artifact = only_reads && route.destination.starts_with(&artifacts);
        if route.crossed && !reads_an_artifact {
            return Err(Error::PathReserved);
        }
        if rules.mode == Mode::Enforced && !route.destination.starts_with(workspace) && looks_inside(path) {
            return Err(Error::PathOutsideWorkspace);
        }
    }
    Ok(cwd)
}

/// The first `most` bytes of a file. An agent may have put a pipe in its place, so this never waits for a writer.
pub(super) fn read_start(file: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `path` with a leading `~` replaced by the user's home folder.
pub(super) fn expand_home(path: impl AsRef<Path>) -> Result<PathBuf, Error> {
    let path = path.as_ref();
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    let home = env::home_dir().filter(|home| home.is_absolute()).ok_or(Error::HomeUnknown)?;
    Ok(home.join(rest))
}

/// How the absolute `path` gets to where it leads.
pub(super) fn route(path: &Path) -> Result<Route, Error> {
    Walker::default().walk(Path::new("/"), path, |_| false)
}

/// Whether the absolute `path` lies in or leads through `folder`. One that cannot be followed might.
pub(super) fn passes_through(path: &Path, folder: &Path) -> bool {
    let route = Walker::default().walk(Path::new("/"), path, |step| step.starts_with(folder));
    route.ok().is_none_or(|route| route.crossed)
}

/// `/proc/<pid>` holds MELRA's environment, and its links lead elsewhere for the command than for us.
fn describes_a_process(path: &Path) -> bool {
    let entry = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
    entry.is_some_and(|name| name.parse::<u32>().is_ok())
}

pub(super) struct Route {
    /// With links resolved as far as it exists.
    pub(super) destination: PathBuf,
    /// Where each link on the way lies.
    pub(super) links: Vec<PathBuf>,
    /// Whether any step on the way was one of those watched for.
    crossed: bool,
}

#[derive(Default)]
struct Walker {
    steps: usize,
}

impl Walker {
    fn walk(&mut self, from: &Path, path: &Path, is_watched: impl Fn(&Path) -> bool) -> Result<Route, Error> {
        let mut here = from.to_owned();
        let mut ahead = path.to_owned();
        let mut crossed = false;
        let mut links = Vec::new();
        let mut missing_depth = 0_usize;
        'path: loop {
            let mut parts = ahead.components();
            while let Some(part) = parts.next() {
                self.steps += 1;
                if self.steps > MOST_STEPS || links.len() > MOST_LINKS {
                    return Err(Error::PathTooComplex);
                }
                match part {
                    Component::CurDir | Component::Prefix(_) => {}
                    Component::RootDir => here = "/".into(),
                    Component::ParentDir => {
                        here.pop();
                        missing_depth = missing_depth.saturating_sub(1);
                    }
                    Component::Normal(name) => {
                        here.push(name);
                        crossed |= is_watched(&here);
                        if missing_depth > 0 || name.len() > LONGEST_FILE_NAME {
                            missing_depth += 1;
                            continue;
                        }
                        match fs::read_link(&here).map_err(|error| error.kind()) {
                            Ok(target) => {
                                links.push(here.clone());
                                here.pop();
                                ahead = target.join(parts.as_path());
                                continue 'path;
                            }
                            // It exists, and is no link.
                            Err(io::ErrorKind::InvalidInput) => {}
                            // Too long for us to look at, though links may still lead the command there.
                            Err(io::ErrorKind::InvalidFilename) => return Err(Error::PathTooComplex),
                            Err(_) => missing_depth = 1,
                        }
                    }
                }
            }
            return Ok(Route { crossed: crossed || is_watched(&here), destination: here, links });
        }
    }
}
