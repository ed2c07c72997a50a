//! All that work on one workspace's files and snapshots needs, shared by the callers of one process.

use std::sync::{Arc, OnceLock};

use melra_core::{adapter::DispatchHandle, snapshot::recorder::SnapshotProgress, store::Records};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    journal::JournalPosition,
    scan::{ScanGoal, Scanner},
    store::SnapshotStore,
};
use crate::{
    AdapterContext,
    file::{
        error::{FileError, Result},
        paths::workspace::Workspace,
    },
};

pub(crate) struct SnapshotContext {
    pub(crate) adapter: AdapterContext,
    pub(crate) store: SnapshotStore,
    scanner: Scanner,
    /// Built on first use, because building it follows links on disk.
    workspace: OnceLock<Workspace>,
}

impl SnapshotContext {
    pub(crate) fn new(adapter: AdapterContext, records: Records) -> Self {
        let store = SnapshotStore::new(records, adapter.policy.clone());
        Self { scanner: Scanner::new(adapter.home.clone()), adapter, store, workspace: OnceLock::new() }
    }

    /// The workspace's rules. Blocks on the disk the first time.
    pub(crate) fn workspace(&self) -> &Workspace {
        self.workspace.get_or_init(|| Workspace::new(&self.adapter))
    }

    /// See [`Scanner::scan`].
    pub(crate) fn scan(&self, goal: ScanGoal, handle: &DispatchHandle) -> Result<JournalPosition> {
        self.scanner.scan(&self.store, self.workspace().coverage(), goal, handle)
    }

    pub(crate) fn progress(&self) -> Option<SnapshotProgress> {
        self.scanner.progress()
    }

    /// Runs `work` on the blocking pool. The error is [`FileError::WorkerLost`], if `work` did not return.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let context = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&context)).await.map_err(|_| FileError::WorkerLost)
    }

    /// Runs `work` on the blocking pool, with a handle that says stop once nobody waits for the result.
    pub(crate) async fn run_while_awaited<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &DispatchHandle) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let abandoned = CancellationToken::new();
        let handle = DispatchHandle::new(abandoned.clone(), TaskTracker::new().token());
        let _stop_when_dropped = abandoned.drop_guard();
        self.run_blocking(move |context| work(context, &handle)).await?
    }
}
