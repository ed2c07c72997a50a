//! Builds the Landlock ruleset of one command.
//!
//! Landlock only grants, and a grant on a folder covers all below it. So a path is hidden by granting everything
//! beside it, at each level on the way down to it.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs, io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, openat};

use super::mounts;
use crate::terminal::sandbox::{command_sandbox::SandboxSetup, layers::SandboxLayers, path_access::PathAccess};

/// The last version of Landlock's ABI that adds anything used here.
pub(super) const NEWEST_ABI: u8 = 9;

/// Returns the version of Landlock's ABI. To find it out, this confines the calling thread for good.
pub(super) fn probe_on_this_thread() -> Result<u8, RulesetError> {
    let status = Ruleset::default().handle_access(AccessFs::MakeBlock)?.create()?.restrict_self()?;
    Ok((ABI::from(status.landlock) as u8).min(NEWEST_ABI))
}

/// Fills the Landlock ruleset of one command.
pub(crate) struct RuleBuilder {
    /// This is `None` if the sandbox does not use Landlock.
    ruleset: Option<LandlockRuleset>,
}

impl RuleBuilder {
    /// Creates a ruleset that grants nothing yet. The descriptor refers to it, and sees all that [`Self::build`] adds.
    pub(crate) fn new(layers: SandboxLayers) -> io::Result<(Self, Option<OwnedFd>)> {
        if layers.landlock == 0 {
            return Ok((Self { ruleset: None }, None));
        }
        let ruleset = LandlockRuleset::new(ABI::from(i32::from(layers.landlock))).map_err(io::Error::other)?;
        let descriptor = ruleset.rules.try_clone()?.into();
        Ok((Self { ruleset: Some(ruleset) }, descriptor))
    }

    /// Adds the rules for `access`.
    pub(crate) fn build(self, access: &PathAccess) -> io::Result<SandboxSetup> {
        let Some(mut ruleset) = self.ruleset else { return Ok(SandboxSetup::default()) };
        let read = AccessFs::ReadFile.into();
        // A device node in the workspace would be a way into the disk.
        let write = restricted_rights(ruleset.abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);

        let unreadable: Vec<_> = access.hidden.iter().cloned().chain(["/dev".into()]).collect();
        ruleset.grant_except(Path::new("/"), read, &unreadable);
        for path in &access.writable_except_hidden {
            ruleset.grant_except(path, write, &access.hidden);
        }
        for path in &access.approved {
            ruleset.grant_except(path, write & !AccessFs::ResolveUnix, &access.unapproved);
        }
        for path in &access.writable {
            ruleset.grant_despite_hidden_above(path, write, &access.hidden).map_err(io::Error::other)?;
        }
        for path in &access.readable {
            ruleset.grant_despite_hidden_above(path, read, &access.hidden).map_err(io::Error::other)?;
        }
        Ok(SandboxSetup { mounts: mounts::plan(&access.masks, &access.scratch)?, ..SandboxSetup::default() })
    }
}

/// Returns the rights that a command has only where a rule grants them.
///
/// Listing a folder is not among them: denying that on one means denying it on all above it, `/` and `~` included.
/// Nor is running a file, which takes the right to read it anyway.
fn restricted_rights(abi: ABI) -> BitFlags<AccessFs> {
    AccessFs::from_all(abi) & !(AccessFs::ReadDir | AccessFs::Execute)
}

/// A ruleset in the kernel, and the version of the ABI that it uses.
struct LandlockRuleset {
    rules: RulesetCreated,
    abi: ABI,
}

impl LandlockRuleset {
    fn new(abi: ABI) -> Result<Self, RulesetError> {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let mut ruleset = strict.handle_access(restricted_rights(abi))?;
        // Scopes keep signals and abstract sockets inside the sandbox. Older versions have none.
        let scopes = Scope::from_all(abi);
        if !scopes.is_empty() {
            ruleset = ruleset.scope(scopes)?;
        }
        Ok(Self { rules: ruleset.create()?, abi })
    }

    /// Grants `rights` on `path`, which is relative to `folder`, and on all below it.
    ///
    /// A path that cannot be opened gets no grant. A link is not followed, so it grants nothing either.
    fn grant(&mut self, folder: impl AsFd, path: &Path, mut rights: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let Ok(target) = open_without_following(folder, path) else { return Ok(()) };

        // Landlock rejects a rule that gives a file the rights that only a folder can have.
        let file_rights = rights & AccessFs::from_file(self.abi);
        let is_folder = || fstat(&target).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        if file_rights != rights && !is_folder() {
            rights = file_rights;
        }
        (&mut self.rules).add_rule(PathBeneath::new(target, rights))?;
        Ok(())
    }

    /// Like [`Self::grant_except`], but `path` may itself lie in a hidden folder.
    fn grant_despite_hidden_above(
        &mut self,
        path: &Path,
        rights: BitFlags<AccessFs>,
        hidden: &[PathBuf],
    ) -> Result<(), RulesetError> {
        let inside: Vec<_> =
            hidden.iter().filter(|hidden| *hidden != path && hidden.starts_with(path)).cloned().collect();
        if inside.is_empty() {
            return self.grant(CWD, path, rights);
        }
        self.grant_except(path, rights, &inside);
        Ok(())
    }

    /// Grants `rights` on all of `path` but the `hidden` paths inside it.
    ///
    /// An entry that takes no rule, as on some special mounts, stays out of reach.
    fn grant_except(&mut self, path: &Path, rights: BitFlags<AccessFs>, hidden: &[PathBuf]) {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return;
        }
        let names_towards_hidden: BTreeSet<&OsStr> =
            hidden.iter().filter_map(|hidden| hidden.strip_prefix(path).ok()?.iter().next()).collect();
        if names_towards_hidden.is_empty() {
            let _ = self.grant(CWD, path, rights);
            return;
        }

        if let Ok(folder) = open_without_following(CWD, path)
            && let Ok(entries) = fs::read_dir(path)
        {
            let names = entries.flatten().map(|entry| entry.file_name());
            for name in names.filter(|name| !names_towards_hidden.contains(name.as_os_str())) {
                let _ = self.grant(&folder, Path::new(&name), rights);
            }
        }
        // This does not depend on the listing, because a folder such as `/home` may let us through and not be listed.
        for name in names_towards_hidden {
            self.grant_except(&path.join(name), rights, hidden);
        }
    }
}

/// Opens `path` only to refer to it. If it is a link, the descriptor refers to the link itself.
fn open_without_following(folder: impl AsFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    openat(folder, path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}
