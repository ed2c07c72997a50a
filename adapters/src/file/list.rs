//! The first entries of a folder or tree, in order.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::adapter::DispatchHandle;
use rustix::io::Errno;
use serde::Serialize;

use super::{
    error::{FileError, Result},
    folder::Folder,
    heed,
    ignored::{Ignored, is_tool_folder},
    look::Type,
    place::Place,
    skipped::{SkipReason, Skipped},
    tree::Tree,
    workspace::Workspace,
};

const MOST_ENTRIES: usize = 1000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listed {
    path: String,
    entries: Vec<Listing>,
    truncated: bool,
    /// The ignored folders whose content is among the entries. A reply that must be shorter drops that first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ignored_folders: Vec<String>,
    #[serde(skip_serializing_if = "Skipped::is_empty")]
    skipped: Skipped,
}

#[derive(Serialize)]
struct Listing {
    name: String,
    r#type: Type,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Descent {
    None,
    SourceFolders,
    AllFolders,
}

/// The ignore rules in force in a folder. `None` below a folder that is itself ignored.
type Rules = Option<Arc<Ignored>>;

/// The least names that are found and not yet listed: one more than can be listed, to tell if any are left over.
#[derive(Default)]
struct Frontier(BTreeMap<OsString, (Type, Rules)>);

impl Frontier {
    fn extend(&mut self, folder: &Folder, prefix: &Path, rules: &Rules, leash: &DispatchHandle) -> Result<()> {
        for entry in folder.entries()? {
            heed(leash)?;
            let (name, kind) = entry?;
            self.0.insert(prefix.join(name).into(), (kind.into(), rules.clone()));
            if self.0.len() > MOST_ENTRIES + 1 {
                self.0.pop_last();
            }
        }
        Ok(())
    }
}

/// A recursive list enters ignored folders only if all of the tree then fits, so they never crowd out the source.
pub(super) fn list(workspace: &Workspace, place: &Place, recursive: bool, leash: &DispatchHandle) -> Result<Listed> {
    if !recursive {
        return walk(workspace, place, Descent::None, leash);
    }
    let whole = walk(workspace, place, Descent::AllFolders, leash)?;
    if whole.entries.len() < MOST_ENTRIES || !whole.truncated || whole.ignored_folders.is_empty() {
        return Ok(whole);
    }
    Ok(Listed { truncated: true, ..walk(workspace, place, Descent::SourceFolders, leash)? })
}

fn walk(workspace: &Workspace, place: &Place, descent: Descent, leash: &DispatchHandle) -> Result<Listed> {
    let top: PathBuf = place.absolute().iter().collect();
    let top_folder = place.as_folder()?;
    let mut rules = None;
    if descent != Descent::None {
        rules = Some(Arc::new(Ignored::above(&top, workspace.root()).entering(&top_folder, &top)));
    }
    let mut frontier = Frontier::default();
    frontier.extend(&top_folder, Path::new(""), &rules, leash)?;

    let mut listed = Listed { path: place.shown(), ..Listed::default() };
    // All that is in a folder sorts after it, so always taking the least name gives the whole tree in order.
    while listed.entries.len() < MOST_ENTRIES
        && let Some((name, (kind, rules))) = frontier.0.pop_first()
    {
        listed.entries.push(Listing { name: name.to_string_lossy().into(), r#type: kind });
        if descent == Descent::None || kind != Type::Directory {
            continue;
        }
        let path = Path::new(&name);
        let absolute = top.join(path);
        let is_ignored =
            rules.as_ref().is_some_and(|rules| is_tool_folder(&absolute) || rules.includes(&absolute, true));
        if !workspace.may_see(&absolute) {
            listed.skipped.add(SkipReason::Reserved, place.shown_below(path));
            continue;
        }
        if is_ignored && descent == Descent::SourceFolders {
            listed.skipped.add(SkipReason::Ignored, place.shown_below(path));
            continue;
        }
        if is_ignored {
            listed.ignored_folders.push(name.to_string_lossy().into());
        }
        let entered = place.as_folder()?.descend(path).and_then(|folder| {
            let inside = match rules {
                Some(rules) if !is_ignored => Some(Arc::new(rules.entering(&folder, &absolute))),
                _ => None,
            };
            frontier.extend(&folder, path, &inside, leash)
        });
        match entered {
            Err(FileError::Os(Errno::ACCESS | Errno::PERM)) => {
                listed.skipped.add(SkipReason::Unreadable, place.shown_below(path));
            }
            Err(gone) if gone.is_absence() => {}
            entered => entered?,
        }
    }
    listed.truncated = listed.skipped.has(SkipReason::Unreadable) || !frontier.0.is_empty();
    Ok(listed)
}

/// Where too many match, those in tools' folders give way to the source.
pub(super) fn glob(workspace: &Workspace, place: &Place, glob: &str, leash: &DispatchHandle) -> Result<Listed> {
    let all = matching(Tree::below(place, Some(glob), workspace, leash)?, place, leash)?;
    if all.entries.len() < MOST_ENTRIES || !all.truncated {
        return Ok(all);
    }
    let mut tree = Tree::below(place, Some(glob), workspace, leash)?;
    tree.skips_tool_folders = true;
    let source = matching(tree, place, leash)?;
    Ok(if source.entries.is_empty() { all } else { Listed { truncated: true, ..source } })
}

fn matching(mut tree: Tree<'_>, place: &Place, leash: &DispatchHandle) -> Result<Listed> {
    let found = tree.by_ref().take(MOST_ENTRIES);
    let mut entries: Vec<_> =
        found.map(|found| Listing { name: found.path.to_string_lossy().into(), r#type: found.kind.into() }).collect();
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    let truncated = tree.next().is_some() || tree.skipped.has(SkipReason::Unreadable);
    heed(leash)?;
    Ok(Listed { path: place.shown(), entries, truncated, skipped: tree.skipped, ..Listed::default() })
}
