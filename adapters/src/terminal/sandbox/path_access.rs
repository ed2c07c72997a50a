//! Works out which paths one sandboxed command may read and write, in terms that suit any system.

use std::{
    env,
    path::{Path, PathBuf},
};

use melra_core::policy::{CommandAccess, Mode};

use super::caches;
use crate::{AdapterContext, resolve_links, terminal::paths};

/// The devices that every command may read and write.
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// Where Linux keeps named semaphores, which Python's multiprocessing needs.
const SHARED_MEMORY: &str = "/dev/shm";
/// A command needs these to make terminals of its own. The operator's terminal is among them, so only developer mode
/// allows them.
const ALL_TERMINALS: [&str; 2] = ["/dev/ptmx", "/dev/pts"];

/// What a command may do with which paths.
///
/// Whatever is not named here can be read and not written, except that `/dev` cannot be read either.
#[derive(Debug, Default)]
pub(crate) struct PathAccess {
    /// Paths that can be neither read nor written.
    pub(super) hidden: Vec<PathBuf>,
    /// Paths that can be written, but for the hidden paths inside them.
    pub(super) writable_except_hidden: Vec<PathBuf>,
    /// Paths that can be read and written as a whole.
    pub(super) writable: Vec<PathBuf>,
    /// Paths that can be read as a whole, even inside a hidden one.
    pub(super) readable: Vec<PathBuf>,
}

impl PathAccess {
    /// Works out the access of a command. Every path in the result has its links resolved.
    ///
    /// Blocks on the file system, and may create a package manager's cache.
    pub(super) fn for_command(
        context: &AdapterContext,
        access: &CommandAccess,
        scratch: &Path,
        terminal: Option<PathBuf>,
        outer_git_dir: Option<PathBuf>,
    ) -> Self {
        let workspace = &context.policy.workspace;
        let rules = &context.policy.rules;

        // Hiding part of the workspace would stop work in the rest, and `/proc` gains entries as the command runs.
        let can_hide = |path: &PathBuf| !path.starts_with(workspace) && !path.starts_with("/proc");
        // The reserved paths are MELRA's home, its policy file and the files that hold credentials.
        let reserved = context.reserved_paths().into_iter().flat_map(links_and_destination);
        let hidden = reserved.chain(existing_credentials(access)).filter(can_hide).collect();

        let mut writable = Vec::from(DEVICES.map(PathBuf::from));
        writable.extend(terminal);
        writable.push(scratch.into());
        if access.only_reads {
            let readable = vec![workspace.clone(), context.home.join("artifacts")];
            return Self { hidden, writable_except_hidden: Vec::new(), writable, readable };
        }

        writable.push(workspace.clone());
        if rules.mode == Mode::Developer && !access.relies_on_sandbox {
            writable.extend(ALL_TERMINALS.map(|path| resolve_links(Path::new(path))));
        }

        let mut outside_workspace = caches::prepare(&access.programs, &rules.command_env);
        outside_workspace.extend(rules.sandbox().writable.iter().filter_map(|path| expand_listed_path(path)));
        outside_workspace.extend(outer_git_dir);
        outside_workspace.push(SHARED_MEMORY.into());
        let writable_except_hidden = safe_destinations(&outside_workspace, workspace);
        Self { hidden, writable_except_hidden, writable, readable: Vec::new() }
    }
}

/// Returns where the credentials that are hidden from the command really lie.
///
/// Those that do not exist are left out, because hiding a path takes a rule for each entry beside it.
fn existing_credentials(access: &CommandAccess) -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let existing = access.hidden_credentials.iter().map(|path| home.join(path)).filter(|path| path.exists());
    existing.map(|path| resolve_links(&path)).collect()
}

/// Expands a leading `~` in a path from the policy's `sandbox.writable`. Returns `None` if the user has no home.
fn expand_listed_path(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}

/// Returns where `path` leads, and each link on the way: to replace one of those would be to replace the file.
fn links_and_destination(path: PathBuf) -> Vec<PathBuf> {
    let Ok(route) = paths::trace(&path) else { return vec![path] };
    let mut found = route.links;
    found.push(route.destination);
    found
}

/// Returns where the existing `candidates` lead, less those that a command could have redirected or still could.
fn safe_destinations(candidates: &[PathBuf], workspace: &Path) -> Vec<PathBuf> {
    let existing = candidates.iter().filter(|path| path.exists());
    let routes: Vec<_> = existing.filter_map(|path| paths::trace(path).ok()).collect();
    let is_below = |path: &Path, folder: &Path| path != folder && path.starts_with(folder);

    // A link that lies in a writable place may have been put there by an earlier command.
    let may_be_planted =
        |link: &PathBuf| link.starts_with(workspace) || routes.iter().any(|route| is_below(link, &route.destination));
    let safe_routes = routes.iter().filter(|route| !route.links.iter().any(may_be_planted));
    let destinations: Vec<_> = safe_routes.map(|route| &route.destination).collect();

    // A path inside another needs no rule, and a running job could swap it for a link before it is opened.
    let is_outermost =
        |path: &&PathBuf| !path.starts_with(workspace) && !destinations.iter().any(|other| is_below(path, other));
    destinations.iter().copied().filter(is_outermost).cloned().collect()
}
