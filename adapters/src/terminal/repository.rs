//! Keeps git, in enforced mode, to a repository that lies wholly in the workspace.
//!
//! Git follows pointers that no argument shows, and an agent can write them.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use melra_core::{operation::terminal::Invocation, policy::commands};

use super::{error::Error, guard::protocol::Order, paths};

/// Refused even when they come from MELRA's own environment.
const LOCATING: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
/// The parts of a repository that may be links into another.
const PARTS: [&str; 7] = ["HEAD", "config", "index", "refs", "packed-refs", "reftable", "logs"];
const LONGEST_POINTER: u64 = 64 * 1024;
const MOST_OBJECT_FOLDERS: usize = 64;

/// Blocks on the file system.
pub(super) fn confine(order: &mut Order, invocation: &Invocation, workspace: &Path) -> Result<(), Error> {
    let requested = invocation.env.keys().map(String::as_str).find(|name| steers_git(name));
    if let Some(name) = requested.or(LOCATING.into_iter().find(|name| order.env.contains_key(*name))) {
        return Err(Error::GitVariableNotAllowed(name.into()));
    }
    let cwd = PathBuf::from(&order.cwd);
    let folders = || cwd.ancestors().take_while(|folder| folder.starts_with(workspace));
    let has = |folder: &Path, name| folder.join(name).symlink_metadata().is_ok();
    // All of them, since git passes over one that it finds invalid.
    for folder in folders() {
        if has(folder, ".git") {
            let named = gitdir_named_by(&folder.join(".git"))?;
            inside(&folder.join(".git"), workspace)?;
            check(&folder.join(named.unwrap_or_else(|| ".git".into())), workspace)?;
        }
        // A bare repository, which needs no folder of a special name.
        if has(folder, "HEAD") {
            check(folder, workspace)?;
        }
    }
    let Some(above) = workspace.parent().filter(|_| commands::only_reads(&invocation.command, &invocation.args)) else {
        return Ok(());
    };
    if above.as_os_str().as_bytes().contains(&b':') {
        // The list of ceilings cannot hold that name, so git is told where the repository is and does not search.
        let top = folders().find(|folder| has(folder, ".git")).unwrap_or(workspace);
        order.env.extend([("GIT_DIR".into(), top.join(".git").into()), ("GIT_WORK_TREE".into(), top.into())]);
    } else {
        order.env.insert("GIT_CEILING_DIRECTORIES".into(), above.into());
    }
    Ok(())
}

fn steers_git(name: &str) -> bool {
    let is_identity = name.starts_with("GIT_AUTHOR_") || name.starts_with("GIT_COMMITTER_");
    name.starts_with("GIT_") && !is_identity || ["HOME", "XDG_CONFIG_HOME"].contains(&name)
}

fn check(repository: &Path, workspace: &Path) -> Result<(), Error> {
    let own = inside(repository, workspace)?;
    let common = pointer(&own.join("commondir"))?.into_iter().next().unwrap_or_default();
    let common = inside(&own.join(common), workspace)?;
    for part in PARTS.iter().flat_map(|part| [own.join(part), common.join(part)]) {
        inside(&part, workspace)?;
    }
    let mut stores = vec![common.join("objects")];
    for _ in 0..MOST_OBJECT_FOLDERS {
        let Some(store) = stores.pop() else { return Ok(()) };
        let store = inside(&store, workspace)?;
        inside(&store.join("pack"), workspace)?;
        for line in pointer(&store.join("info/alternates"))? {
            match line.as_os_str().as_bytes() {
                [] | [b'#', ..] => {}
                // Git would undo escapes in it, and so read another path than we do.
                [b'"', ..] => return Err(Error::GitRepositoryOutside),
                _ => stores.push(store.join(line)),
            }
        }
    }
    Err(Error::PathTooComplex)
}

fn inside(path: &Path, workspace: &Path) -> Result<PathBuf, Error> {
    let destination = paths::route(path)?.destination;
    if destination.starts_with(workspace) { Ok(destination) } else { Err(Error::GitRepositoryOutside) }
}

/// The git directory that `entry` names, if it is a `.git` file.
pub(super) fn gitdir_named_by(entry: &Path) -> Result<Option<PathBuf>, Error> {
    let line = pointer(entry)?.into_iter().next().unwrap_or_default();
    Ok(line.as_os_str().as_bytes().strip_prefix(b"gitdir: ").map(|path| OsStr::from_bytes(path).into()))
}

/// The lines of a file that holds paths. None if it is absent or a folder.
pub(super) fn pointer(file: &Path) -> Result<Vec<PathBuf>, Error> {
    let Ok(mut bytes) = paths::read_start(file, LONGEST_POINTER) else { return Ok(Vec::new()) };
    while bytes.pop_if(|last| b"\r\n".contains(last)).is_some() {}
    // Git stops at a NUL, and takes all the lines of some of these files for one path.
    let is_list = file.ends_with("alternates");
    if bytes.len() as u64 >= LONGEST_POINTER / 2 || bytes.contains(&0) || !is_list && bytes.contains(&b'\n') {
        return Err(Error::PathTooComplex);
    }
    Ok(bytes.split(|byte| *byte == b'\n').map(|line| OsStr::from_bytes(line).into()).collect())
}
