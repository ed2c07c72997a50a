//! Works out which paths one sandboxed command may read and write, in terms that suit any system.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use melra_core::policy::{CommandAccess, Mode, path_pattern::PathRoots};

use super::{caches, denied_paths::DeniedPaths, git_view, masks::Masks};
use crate::{AdapterContext, file::user_settings, resolve_links, terminal::paths};

/// The devices that every command may read and write.
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// Where Linux keeps named semaphores, which Python's multiprocessing needs.
const SHARED_MEMORY: &str = "/dev/shm";
/// A command needs these to make terminals of its own. The operator's terminal is among them, so only developer mode
/// allows them.
const ALL_TERMINALS: [&str; 2] = ["/dev/ptmx", "/dev/pts"];

/// The paths of one command that its policy does not name.
#[derive(Debug, Default)]
pub(crate) struct ExtraPaths {
    /// The device of the command's pty, which it may write to.
    pub(crate) terminal: Option<PathBuf>,
    /// A git directory outside the workspace, which it may write to.
    pub(crate) outer_git_dir: Option<PathBuf>,
    /// Paths of the workspace that it may not change. They are given only where masks work.
    pub(crate) read_only: Vec<PathBuf>,
}

/// What a command may do with which paths.
///
/// Whatever is not named here can be read and not written, except that `/dev` cannot be read either.
#[derive(Debug, Default)]
pub(crate) struct PathAccess {
    /// Paths that can be neither read nor written.
    pub(super) hidden: Vec<PathBuf>,
    /// Paths that can be written, but for the hidden paths inside them.
    pub(super) writable_except_hidden: Vec<PathBuf>,
    /// Paths that can be read and written, even inside a hidden one.
    pub(super) writable: Vec<PathBuf>,
    /// Paths that can be read, even inside a hidden one.
    pub(super) readable: Vec<PathBuf>,
    /// Paths that were approved for this command. They can be written but for `unapproved`, and let no socket through.
    pub(super) approved: Vec<PathBuf>,
    pub(super) unapproved: Vec<PathBuf>,
    /// These outrank all of the above.
    pub(super) masks: Masks,
    /// The patterns that make git ignore the hidden files, if the command runs git.
    pub(super) git_excludes: Option<Vec<u8>>,
    /// The command's private `TMPDIR`.
    pub(super) scratch: PathBuf,
}

impl PathAccess {
    /// Works out the access of a command. Every path in the result has its links resolved.
    ///
    /// `can_mask` is asked only if masks are needed. Blocks on the file system, and may create a download cache.
    pub(super) fn for_command(
        context: &AdapterContext,
        access: &CommandAccess,
        scratch: &Path,
        extra: ExtraPaths,
        can_mask: &dyn Fn() -> bool,
    ) -> Self {
        let workspace = &context.policy.workspace;
        let rules = &context.policy.rules;
        let mut this = Self { scratch: scratch.into(), ..Self::default() };

        // Hiding part of the workspace would stop work in the rest, and `/proc` gains entries as the command runs.
        let can_hide = |path: &PathBuf| !path.starts_with(workspace) && !path.starts_with("/proc");
        // The reserved paths are MELRA's home, its policy file and the files that hold credentials.
        this.hidden = context.reserved_paths().into_iter().flat_map(links_and_destination).filter(can_hide).collect();

        this.writable = Vec::from(DEVICES.map(PathBuf::from));
        this.writable.extend(extra.terminal);
        this.writable.push(scratch.into());
        if access.only_reads {
            this.readable = vec![workspace.clone(), context.home.join("artifacts")];
        } else {
            this.writable.push(workspace.clone());
            if rules.mode == Mode::Developer && !access.relies_on_sandbox {
                this.writable.extend(ALL_TERMINALS.map(|path| resolve_links(Path::new(path))));
            }

            let mut outside_workspace = caches::prepare(&access.programs, &rules.command_env);
            outside_workspace.extend(rules.sandbox().writable.iter().filter_map(|path| expand_listed_path(path)));
            outside_workspace.extend(extra.outer_git_dir);
            outside_workspace.push(SHARED_MEMORY.into());
            this.writable_except_hidden = safe_destinations(&outside_workspace, workspace);
            this.approved = this.approved_destinations(&access.approved_paths, workspace);
        }

        this.masks.read_only.extend(extra.read_only);
        this.deny(access, PathRoots { workspace, user_home: rules.user_home.as_deref() }, can_mask);
        this.narrow_approved_paths(can_mask);

        if access.programs.iter().any(|program| program == "git") {
            git_view::uncover_tracked_files(&mut this.masks, workspace);
            this.git_excludes = git_view::excludes(&this.masks, workspace, &this.hidden);
        }
        let writable: Vec<_> = this.writable.iter().chain(&this.writable_except_hidden).chain(&this.approved).collect();
        this.masks.pin_within(&writable);
        this
    }

    /// Keeps the command from credentials, and from what rules deny.
    fn deny(&mut self, access: &CommandAccess, roots: PathRoots<'_>, can_mask: &dyn Fn() -> bool) {
        let DeniedPaths { hidden, read_only, links } = DeniedPaths::find(access, roots);
        let credentials = existing_credentials(access);
        for path in hidden.iter().chain(&credentials).cloned() {
            let is_in_workspace = path.starts_with(roots.workspace);
            if is_in_workspace && can_mask() {
                self.masks.hide_in_workspace(path);
            } else if !is_in_workspace || access.only_reads || credentials.contains(&path) {
                // The folders above such a path take no new entries. In the workspace only a credential is worth that.
                self.hidden.push(path);
            }
        }

        let limits_changes = !read_only.is_empty() || !links.is_empty();
        if limits_changes && !access.only_reads && can_mask() {
            self.masks.read_only.extend(read_only);
            self.masks.pinned.extend(links);
        }
    }

    /// Returns the places that must be writable for the command to change `approved_paths`.
    fn approved_destinations(&self, approved_paths: &[PathBuf], workspace: &Path) -> Vec<PathBuf> {
        let is_writable = |path: &PathBuf| {
            path.starts_with(workspace) || self.writable_except_hidden.iter().any(|folder| path.starts_with(folder))
        };
        // A link that lies in a writable place may have been put there since the approval.
        let routes = approved_paths.iter().filter_map(|path| paths::trace(path).ok());
        let safe_routes = routes.filter(|route| !route.links.iter().any(is_writable));
        let existing =
            safe_routes.filter_map(|route| Some(route.destination.ancestors().find(|path| path.exists())?.into()));
        // A grant on one of these would include the disks, or the kernel's settings.
        existing
            .filter(|path: &PathBuf| {
                !["/dev", "/proc", "/sys"].iter().any(|system| Path::new(system).starts_with(path))
            })
            .collect()
    }

    /// Keeps what is hidden, MELRA's program and the settings of agent apps out of the approved paths.
    fn narrow_approved_paths(&mut self, can_mask: &dyn Fn() -> bool) {
        if self.approved.is_empty() {
            return;
        }
        let exists = |path: &PathBuf| path.symlink_metadata().is_ok();
        let settings = user_settings().into_iter().chain(env::current_exe()).filter(exists);
        let settings: Vec<_> = settings.flat_map(links_and_destination).filter(exists).collect();

        // A folder sorts before what is in it, which its mask then covers.
        self.hidden.sort();
        for (path, is_hidden) in
            self.hidden.iter().map(|path| (path, true)).chain(settings.iter().map(|path| (path, false)))
        {
            let is_inside_approved = self.approved.iter().any(|folder| path != folder && path.starts_with(folder));
            // The workspace and the scratch folder stay writable even inside a hidden folder.
            let holds_writable = self.writable.iter().any(|writable| writable.starts_with(path));
            if path.ancestors().any(|above| self.masks.covered.contains(above)) {
                continue;
            }
            if !is_inside_approved || holds_writable || !exists(path) || !can_mask() {
                self.unapproved.push(path.clone());
            } else if path.is_symlink() {
                self.masks.pinned.insert(path.clone());
            } else if is_hidden {
                self.masks.covered.insert(path.clone());
            } else {
                self.masks.read_only.insert(path.clone());
            }
        }
    }
}

/// Returns where the credentials that are hidden from the command really lie.
///
/// Those that do not exist are left out, because hiding a path takes a rule for each entry beside it.
fn existing_credentials(access: &CommandAccess) -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    // An earlier command may have locked the folder above a credential, for this one to unlock.
    let may_exist =
        |path: &PathBuf| path.metadata().err().is_none_or(|error| error.kind() == io::ErrorKind::PermissionDenied);
    let existing = access.hidden_credentials.iter().map(|path| home.join(path)).filter(may_exist);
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
