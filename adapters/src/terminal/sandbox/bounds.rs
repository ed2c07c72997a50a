//! The paths that one command may and may not reach, in terms that suit any system.

use std::{
    env,
    path::{Path, PathBuf},
};

use melra_core::{
    operation::terminal::Invocation,
    policy::{Mode, commands},
};

use super::caches;
use crate::{AdapterContext, resolved, terminal::paths};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// Where Linux keeps named semaphores, which Python's multiprocessing needs.
const SHARED_MEMORY: &str = "/dev/shm";
/// A command needs these to make terminals of its own, but the operator's terminal is among them.
const ALL_TERMINALS: [&str; 2] = ["/dev/ptmx", "/dev/pts"];

/// Whatever is not named here can be read and not written, except that `/dev` cannot be read either.
#[derive(Debug, Default)]
pub(super) struct Bounds {
    pub(super) hidden: Vec<PathBuf>,
    /// Writable, but for what is hidden inside them.
    pub(super) shared: Vec<PathBuf>,
    /// Writable as a whole.
    pub(super) own: Vec<PathBuf>,
    /// Readable as a whole.
    pub(super) readable: Vec<PathBuf>,
}

impl Bounds {
    /// Blocks on the file system, and may create a package manager's cache. Every path has its links resolved.
    pub(super) fn of(
        surroundings: &AdapterContext,
        Invocation { command, args, .. }: &Invocation,
        scratch: &Path,
        terminal: Option<PathBuf>,
        git_dir: Option<PathBuf>,
    ) -> Self {
        let workspace = &surroundings.policy.workspace;
        let rules = &surroundings.policy.rules;
        // Hiding part of the workspace would stop work in the rest, and `/proc` gains entries as the command runs.
        let can_hide = |path: &PathBuf| !path.starts_with(workspace) && !path.starts_with("/proc");
        let hidden = surroundings.reserved_paths().into_iter().flat_map(with_its_links).filter(can_hide).collect();
        let mut own: Vec<_> = DEVICES.map(PathBuf::from).into_iter().chain(terminal).chain([scratch.into()]).collect();
        if commands::only_reads(command, args) {
            let readable = vec![workspace.clone(), surroundings.home.join("artifacts")];
            return Self { hidden, shared: Vec::new(), own, readable };
        }
        own.push(workspace.clone());
        if rules.mode == Mode::Developer {
            own.extend(ALL_TERMINALS.map(|path| resolved(Path::new(path))));
        }
        let listed = rules.sandbox().writable.iter().filter_map(|path| match path.strip_prefix("~") {
            Ok(rest) => Some(env::home_dir()?.join(rest)),
            Err(_) => Some(path.clone()),
        });
        let named = caches::find(&commands::name(command), &rules.command_env).into_iter().chain(listed).chain(git_dir);
        Self { hidden, shared: trustworthy(named.chain([SHARED_MEMORY.into()]), workspace), own, readable: Vec::new() }
    }
}

/// Where `path` leads, and each link on the way: to replace one of those would be to replace the file.
fn with_its_links(path: PathBuf) -> Vec<PathBuf> {
    paths::route(&path).map_or_else(|_| vec![path], |route| [route.links, vec![route.destination]].concat())
}

/// Where the existing `named` paths lead, less those that a command could have redirected or could still.
fn trustworthy(named: impl Iterator<Item = PathBuf>, workspace: &Path) -> Vec<PathBuf> {
    let routes: Vec<_> = named.filter(|path| path.exists()).filter_map(|path| paths::route(&path).ok()).collect();
    let is_within = |path: &Path, folder: &Path| path != folder && path.starts_with(folder);
    let unplanted = |link: &PathBuf| {
        !link.starts_with(workspace) && !routes.iter().any(|other| is_within(link, &other.destination))
    };
    let kept: Vec<_> = routes.iter().filter(|it| it.links.iter().all(unplanted)).map(|it| &it.destination).collect();
    // One that lies in another needs no rule, and a running job could swap it for a link before it is opened.
    let is_outermost = |path: &&PathBuf| !path.starts_with(workspace) && !kept.iter().any(|it| is_within(path, it));
    kept.iter().copied().filter(is_outermost).cloned().collect()
}
