//! The paths of the store's files and folders inside a home.

use std::path::PathBuf;

/// Builds the paths inside one home folder.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) home: PathBuf,
}

impl Layout {
    /// The file that holds the home's secret key, unless the key comes from the environment.
    pub(crate) fn key_file(&self) -> PathBuf {
        self.home.join("payload.key")
    }

    /// The folder that holds all durable data.
    pub(crate) fn store_folder(&self) -> PathBuf {
        self.home.join("store")
    }

    /// The file that names the store's format version and the fingerprint of its key.
    pub(crate) fn format_file(&self) -> PathBuf {
        self.store_folder().join("format")
    }

    /// The file that records the last acknowledged commit, so that lost commits are noticed.
    pub(crate) fn high_water_mark_file(&self) -> PathBuf {
        self.store_folder().join("acknowledged")
    }

    /// The folder of the live database.
    pub(crate) fn sled_folder(&self) -> PathBuf {
        self.store_folder().join("sled")
    }

    /// The folder of a database that is still being built.
    pub(crate) fn draft_sled_folder(&self) -> PathBuf {
        self.store_folder().join("sled.new")
    }

    /// The folder to which the live database is moved when a compacted copy replaces it.
    pub(crate) fn retired_sled_folder(&self) -> PathBuf {
        self.store_folder().join("sled.old")
    }

    pub(crate) fn journal_files(&self) -> [PathBuf; 2] {
        ["journal.0", "journal.1"].map(|name| self.store_folder().join(name))
    }

    /// The folder of the values that are too large for sled.
    pub(crate) fn bulk_folder(&self) -> PathBuf {
        self.store_folder().join("bulk")
    }

    /// The folder of the locks and the socket, which matter only while processes run.
    fn run_folder(&self) -> PathBuf {
        self.home.join("run")
    }

    /// The file whose lock makes a process the holder, which is the one process that has the database open.
    pub(crate) fn holder_lock_file(&self) -> PathBuf {
        self.run_folder().join("holder.lock")
    }

    /// The socket on which the holder serves the other processes.
    pub(crate) fn socket(&self) -> PathBuf {
        self.run_folder().join("store.sock")
    }

    /// The folder in which each running process keeps a locked file, to show that it is alive.
    pub(crate) fn processes_folder(&self) -> PathBuf {
        self.run_folder().join("processes")
    }
}
