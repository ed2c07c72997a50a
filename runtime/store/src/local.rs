//! The store of a home, as one process sees it.

use std::{fmt, fs::File, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use melra_core::{
    id::{CommitId, ProcessId},
    store::{Commit, Entry, Scan, Store, StoreError, Version},
};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::{
    error::{At, unavailable},
    home,
    key::HomeKey,
    layout::Layout,
    liveness,
    patience::within,
    presence::Presence,
    request::{Reply, Request},
    sharing::{Link, Membership, Setting, closed},
};

#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// How long a silent holder is waited for.
    pub patience: Duration,
    /// A commit that is sent again is recognised until this many others have followed it.
    pub remembered_commits: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { patience: Duration::from_secs(10), remembered_commits: 100_000 }
    }
}

/// Dropping it lets go of the home in the background; [`LocalStore::close`] waits for that.
pub struct LocalStore {
    setting: Arc<Setting>,
    membership: Membership,
    commits: TaskTracker,
    process: ProcessId,
    liveness_lock: Arc<File>,
}

impl LocalStore {
    /// Opens the store of `home`, creating both if need be. `key` is the value of `MELRA_PAYLOAD_KEY`, if that is set.
    ///
    /// Returns without waiting for the database, whose errors come from the calls that follow. Needs a tokio runtime
    /// with I/O and time.
    pub fn open(home: &Path, key: Option<&str>) -> Result<Self, StoreError> {
        Self::open_with(home, key, Tuning::default())
    }

    pub fn open_with(home: &Path, key: Option<&str>, tuning: Tuning) -> Result<Self, StoreError> {
        let layout = locate(home)?;
        let key = home::enter_or_create(&layout, key)?;
        Self::start(layout, key, tuning)
    }

    /// Like [`LocalStore::open`], but where there is no store yet it creates nothing and returns `None`.
    pub fn visit(home: &Path, key: Option<&str>) -> Result<Option<Self>, StoreError> {
        let layout = locate(home)?;
        home::enter(&layout, key)?.map(|key| Self::start(layout, key, Tuning::default())).transpose()
    }

    fn start(layout: Layout, key: HomeKey, tuning: Tuning) -> Result<Self, StoreError> {
        let runtime = Handle::try_current().map_err(unavailable)?;
        let processes = layout.processes();
        let (process, lock) = liveness::announce(&processes)?;
        let presence = Presence::track(&layout, &processes.join(process.to_string()))?;
        runtime.spawn_blocking(move || liveness::sweep(&processes));
        let setting = Arc::new(Setting { layout, key: Arc::new(key), tuning, presence });
        let membership = Membership::start(&runtime, setting.clone());
        Ok(Self { setting, membership, commits: TaskTracker::new(), process, liveness_lock: Arc::new(lock) })
    }

    pub fn vault(&self) -> Arc<HomeKey> {
        self.setting.key.clone()
    }

    /// This process counts as alive until this store, and every duplicate of this descriptor, is gone. Never unlock it.
    pub fn liveness_lock(&self) -> Arc<File> {
        self.liveness_lock.clone()
    }

    /// Whether the database is open here, rather than in a process whose guest this is.
    pub async fn is_holder(&self) -> Result<bool, StoreError> {
        Ok(matches!(self.membership.link().await?, Link::Holder(_)))
    }

    /// Whether no other process has the home open.
    pub fn is_alone(&self) -> bool {
        liveness::sweep(&self.setting.layout.processes()).iter().all(|process| *process == self.process)
    }

    /// Finishes the commits under way and hands the home over. Later calls, and open watches, get `Unavailable`.
    pub async fn close(&self) {
        let patience = self.setting.tuning.patience;
        self.commits.close();
        within(patience, self.commits.wait()).await;
        within(patience, self.membership.leave()).await;
    }

    async fn rows(&self, request: Request) -> Result<Vec<(String, Entry)>, StoreError> {
        match self.membership.call(&request).await? {
            Reply::Rows(rows) => Ok(rows),
            _ => Err(mismatched_reply()),
        }
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        let _under_way = self.commits.token();
        if self.commits.is_closed() {
            return Err(closed());
        }
        match self.membership.call(&Request::Commit(Arc::new(commit))).await? {
            Reply::Committed(version) => Ok(version),
            _ => Err(mismatched_reply()),
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        Ok(self.rows(Request::Get { key: key.to_owned() }).await?.pop().map(|(_, entry)| entry))
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        self.rows(Request::Scan(scan)).await
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        self.membership.call(&Request::Watch { key: key.to_owned(), seen }).await.map(drop)
    }

    async fn reclaim(&self) -> Result<(), StoreError> {
        self.membership.call(&Request::Reclaim(CommitId(Uuid::new_v4()))).await.map(drop)
    }

    fn process(&self) -> ProcessId {
        self.process
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        Ok(process == self.process || liveness::is_alive(&self.setting.layout.processes(), process)?)
    }
}

impl fmt::Debug for LocalStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let home = &self.setting.layout.home;
        out.debug_struct("LocalStore").field("home", home).field("process", &self.process).finish_non_exhaustive()
    }
}

/// The path is made absolute because the store is reopened later, perhaps from another working directory.
fn locate(home: &Path) -> Result<Layout, StoreError> {
    Ok(Layout { home: std::path::absolute(home).at(home)? })
}

fn mismatched_reply() -> StoreError {
    unavailable("the holder answered another question than the one asked")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_dropped_watch_leaves_nothing_in_the_holder() {
        let home = tempfile::tempdir().unwrap();
        let holder = LocalStore::open(home.path(), None).unwrap();
        let Ok(Link::Holder(held)) = holder.membership.link().await else { panic!("the first to open holds") };
        let guest = LocalStore::open(home.path(), None).unwrap();
        let watched = async |keys| {
            while held.engine.watched_keys() != keys {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        for store in [&holder, &guest] {
            tokio::select! {
                ended = store.watch("quiet", None) => panic!("nothing changed, yet the watch gave {ended:?}"),
                () = watched(1) => {}
            }
            assert_eq!(within(Duration::from_secs(60), watched(0)).await, Some(()));
        }
    }
}
