//! All that work on one workspace's files and snapshots needs, shared by the callers of one process.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use melra_core::{adapter::DispatchHandle, policy::Policy, snapshot::recorder::SnapshotProgress, store::Records};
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
    scanner: Arc<Scanner>,
    /// Built on first use, because building it follows links on disk.
    workspace: OnceLock<Workspace>,
    /// The paths that were reserved under earlier policies. See [`Workspace::reserved_paths`].
    reserved_before: Vec<PathBuf>,
}

impl SnapshotContext {
    pub(crate) fn new(adapter: AdapterContext, records: Records) -> Self {
        let store = SnapshotStore::new(records, adapter.policy.clone());
        let scanner = Arc::new(Scanner::new(adapter.home.clone()));
        Self { scanner, adapter, store, workspace: OnceLock::new(), reserved_before: Vec::new() }
    }

    /// Returns this context with `policy`, or `None` if it has that very policy already.
    pub(crate) fn with_other_policy(&self, policy: &Arc<Policy>) -> Option<Self> {
        let adapter = self.adapter.with_other_policy(policy)?;
        let old_rules = &self.adapter.policy.rules;
        // A scanner remembers that the workspace was too large, which may not hold under other limits.
        let has_same_limits = old_rules.undo == policy.rules.undo && old_rules.snapshots == policy.rules.snapshots;
        let scanner = if has_same_limits { self.scanner.clone() } else { Arc::new(Scanner::new(adapter.home.clone())) };
        let reserved_before = self.workspace.get().map_or(&*self.reserved_before, Workspace::reserved_paths).to_vec();
        let store = self.store.with_policy(policy.clone());
        Some(Self { adapter, store, scanner, workspace: OnceLock::new(), reserved_before })
    }

    /// The workspace's rules. Blocks on the disk the first time.
    pub(crate) fn workspace(&self) -> &Workspace {
        self.workspace.get_or_init(|| Workspace::new(&self.adapter).also_reserving(&self.reserved_before))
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
