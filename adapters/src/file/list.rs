//! The first entries of a folder or tree, in order.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use melra_core::adapter::Leash;
use rustix::io::Errno;
use serde::Serialize;

use super::{
    error::{FileError, Result},
    folder::Folder,
    heed,
    look::Type,
    place::Place,
    tree::Tree,
    workspace::Workspace,
};

const MOST_ENTRIES: usize = 1000;

#[derive(Serialize)]
pub(super) struct Listed {
    path: String,
    entries: Vec<Listing>,
    truncated: bool,
}

#[derive(Serialize)]
struct Listing {
    name: String,
    r#type: Type,
}

/// The least names that are found and not yet listed: one more than can be listed, to tell if any are left over.
#[derive(Default)]
struct Frontier(BTreeMap<OsString, Type>);

impl Frontier {
    fn extend(&mut self, folder: &Folder, prefix: &Path, leash: &Leash) -> Result<()> {
        for entry in folder.entries()? {
            heed(leash)?;
            let (name, kind) = entry?;
            self.0.insert(prefix.join(name).into(), kind.into());
            if self.0.len() > MOST_ENTRIES + 1 {
                self.0.pop_last();
            }
        }
        Ok(())
    }
}

pub(super) fn list(workspace: &Workspace, place: &Place, recursive: bool, leash: &Leash) -> Result<Listed> {
    let (mut frontier, mut entries, mut unreadable) = (Frontier::default(), Vec::new(), false);
    frontier.extend(&place.as_folder()?, Path::new(""), leash)?;
    // All that is in a folder sorts after it, so always taking the least name gives the whole tree in order.
    while entries.len() < MOST_ENTRIES
        && let Some((name, kind)) = frontier.0.pop_first()
    {
        let path = Path::new(&name);
        if recursive && kind == Type::Directory && workspace.may_see(&place.absolute().join(path)) {
            match place.as_folder()?.descend(path).and_then(|folder| frontier.extend(&folder, path, leash)) {
                Err(FileError::Os(Errno::ACCESS | Errno::PERM)) => unreadable = true,
                Err(gone) if gone.is_absence() => {}
                read => read?,
            }
        }
        entries.push(Listing { name: name.to_string_lossy().into(), r#type: kind });
    }
    Ok(Listed { path: place.shown(), entries, truncated: unreadable || !frontier.0.is_empty() })
}

pub(super) fn glob(workspace: &Workspace, place: &Place, glob: &str, leash: &Leash) -> Result<Listed> {
    let mut tree = Tree::below(place, Some(glob), workspace, leash)?;
    let found = tree.by_ref().take(MOST_ENTRIES);
    let mut entries: Vec<_> =
        found.map(|found| Listing { name: found.path.to_string_lossy().into(), r#type: found.kind.into() }).collect();
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    let truncated = tree.next().is_some() || tree.incomplete;
    heed(leash)?;
    Ok(Listed { path: place.shown(), entries, truncated })
}
