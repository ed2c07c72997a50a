//! Reads the protected files at a set of places. No link is followed.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{self, FileType, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::places::{Place, Role};
use crate::folder_listing::list_folder;
use crate::terminal::{
    paths,
    repository::{
        git_config::{self, GitSetting},
        user_setting,
    },
};

/// The content of a larger file is not kept.
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
/// The most content that is kept for one place.
const MAX_PLACE_BYTES: u64 = 16 * 1024 * 1024;
/// The mode bits that let a folder's owner list it and reach its entries.
const OWNER_MAY_SEARCH: u32 = 0o500;

/// The protected files at one moment.
#[derive(Debug, Default)]
pub(super) struct Listing {
    /// Each file or link, by its absolute path.
    pub(super) files: BTreeMap<PathBuf, ProtectedFile>,
    /// The owner of each place, if it exists.
    pub(super) owners: BTreeMap<PathBuf, EntryId>,
    /// The owners that are git directories.
    pub(super) git_dirs: BTreeSet<PathBuf>,
}

/// Tells a file or folder from a later one of the same name.
#[derive(Debug, PartialEq)]
pub(super) struct EntryId {
    inode: u64,
    created: Option<SystemTime>,
}

#[derive(Debug, Clone)]
pub(super) struct ProtectedFile {
    pub(super) owner: PathBuf,
    pub(super) role: Role,
    pub(super) content: Content,
    /// The time of the last change, in seconds and nanoseconds. A new hard link counts as a change.
    pub(super) changed_at: (i64, i64),
    pub(super) has_other_names: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Content {
    File {
        mode: u32,
        bytes: Vec<u8>,
    },
    Link(PathBuf),
    /// The file is too large, unreadable or not regular. The time is that of its last change, which no program can set.
    NotKept {
        inode: u64,
        changed_at_seconds: i64,
        changed_at_nanoseconds: i64,
    },
}

impl EntryId {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), created: metadata.created().ok() }
    }
}

impl ProtectedFile {
    /// Returns the settings in a configuration file of git, unless it is not a well formed one.
    pub(super) fn git_settings(&self) -> Option<Vec<GitSetting>> {
        match &self.content {
            Content::File { bytes, .. } if self.role == Role::GitConfig => git_config::parse(bytes),
            _ => None,
        }
    }
}

impl Listing {
    pub(super) fn read(places: &BTreeSet<Place>, unlocked: &mut UnlockedFolders) -> Self {
        let mut listing = Self::default();
        for place in places {
            listing.add(place, unlocked);
        }
        listing
    }

    /// Like [`Self::read`], but first adds to `places` all in the workspace that their links and settings lead to.
    pub(super) fn read_with_referenced(
        places: &mut BTreeSet<Place>,
        workspace: &Path,
        unlocked: &mut UnlockedFolders,
    ) -> Self {
        let mut listing = Self::default();
        let mut unread: Vec<_> = places.iter().cloned().collect();
        while let Some(place) = unread.pop() {
            let found = listing.add(&place, unlocked);
            for path in found.iter().flat_map(|path| listing.references(&place, path)) {
                let Ok(route) = paths::trace(&path) else { continue };
                for target in route.links.iter().chain([&route.destination]) {
                    let referenced = place_of_target(target, &place, workspace).filter(|_| !found.contains(target));
                    unread.extend(referenced.filter(|referenced| places.insert(referenced.clone())));
                }
            }
        }
        listing
    }

    /// Makes the file at `path` be `new`, if it is now `old`.
    pub(super) fn replace(&mut self, path: &Path, old: Option<&ProtectedFile>, new: Option<&ProtectedFile>) {
        if self.files.get(path).map(|file| &file.content) != old.map(|file| &file.content) {
            return;
        }
        match new {
            Some(file) => self.files.insert(path.into(), file.clone()),
            None => self.files.remove(path),
        };
    }

    /// Adds the files of one place, and returns their paths.
    fn add(&mut self, place: &Place, unlocked: &mut UnlockedFolders) -> Vec<PathBuf> {
        let Place { owner, role, .. } = place;
        if !self.owners.contains_key(owner) {
            let Some(metadata) = unlocked.inspect(owner).filter(Metadata::is_dir) else { return Vec::new() };
            // A link may have taken the place of a folder above.
            if !owner.canonicalize().is_ok_and(|resolved| resolved == *owner) {
                return Vec::new();
            }
            self.owners.insert(owner.clone(), EntryId::of(&metadata));
        }
        if *role == Role::GitConfig {
            self.git_dirs.insert(owner.clone());
        }

        let mut found = Vec::new();
        let mut bytes_left = MAX_PLACE_BYTES;
        let mut unvisited = Vec::from_iter(first_to_read(place, unlocked));
        while let Some(path) = unvisited.pop() {
            let is_sample = *role == Role::GitHooks && path.extension().is_some_and(|extension| extension == "sample");
            if is_sample {
                continue;
            }
            let Some(metadata) = unlocked.inspect(&path) else { continue };
            if !metadata.is_dir() {
                let file = ProtectedFile {
                    owner: owner.clone(),
                    role: *role,
                    content: read_content(&path, &metadata, &mut bytes_left),
                    changed_at: (metadata.ctime(), metadata.ctime_nsec()),
                    has_other_names: metadata.nlink() > 1,
                };
                self.files.entry(path.clone()).or_insert(file);
                found.push(path);
            } else if matches!(role, Role::Settings | Role::GitHooks) {
                unvisited.extend(unlocked.list(&path).into_iter().map(|(name, _)| path.join(name)));
            }
        }
        found
    }

    /// Returns the paths from which code would run because of the file at `path`, which was found at `place`.
    fn references(&self, place: &Place, path: &Path) -> Vec<PathBuf> {
        let Some(file) = self.files.get(path).filter(|file| file.role != Role::GitPointer) else { return Vec::new() };
        if let Content::Link(_) = file.content {
            let whole_place = place.owner.join(&place.relative);
            return vec![if whole_place.starts_with(path) { whole_place } else { path.into() }];
        }
        let Some(settings) = file.git_settings() else { return Vec::new() };

        let last_value = |section, name| settings.iter().rev().find_map(|setting| setting.value_of(section, name));
        let checkout = place.owner.join(last_value("core", "worktree").unwrap_or(".."));
        let hooks = last_value("core", "hookspath").map(str::to_owned).or_else(|| user_setting("core", "hookspath"));
        let mut referenced = Vec::new();
        if let Some(mut hooks) = hooks.and_then(|path| paths::expand_home(path).ok()) {
            // Husky's hooks are in `.husky/_`, and run the scripts in the folder above.
            if hooks.ends_with("_") {
                hooks.pop();
            }
            referenced.push(checkout.join(hooks));
        }
        let included =
            settings.iter().filter_map(|line| line.value_of("include", "path").or(line.value_of("includeif", "path")));
        referenced.extend(included.filter_map(|path| paths::expand_home(path).ok()).map(|path| place.owner.join(path)));
        referenced
    }
}

/// Returns the place for `target`, which a file at `referrer` leads to, unless it is outside the workspace or is a
/// whole project.
fn place_of_target(target: &Path, referrer: &Place, workspace: &Path) -> Option<Place> {
    let owner = referrer.owner.ancestors().find(|folder| target.starts_with(folder))?;
    let relative = target.strip_prefix(owner).ok().filter(|path| !path.as_os_str().is_empty())?;
    owner.starts_with(workspace).then(|| Place::new(owner, relative, Role::Settings))
}

/// Returns the path of `place`, or that of the first link on the way to it. Returns `None` if the way ends before.
fn first_to_read(place: &Place, unlocked: &mut UnlockedFolders) -> Option<PathBuf> {
    let mut path = place.owner.clone();
    for name in place.relative.parent()? {
        path.push(name);
        if unlocked.inspect(&path)?.is_symlink() {
            return Some(path);
        }
    }
    Some(place.owner.join(&place.relative))
}

fn read_content(path: &Path, metadata: &Metadata, bytes_left: &mut u64) -> Content {
    if metadata.is_symlink() {
        return Content::Link(fs::read_link(path).unwrap_or_default());
    }
    if metadata.is_file()
        && metadata.len() <= MAX_FILE_BYTES.min(*bytes_left)
        && let Ok(bytes) = paths::read_start(path, MAX_FILE_BYTES)
    {
        *bytes_left -= metadata.len();
        return Content::File { mode: metadata.mode() & 0o777, bytes };
    }
    Content::NotKept {
        inode: metadata.ino(),
        changed_at_seconds: metadata.ctime(),
        changed_at_nanoseconds: metadata.ctime_nsec(),
    }
}

/// Reads folders whose modes keep their own owner out, as a command may have set them to hide a hook. Dropping this
/// gives each its mode back.
#[derive(Default)]
pub(super) struct UnlockedFolders(Vec<(PathBuf, Permissions)>);

impl UnlockedFolders {
    /// Returns the entries of `folder`, or none if it cannot be listed.
    pub(super) fn list(&mut self, folder: &Path) -> Vec<(OsString, FileType)> {
        match list_folder(folder) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                folder.parent().and_then(|parent| self.inspect(parent));
                self.inspect(folder);
                list_folder(folder).unwrap_or_default()
            }
            listed => listed.unwrap_or_default(),
        }
    }

    /// Returns the metadata of `path`, and unlocks it if it is a folder.
    fn inspect(&mut self, path: &Path) -> Option<Metadata> {
        let metadata = path.symlink_metadata().ok()?;
        let is_locked = metadata.is_dir() && metadata.mode() & OWNER_MAY_SEARCH != OWNER_MAY_SEARCH;
        if is_locked && fs::set_permissions(path, Permissions::from_mode(metadata.mode() | OWNER_MAY_SEARCH)).is_ok() {
            self.0.push((path.into(), metadata.permissions()));
        }
        Some(metadata)
    }
}

impl Drop for UnlockedFolders {
    fn drop(&mut self) {
        for (folder, permissions) in self.0.drain(..).rev() {
            // A folder that stays unlocked does no harm.
            let _ = fs::set_permissions(folder, permissions);
        }
    }
}
