//! [`LocalStore`], the `Store` of a home folder as one process sees it.

use std::{fmt, fs::File, path::Path, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    id::ProcessId,
    store::{Commit, Entry, Scan, Store, StoreError, Version},
};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::{
    backup::{BackupSummary, write_backup},
    check::{CheckReport, check_log, check_unopened_log},
    engine::log::LogExtent,
    error::{IoResultExt, store_closed, unavailable},
    home,
    key::HomeKey,
    layout::Layout,
    liveness,
    removal::RemovalDetector,
    request::{Reply, Request},
    sharing::{DatabaseAccess, HomeContext, Router},
    timeouts::with_timeout,
    tuning::Tuning,
};

/// The store in a home folder. It behaves alike whether this process is the holder, which has the database open, or a
/// guest, which reaches the holder over a socket.
///
/// Dropping the store releases the home in the background; [`LocalStore::close`] waits for the release.
pub struct LocalStore {
    context: Arc<HomeContext>,
    router: Router,
    /// The commits that `close` must wait for.
    commits_in_flight: TaskTracker,
    process: ProcessId,
    liveness_lock: Arc<File>,
}

impl LocalStore {
    /// Opens the store of `home`, creating both if need be. `key` is the value of `MELRA_PAYLOAD_KEY`, if that is set.
    ///
    /// This returns without waiting for the database, whose errors come from the calls that follow. It needs a tokio
    /// runtime with I/O and time.
    pub fn open(home: &Path, key: Option<&str>) -> Result<Self, StoreError> {
        Self::open_with(home, key, Tuning::default())
    }

    /// Opens the store as [`LocalStore::open`] does, with other limits than the default ones.
    pub fn open_with(home: &Path, key: Option<&str>, tuning: Tuning) -> Result<Self, StoreError> {
        let layout = absolute_layout(home)?;
        let key = home::load_key_or_create_store(&layout, key)?;
        Self::start(layout, key, tuning)
    }

    /// Opens the store as [`LocalStore::open`] does, but creates nothing and returns `None` if there is no store yet.
    pub fn open_existing(home: &Path, key: Option<&str>) -> Result<Option<Self>, StoreError> {
        let layout = absolute_layout(home)?;
        let Some(key) = home::load_key(&layout, key)? else { return Ok(None) };
        Self::start(layout, key, Tuning::default()).map(Some)
    }

    /// Registers this process in the home, and starts to become holder or guest in the background.
    fn start(layout: Layout, key: HomeKey, tuning: Tuning) -> Result<Self, StoreError> {
        let runtime = Handle::try_current().map_err(unavailable)?;
        let processes_folder = layout.processes_folder();
        let (process, liveness_lock) = liveness::register_process(&processes_folder)?;
        let removal = RemovalDetector::new(&layout, &processes_folder.join(process.to_string()))?;
        runtime.spawn_blocking(move || liveness::sweep_dead_processes(&processes_folder));

        let context =
            Arc::new(HomeContext { layout, key: Arc::new(key), tuning, removal, upgrade_retries: Default::default() });
        let router = Router::start(&runtime, context.clone());
        let liveness_lock = Arc::new(liveness_lock);
        Ok(Self { context, router, commits_in_flight: TaskTracker::new(), process, liveness_lock })
    }

    /// Returns the home's key, with which callers encrypt and decrypt their records.
    pub fn vault(&self) -> Arc<HomeKey> {
        self.context.key.clone()
    }

    /// Returns the locked file that shows this process to be alive. Never unlock it.
    ///
    /// The process counts as alive until this store, and every duplicate of this descriptor, is gone.
    pub fn liveness_lock(&self) -> Arc<File> {
        self.liveness_lock.clone()
    }

    /// Returns whether this process has the database open itself, rather than being another process's guest.
    pub async fn is_holder(&self) -> Result<bool, StoreError> {
        Ok(matches!(self.router.access().await?, DatabaseAccess::Holder(_)))
    }

    /// Returns whether no other process has the home open. This blocks while it probes their locks, and it removes the
    /// lock files of dead processes on the way.
    pub fn is_alone(&self) -> bool {
        let alive = liveness::sweep_dead_processes(&self.context.layout.processes_folder());
        alive.iter().all(|process| *process == self.process)
    }

    /// Finishes the commits under way and hands the home over. Later calls, and open watches, get `Unavailable`.
    pub async fn close(&self) {
        let timeout = self.context.timeout();
        self.commits_in_flight.close();
        with_timeout(timeout, self.commits_in_flight.wait()).await;
        with_timeout(timeout, self.router.shut_down()).await;
    }

    /// Reads the whole log and the whole index, while other processes go on. A damaged index is rebuilt.
    pub async fn check(&self) -> Result<CheckReport, StoreError> {
        match self.router.call(&Request::VerifyIndex).await {
            Ok(_) => {}
            Err(error @ StoreError::Damaged { .. }) => {
                let layout = self.context.layout.clone();
                let find_damage = move || check_unopened_log(&layout, error);
                return tokio::task::spawn_blocking(find_damage).await.map_err(unavailable)?;
            }
            Err(error) => return Err(error),
        }
        let is_whole = |report: &CheckReport| report.damage.is_empty();
        self.read_log(|context, extent| check_log(&context.layout, extent), is_whole).await
    }

    /// Copies all that is acknowledged into the new folder `destination`, while other processes go on.
    ///
    /// That folder can take the place of the home's `store` folder. The home's key is not in it.
    pub async fn back_up(&self, destination: &Path) -> Result<BackupSummary, StoreError> {
        let destination = destination.to_owned();
        let write = move |context: &HomeContext, extent: &LogExtent| {
            write_backup(&context.layout, &context.key, extent, &destination)
        };
        self.read_log(write, |_| true).await
    }

    /// Runs `read` on a blocking thread, with the part of the log that is synced.
    ///
    /// A reclaim may delete a segment before `read` gets to it. So `read` runs again if it finds damage and the log has
    /// meanwhile lost its oldest segment.
    async fn read_log<T: Send + 'static>(
        &self,
        read: impl Fn(&HomeContext, &LogExtent) -> Result<T, StoreError> + Clone + Send + 'static,
        is_whole: impl Fn(&T) -> bool,
    ) -> Result<T, StoreError> {
        let oldest_segment = |extent: &LogExtent| extent.segment_ends.first().map(|end| end.segment);
        loop {
            let extent = self.log_extent().await?;
            let oldest_before = oldest_segment(&extent);
            let (context, read) = (self.context.clone(), read.clone());
            let result = tokio::task::spawn_blocking(move || read(&context, &extent)).await.map_err(unavailable)?;
            let has_found_damage = match &result {
                Ok(output) => !is_whole(output),
                Err(error) => matches!(error, StoreError::Damaged { .. }),
            };
            if !has_found_damage || oldest_segment(&self.log_extent().await?) == oldest_before {
                return result;
            }
        }
    }

    async fn log_extent(&self) -> Result<LogExtent, StoreError> {
        match self.router.call(&Request::LogExtent).await? {
            Reply::LogExtent(extent) => Ok(extent),
            _ => Err(mismatched_reply()),
        }
    }

    async fn fetch_rows(&self, request: Request) -> Result<Vec<(String, Entry)>, StoreError> {
        match self.router.call(&request).await? {
            Reply::Rows(rows) => Ok(rows),
            _ => Err(mismatched_reply()),
        }
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        // The token is taken before the check, so that `close` either waits for this commit or makes it fail.
        let _in_flight = self.commits_in_flight.token();
        if self.commits_in_flight.is_closed() {
            return Err(store_closed());
        }
        match self.router.call(&Request::Commit(Arc::new(commit))).await? {
            Reply::Committed(version) => Ok(version),
            _ => Err(mismatched_reply()),
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let mut rows = self.fetch_rows(Request::Get { key: key.to_owned() }).await?;
        Ok(rows.pop().map(|(_key, entry)| entry))
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        self.fetch_rows(Request::Scan(scan)).await
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        self.router.call(&Request::Watch { key: key.to_owned(), seen }).await?;
        Ok(())
    }

    /// Writes the current records again at the end of the log, and deletes the segments that held them.
    async fn reclaim(&self) -> Result<(), StoreError> {
        self.router.call(&Request::Reclaim).await?;
        Ok(())
    }

    fn home(&self) -> Option<&Path> {
        Some(&self.context.layout.home)
    }

    fn process(&self) -> ProcessId {
        self.process
    }

    /// Probes the lock on the liveness file of `process`. The holder is not asked, so this works while it is frozen.
    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        if process == self.process {
            return Ok(true);
        }
        let folder = self.context.layout.processes_folder();
        tokio::task::spawn_blocking(move || liveness::is_alive(&folder, process)).await.map_err(unavailable)?
    }
}

impl fmt::Debug for LocalStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let home = &self.context.layout.home;
        out.debug_struct("LocalStore").field("home", home).field("process", &self.process).finish_non_exhaustive()
    }
}

/// Makes the home's path absolute, because the store is reopened later, perhaps from another working directory.
fn absolute_layout(home: &Path) -> Result<Layout, StoreError> {
    Ok(Layout { home: std::path::absolute(home).at_path(home)? })
}

fn mismatched_reply() -> StoreError {
    unavailable("the holder answered another question than the one asked")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_dropped_watch_leaves_nothing_in_the_holder() {
        let home = tempfile::tempdir().unwrap();
        let holder_store = LocalStore::open(home.path(), None).unwrap();
        let Ok(DatabaseAccess::Holder(holder)) = holder_store.router.access().await else {
            panic!("the first to open holds")
        };
        let guest_store = LocalStore::open(home.path(), None).unwrap();
        let wait_for_watched_keys = async |count| {
            while holder.engine.watched_key_count() != count {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };

        for store in [&holder_store, &guest_store] {
            tokio::select! {
                ended = store.watch("quiet", None) => panic!("nothing changed, yet the watch gave {ended:?}"),
                () = wait_for_watched_keys(1) => {}
            }
            assert_eq!(with_timeout(Duration::from_secs(60), wait_for_watched_keys(0)).await, Some(()));
        }
    }
}
