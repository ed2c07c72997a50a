//! The asynchronous shell of the file adapter.
//!
//! Nothing here touches the disk on the runtime's thread, where a hung mount would freeze every timer and cancel. Each
//! call moves to the blocking pool once. Only a claim that has to wait for a lock moves there more often.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    operation::{FileOp, Operation},
    store::Records,
    task::{
        records::key,
        undo::{self, LoadedSnapshot, UndoUnavailable},
    },
    time::Timestamp,
};
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    actions::{self, ResolvedChange},
    error::{FileError, Result},
    evidence,
    locks::claim_locks::{ClaimLocks, LockSlots},
    paths::workspace::Workspace,
};
use crate::AdapterContext;

/// Performs the file operations, and answers probes about files.
#[derive(Clone)]
pub struct FileAdapter {
    workspace: Arc<LazyWorkspace>,
    claim_locks: ClaimLocks,
    /// The store, which holds the undo snapshots.
    records: Records,
}

/// The workspace's rules, built on first use, because building them follows links on disk.
struct LazyWorkspace {
    context: AdapterContext,
    built: OnceLock<Workspace>,
}

impl LazyWorkspace {
    /// Blocks on the disk the first time.
    fn get(&self) -> &Workspace {
        self.built.get_or_init(|| Workspace::new(&self.context))
    }
}

/// How far the survey of a change got without waiting.
enum SurveyAttempt {
    Finished(Survey),
    /// Another change holds one of these locks, so the survey has not begun.
    MustWait(Box<ResolvedChange>, LockSlots),
}

impl FileAdapter {
    pub fn new(context: AdapterContext, records: Records) -> Self {
        let claim_locks = ClaimLocks::in_home(&context.home);
        let workspace = Arc::new(LazyWorkspace { context, built: OnceLock::new() });

        // Resolve the reserved paths right away, so that a link that is changed later does not release what it led to.
        if let Ok(runtime) = Handle::try_current() {
            let workspace = Arc::clone(&workspace);
            runtime.spawn_blocking(move || {
                workspace.get();
            });
        }
        Self { workspace, claim_locks, records }
    }

    /// Runs `work` on the blocking pool. The error is [`FileError::WorkerLost`], if `work` did not return.
    async fn run_blocking<T: Send + 'static>(&self, work: impl FnOnce(&Workspace) -> T + Send + 'static) -> Result<T> {
        let workspace = Arc::clone(&self.workspace);
        tokio::task::spawn_blocking(move || work(workspace.get())).await.map_err(|_| FileError::WorkerLost)
    }

    /// Loads the stored snapshot that an undo would restore. Any other operation has none.
    async fn load_undo_snapshot(&self, operation: &FileOp) -> Result<Option<LoadedSnapshot>, UndoUnavailable> {
        let Some(task_id) = operation.task_to_undo() else { return Ok(None) };
        let Records { store, vault } = &self.records;
        let policy = &self.workspace.context.policy;
        let now = Timestamp(jiff::Timestamp::now().as_millisecond());

        let task = undo::undoable_task(task_id, store.get(&key::task(task_id)).await?, policy)?;
        let stored = store.get(&undo::snapshot_key(task_id)).await?;
        undo::open_snapshot(task, stored, &**vault, policy.rules.undo, now).map(Some)
    }

    /// The survey of a read only resolves its path.
    async fn survey_read(&self, operation: FileOp) -> Result<Survey> {
        let paths = self.run_blocking(move |workspace| actions::resolve_paths(workspace, &operation)).await??;
        Ok(Survey { targets: paths.targets(), ..Survey::default() })
    }

    /// Surveys a change. For a claim, the change's paths are locked first, and the survey carries the locks.
    async fn survey_change(&self, operation: FileOp, purpose: SurveyPurpose) -> Result<Survey> {
        let undo_snapshot = self.load_undo_snapshot(&operation).await?;

        // The blocking thread stops once nobody waits for this survey.
        let abandoned = CancellationToken::new();
        let handle = DispatchHandle::new(abandoned.clone(), TaskTracker::new().token());
        let _stop_when_dropped = abandoned.drop_guard();

        let claim_locks = self.claim_locks.clone();
        let first_handle = handle.clone();
        let first_attempt = self.run_blocking(move |workspace| {
            let change = ResolvedChange::new(workspace, operation, undo_snapshot)?;
            survey_without_waiting(workspace, &claim_locks, change, purpose, &first_handle)
        });
        let (change, slots) = match first_attempt.await?? {
            SurveyAttempt::Finished(survey) => return Ok(survey),
            SurveyAttempt::MustWait(change, slots) => (change, slots),
        };

        let hold = self.claim_locks.acquire(&slots).await?;
        let survey = self.run_blocking(move |workspace| change.survey(workspace, purpose, &handle)).await??;
        Ok(Survey { hold: Some(hold), ..survey })
    }
}

#[async_trait]
impl Adapter for FileAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let operation = as_file_operation(permit.operation())?;
        let undo_snapshot = self.load_undo_snapshot(operation).await.map_err(FileError::UndoUnavailable)?;
        let performed = self.run_blocking(move |workspace| {
            let operation = as_file_operation(permit.operation())?;
            actions::perform(workspace, operation, &permit, undo_snapshot, &handle)
        });
        // A worker that was lost may have begun its change.
        performed.await.map_err(FileError::after_change_began)?
    }

    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let operation = as_file_operation(operation)?.clone();
        if operation.action().effect().is_change() {
            Ok(self.survey_change(operation, purpose).await?)
        } else {
            Ok(self.survey_read(operation).await?)
        }
    }

    async fn observe(&self, probe: &Probe) -> Observation {
        let probe = probe.clone();
        match self.run_blocking(move |workspace| evidence::observe(workspace, &probe)).await {
            Ok(Ok(observation)) => observation,
            Ok(Err(error)) | Err(error) => error.into(),
        }
    }
}

/// Takes the locks that `change` needs and surveys it, unless another change holds one of them. This blocks.
fn survey_without_waiting(
    workspace: &Workspace,
    claim_locks: &ClaimLocks,
    change: ResolvedChange,
    purpose: SurveyPurpose,
    handle: &DispatchHandle,
) -> Result<SurveyAttempt> {
    let mut hold = None;
    if purpose == SurveyPurpose::Claim && change.needs_claim_lock() {
        let slots = LockSlots::for_paths(&change.paths());
        hold = claim_locks.try_acquire(&slots);
        if hold.is_none() {
            return Ok(SurveyAttempt::MustWait(Box::new(change), slots));
        }
    }
    let survey = change.survey(workspace, purpose, handle)?;
    Ok(SurveyAttempt::Finished(Survey { hold, ..survey }))
}

fn as_file_operation(operation: &Operation) -> Result<&FileOp> {
    match operation {
        Operation::File(operation) => Ok(operation),
        _ => Err(FileError::WrongKind),
    }
}
