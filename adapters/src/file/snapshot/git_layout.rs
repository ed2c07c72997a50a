//! Says what a path is to git, from its name alone. MELRA never runs git to keep or restore a snapshot.

use super::path::SnapshotPath;

/// The entries of a git directory by which the end of a submodule's name is recognised.
const TOP_LEVEL_NAMES: [&[u8]; 12] = [
    b"HEAD",
    b"branches",
    b"config",
    b"description",
    b"hooks",
    b"index",
    b"info",
    b"logs",
    b"modules",
    b"objects",
    b"packed-refs",
    b"refs",
];

/// A path at or below a `.git` folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct GitPath<'a> {
    /// The git directory: a `.git`, or a submodule's folder in one.
    pub(crate) git_dir: &'a [u8],
    /// The rest of the path. It is empty for the git directory itself.
    pub(crate) name: &'a [u8],
}

/// How an undo treats a file in a git directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GitRole {
    /// It never changes once it is written, and others may have come to need it.
    Object,
    /// Git works it out from the objects, and does without it.
    Derived,
    /// It means that git is at work.
    Lock,
    /// `HEAD`, or the list of tables in a repository that keeps its refs in a reftable.
    Head,
    Ref,
    /// It mirrors another repository, which no undo reaches.
    RemoteRef,
    PackedRefs,
    Index,
    /// The history of a ref, which only grows.
    Reflog,
    /// A note of git's last operation, which the next overwrites.
    Scratch,
    /// Settings, hooks, the list of stashes and whatever else.
    Other,
}

impl<'a> GitPath<'a> {
    pub(crate) fn of(path: &'a SnapshotPath) -> Option<Self> {
        let bytes = path.as_bytes();
        let mut end = component_ends(bytes).find(|(name, _)| *name == b".git")?.1;
        while let Some(below) = bytes[end..].strip_prefix(b"/modules/")
            && let Some((name, name_end)) =
                component_ends(below).skip(1).find(|(name, _)| TOP_LEVEL_NAMES.contains(name))
        {
            end += b"/modules/".len() + name_end - name.len() - 1;
        }
        Some(Self { git_dir: &bytes[..end], name: bytes.get(end + 1..).unwrap_or_default() })
    }

    pub(crate) fn git_dir(self) -> SnapshotPath {
        SnapshotPath::from_bytes(self.git_dir)
    }

    /// Whether this is the folder of the objects, or anything in it.
    pub(crate) fn is_in_objects(self) -> bool {
        matches!(*self.components(), [b"objects", ..] | [b"lfs", b"objects", ..])
    }

    /// Whether this is the repository's configuration or one of its hooks.
    pub(crate) fn may_name_programs(self) -> bool {
        matches!(*self.components(), [b"config"] | [b"hooks", _]) && !self.name.ends_with(b".sample")
    }

    /// The role of a file at this path.
    pub(crate) fn role(self) -> GitRole {
        if self.name.ends_with(b".lock") {
            return GitRole::Lock;
        }
        match *self.components() {
            [b"objects", b"info", b"alternates"] | [b"logs", b"refs", b"stash"] => GitRole::Other,
            [b"objects", b"pack", name] if name.starts_with(b"pack-") || name.starts_with(b"loose-") => GitRole::Object,
            [b"objects", [_, _], name] if name.iter().all(u8::is_ascii_hexdigit) => GitRole::Object,
            [b"lfs", b"objects", ..] => GitRole::Object,
            [b"objects", ..] | [b"info", b"refs"] => GitRole::Derived,
            [b"HEAD"] | [b"worktrees", _, b"HEAD"] | [b"reftable", b"tables.list"] => GitRole::Head,
            [b"index"] | [b"worktrees", _, b"index"] => GitRole::Index,
            [b"packed-refs"] => GitRole::PackedRefs,
            [b"refs", b"remotes", ..] => GitRole::RemoteRef,
            [b"refs", ..] => GitRole::Ref,
            [b"logs", ..] | [b"worktrees", _, b"logs", ..] => GitRole::Reflog,
            [name] | [b"worktrees", _, name] if is_scratch(name) => GitRole::Scratch,
            _ => GitRole::Other,
        }
    }

    fn components(self) -> Vec<&'a [u8]> {
        self.name.split(|byte| *byte == b'/').collect()
    }
}

fn is_scratch(name: &[u8]) -> bool {
    matches!(name, b"COMMIT_EDITMSG" | b"FETCH_HEAD" | b"ORIG_HEAD" | b"AUTO_MERGE" | b"gc.log" | b"gc.pid")
        || name.starts_with(b"sharedindex.")
}

/// Yields each name of a path, with the offset at which it ends.
fn component_ends(path: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut start = 0;
    path.split(|byte| *byte == b'/').map(move |name| {
        let end = start + name.len();
        start = end + 1;
        (name, end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_its_git_directory_and_role() {
        for (path, git_dir, role) in [
            (".git/objects/ab/12cd", ".git", GitRole::Object),
            (".git/objects/info/commit-graph", ".git", GitRole::Derived),
            ("vendor/x/.git/refs/heads/objects", "vendor/x/.git", GitRole::Ref),
            (".git/refs/heads/main.lock", ".git", GitRole::Lock),
            (".git/modules/libs/a/index", ".git/modules/libs/a", GitRole::Index),
            (".git/modules/a/modules/b/HEAD", ".git/modules/a/modules/b", GitRole::Head),
            (".git/worktrees/w/index", ".git", GitRole::Index),
            (".git/logs/refs/stash", ".git", GitRole::Other),
            (".git/MERGE_HEAD", ".git", GitRole::Other),
        ] {
            let path = SnapshotPath::from(path);
            let found = GitPath::of(&path).unwrap();
            assert_eq!((found.git_dir, found.role()), (git_dir.as_bytes(), role), "{path}");
        }
        assert_eq!(GitPath::of(&"a.git/.gitignore".into()), None);
    }
}
