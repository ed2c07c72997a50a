//! All that is at one path, copied so that it can be put back, or summed up so that it can be recognised.
//!
//! These types are stored, as postcard: their fields and variants must keep their order.

use std::{
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    error::{FileError, Result},
    folder::{DEEPEST_WALK, Folder, kind_of, size_of},
    look::read_within,
    place::Entry,
    staged::Access,
    survey::identity,
};

/// A snapshot rides on one commit, and is in memory meanwhile.
pub(super) const MOST_BYTES: u64 = 64 << 20;
const MOST_ITEMS: usize = 20_000;

/// Each folder before its content, and names in order. Empty where there is nothing.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Snapshot(pub(super) Vec<Item>);

#[derive(Serialize, Deserialize)]
pub(super) struct Item {
    /// From the top of the snapshot, whose own is empty.
    #[serde(with = "serde_bytes")]
    path: Vec<u8>,
    pub(super) access: Access,
    pub(super) body: Body,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Body {
    File(#[serde(with = "serde_bytes")] Vec<u8>),
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
    Folder,
}

/// Tells whether a path still holds what it held.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) shape: Shape,
    /// `None` admits any, as the mode of something new is up to the system.
    pub(super) permissions: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Shape {
    #[default]
    Absent,
    File([u8; 32]),
    /// A link, or a folder with all that is in it.
    Tree([u8; 32]),
    /// What no snapshot can hold is known by its inode.
    Identity(String),
}

/// One side of a diff.
#[derive(Clone, Copy)]
pub(super) enum View<'a> {
    Absent,
    File(&'a [u8]),
    Link(&'a [u8]),
    Folder(&'a [Item]),
    Unseen,
}

impl<'a> View<'a> {
    pub(super) fn bytes(self) -> Option<&'a [u8]> {
        if let Self::File(bytes) = self { Some(bytes) } else { None }
    }
}

impl Item {
    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }
}

impl Snapshot {
    /// `None` if it is too large, cannot be read, or holds a pipe, socket or device.
    pub(super) fn take(entry: Option<&Entry<'_>>) -> Option<Self> {
        let mut items = Vec::new();
        entry.map_or(Ok(()), |entry| read(entry, &mut |item| items.push(item))).ok().map(|()| Self(items))
    }

    pub(super) fn view(&self) -> View<'_> {
        let Some((top, inside)) = self.0.split_first() else { return View::Absent };
        match &top.body {
            Body::File(bytes) => View::File(bytes),
            Body::Link(target) => View::Link(target),
            Body::Folder => View::Folder(inside),
        }
    }

    pub(super) fn mark(&self) -> Mark {
        let mut mark = Mark::default();
        self.0.iter().for_each(|item| mark.add(item));
        mark
    }
}

impl Mark {
    pub(super) fn of(entry: Option<&Entry<'_>>) -> Self {
        let Some(entry) = entry else { return Self::default() };
        let mut mark = Self::default();
        match read(entry, &mut |item| mark.add(&item)) {
            Ok(()) => mark,
            Err(_) => Self { shape: Shape::Identity(identity(&entry.stat)), permissions: None },
        }
    }

    pub(super) fn of_new_folder() -> Self {
        let folder = Item { path: Vec::new(), access: Access::default(), body: Body::Folder };
        Self { permissions: None, ..Snapshot(vec![folder]).mark() }
    }

    pub(super) fn admits(&self, found: &Self) -> bool {
        self.shape == found.shape && (self.permissions.is_none() || self.permissions == found.permissions)
    }

    /// Takes in the next item of a snapshot.
    fn add(&mut self, item: &Item) {
        let (kind, bytes) = match &item.body {
            Body::File(bytes) => (b'f', &bytes[..]),
            Body::Link(target) => (b'l', &target[..]),
            Body::Folder => (b'd', &[][..]),
        };
        let permissions = (kind != b'l').then_some(item.access.permissions());
        let Shape::Tree(so_far) = &mut self.shape else {
            let tree = || Shape::Tree(Sha256::new().chain_update([kind]).chain_update(bytes).finalize().into());
            *self = Self { shape: if kind == b'f' { Shape::of_file(bytes) } else { tree() }, permissions };
            return;
        };
        let described = Sha256::new().chain_update(*so_far).chain_update(&item.path).chain_update([0, kind]);
        *so_far = described.chain_update(permissions.unwrap_or(0).to_be_bytes()).chain_update(bytes).finalize().into();
    }
}

impl Shape {
    pub(super) fn of_file(bytes: &[u8]) -> Self {
        Self::File(Sha256::digest(bytes).into())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => out.write_str("absent"),
            Self::File(hash) => out.write_str(&hex::encode(hash)),
            Self::Tree(hash) => write!(out, "tree {}", hex::encode(hash)),
            Self::Identity(identity) => out.write_str(identity),
        }
    }
}

fn read(entry: &Entry<'_>, each: &mut dyn FnMut(Item)) -> Result<()> {
    Reader { each, bytes_left: MOST_BYTES, items_left: MOST_ITEMS }.read(&entry.folder, entry.name, PathBuf::new())
}

struct Reader<'a> {
    each: &'a mut dyn FnMut(Item),
    bytes_left: u64,
    items_left: usize,
}

impl Reader<'_> {
    fn read(&mut self, folder: &Folder, name: &OsStr, path: PathBuf) -> Result<()> {
        let stat = folder.stat(name)?;
        let too_large = || FileError::TooLarge(MOST_BYTES);
        let body = match kind_of(&stat) {
            FileType::RegularFile => Body::File(read_within(folder.open_file(name)?, size_of(&stat), self.bytes_left)?),
            FileType::Symlink => Body::Link(rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes()),
            FileType::Directory if path.iter().count() < DEEPEST_WALK => Body::Folder,
            _ => return Err(too_large()),
        };
        let item = Item { path: path.as_os_str().as_bytes().into(), access: Access::of(&stat), body };
        let size = if let Body::File(bytes) | Body::Link(bytes) = &item.body { bytes.len() } else { 0 };
        self.bytes_left = self.bytes_left.checked_sub((item.path.len() + size) as u64).ok_or_else(too_large)?;
        self.items_left = self.items_left.checked_sub(1).ok_or_else(too_large)?;
        (self.each)(item);
        if !kind_of(&stat).is_dir() {
            return Ok(());
        }
        let folder = folder.child(name)?;
        let mut inside = folder.entries()?.take(self.items_left + 1).collect::<Result<Vec<_>>>()?;
        if inside.len() > self.items_left {
            return Err(too_large());
        }
        inside.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        inside.iter().try_for_each(|(name, _)| self.read(&folder, name, path.join(name)))
    }
}
