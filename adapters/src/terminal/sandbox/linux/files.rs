//! The Landlock ruleset.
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

use crate::terminal::sandbox::{Bounds, Layers};

/// The last version that adds anything used here.
pub(super) const NEWEST: u8 = 9;

/// Confines the calling thread, and returns the version of Landlock.
pub(super) fn try_on_this_thread() -> Result<u8, RulesetError> {
    let status = Ruleset::default().handle_access(AccessFs::MakeBlock)?.create()?.restrict_self()?;
    Ok((ABI::from(status.landlock) as u8).min(NEWEST))
}

pub(in crate::terminal::sandbox) struct Rules(Option<Grants>);

impl Rules {
    /// Rules that grant nothing yet, and a descriptor that will see all that [`Self::fill`] adds.
    pub(in crate::terminal::sandbox) fn new(layers: Layers) -> io::Result<(Self, Option<OwnedFd>)> {
        if layers.landlock == 0 {
            return Ok((Self(None), None));
        }
        let grants = Grants::new(ABI::from(i32::from(layers.landlock))).map_err(io::Error::other)?;
        let descriptor = grants.ruleset.try_clone()?.into();
        Ok((Self(Some(grants)), descriptor))
    }

    /// Returns the command line that has to start the command: on Linux, none.
    pub(in crate::terminal::sandbox) fn fill(self, bounds: &Bounds) -> io::Result<Vec<String>> {
        let Some(mut grants) = self.0 else { return Ok(Vec::new()) };
        let read = AccessFs::ReadFile.into();
        // A device node in the workspace would be a way into the disk.
        let write = handled(grants.abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let unread: Vec<_> = bounds.hidden.iter().cloned().chain(["/dev".into()]).collect();
        grants.around(Path::new("/"), read, &unread);
        for path in &bounds.shared {
            grants.around(path, write, &bounds.hidden);
        }
        for (paths, access) in [(&bounds.own, write), (&bounds.readable, read)] {
            for path in paths {
                grants.whole(CWD, path, access).map_err(io::Error::other)?;
            }
        }
        Ok(Vec::new())
    }
}

/// Any folder may be listed: denying that on one means denying it on all above it, `/` and `~` among them. Running a
/// file takes the right to read it.
fn handled(abi: ABI) -> BitFlags<AccessFs> {
    AccessFs::from_all(abi) & !(AccessFs::ReadDir | AccessFs::Execute)
}

struct Grants {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Grants {
    fn new(abi: ABI) -> Result<Self, RulesetError> {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled(abi))?;
        let scopes = Scope::from_all(abi);
        Ok(Self { ruleset: if scopes.is_empty() { ruleset } else { ruleset.scope(scopes)? }.create()?, abi })
    }

    /// What cannot be opened gets no grant. A link is not followed, so it grants nothing either.
    fn whole(&mut self, folder: impl AsFd, path: &Path, mut access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let Ok(target) = locate(folder, path) else { return Ok(()) };
        let on_a_file = access & AccessFs::from_file(self.abi);
        if on_a_file != access && !fstat(&target).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir()) {
            access = on_a_file;
        }
        (&mut self.ruleset).add_rule(PathBeneath::new(target, access)).map(drop)
    }

    /// Grants all of `path` but the `hidden`. An entry that takes no rule, as on some special mounts, stays shut.
    fn around(&mut self, path: &Path, access: BitFlags<AccessFs>, hidden: &[PathBuf]) {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return;
        }
        let leading_there: BTreeSet<&OsStr> =
            hidden.iter().filter_map(|hidden| hidden.strip_prefix(path).ok()?.iter().next()).collect();
        if leading_there.is_empty() {
            return drop(self.whole(CWD, path, access));
        }
        if let (Ok(folder), Ok(entries)) = (locate(CWD, path), fs::read_dir(path)) {
            let names = entries.flatten().map(|entry| entry.file_name());
            for name in names.filter(|name| !leading_there.contains(name.as_os_str())) {
                let _ = self.whole(&folder, Path::new(&name), access);
            }
        }
        // Apart from the listing, because a folder such as `/home` may let us through and not be listed.
        for name in leading_there {
            self.around(&path.join(name), access, hidden);
        }
    }
}

fn locate(folder: impl AsFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    openat(folder, path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}
