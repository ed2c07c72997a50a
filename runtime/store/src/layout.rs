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

    /// The folder of the log's segments.
    pub(crate) fn log_folder(&self) -> PathBuf {
        self.store_folder().join("log")
    }

    /// The file that says how far the log is synced, so that lost commits are noticed.
    pub(crate) fn sync_mark_file(&self) -> PathBuf {
        self.store_folder().join("synced")
    }

    /// The folder of the index, which can be rebuilt from the log.
    pub(crate) fn index_folder(&self) -> PathBuf {
        self.store_folder().join("index")
    }

    /// Whether the store has any data, in this format or in format 1.
    pub(crate) fn has_data(&self) -> bool {
        let format_1_data = ["sled", "acknowledged"].map(|name| self.store_folder().join(name));
        [self.log_folder(), self.sync_mark_file()].iter().chain(&format_1_data).any(|path| path.exists())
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
