//! Where things are in a home.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::os;

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) home: PathBuf,
}

impl Layout {
    pub(crate) fn key(&self) -> PathBuf {
        self.home.join("payload.key")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.home.join("store")
    }

    pub(crate) fn format(&self) -> PathBuf {
        self.store().join("format")
    }

    pub(crate) fn witness(&self) -> PathBuf {
        self.store().join("acknowledged")
    }

    pub(crate) fn sled(&self) -> PathBuf {
        self.store().join("sled")
    }

    /// A database that is still being built.
    pub(crate) fn sled_draft(&self) -> PathBuf {
        self.store().join("sled.new")
    }

    /// A database whose place a compact copy is taking.
    pub(crate) fn sled_retired(&self) -> PathBuf {
        self.store().join("sled.old")
    }

    pub(crate) fn journals(&self) -> [PathBuf; 2] {
        ["journal.0", "journal.1"].map(|name| self.store().join(name))
    }

    pub(crate) fn bulk(&self) -> PathBuf {
        self.store().join("bulk")
    }

    /// Holds what matters only while processes run.
    pub(crate) fn run(&self) -> PathBuf {
        self.home.join("run")
    }

    pub(crate) fn holder_lock(&self) -> PathBuf {
        self.run().join("holder.lock")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.run().join("store.sock")
    }

    pub(crate) fn processes(&self) -> PathBuf {
        self.run().join("processes")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Footprint {
    pub path: PathBuf,
    pub exists: bool,
    /// Space taken on disk.
    pub bytes: u64,
}

/// Measures a home's store without opening it. What cannot be read counts as nothing.
pub fn footprint(home: &Path) -> Footprint {
    let layout = Layout { home: home.to_owned() };
    let path = layout.store();
    Footprint { exists: layout.format().exists() || layout.sled().exists(), bytes: bytes_under(&path), path }
}

fn bytes_under(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| match entry.metadata() {
            Ok(found) if found.is_dir() => bytes_under(&entry.path()),
            Ok(found) => os::bytes_on_disk(&found),
            Err(_) => 0,
        })
        .sum()
}
