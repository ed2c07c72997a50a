//! The asynchronous shell of the file adapter.
//!
//! Nothing here touches the disk on the runtime's thread, where a hung mount would freeze every timer and cancel. Each
//! call moves to the blocking pool once. Only a claim that has to wait for a lock moves there more often.

use std::sync::Arc;

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    operation::{FileOp, Operation, file::FileAction},
    policy::{Mutations, Policy, findings::SurveyFindings},
    snapshot::recorder::CommandRecorder,
    store::Records,
};
use tokio::runtime::Handle;

use super::{
    actions::{self, ResolvedChange},
    error::{FileError, Result},
    evidence, findings,
    history::WorkspaceHistory,
    locks::claim_locks::{ClaimLocks, LockSlots},
    snapshot::context::SnapshotContext,
};
use crate::AdapterContext;

/// Performs the file operations, and answers probes about files.
#[derive(Clone)]
pub struct FileAdapter {
    history: WorkspaceHistory,
    claim_locks: ClaimLocks,
}

/// How far the survey of a change got without waiting.
enum SurveyAttempt {
    Finished(Survey),
    /// Another change holds one of these locks, so the survey has not begun.
    MustWait(Box<ResolvedChange>, LockSlots),
}

impl FileAdapter {
    pub fn new(context: AdapterContext, records: Records) -> Self {
        Self::with_history(WorkspaceHistory::new(context, records))
    }

    /// Creates an adapter that shares its listing of the workspace with the kernel's recorder.
    pub fn with_history(history: WorkspaceHistory) -> Self {
        let context = history.context();
        // Resolve the reserved paths right away, so that a link that is changed later does not release what it led to.
        if let Ok(runtime) = Handle::try_current() {
            let context = Arc::clone(&context);
            runtime.spawn_blocking(move || {
                context.workspace();
            });
        }
        Self { claim_locks: ClaimLocks::in_home(&context.adapter.home), history }
    }

    fn context(&self) -> Arc<SnapshotContext> {
        self.history.context()
    }

    async fn find_paths(&self, operation: &Operation) -> Result<SurveyFindings> {
        let context = self.context();
        let named = context.adapter.policy.named_paths(operation);
        let finding = context
            .run_blocking(move |context| findings::find_paths(context.workspace(), &context.adapter.policy, &named));
        Ok(SurveyFindings { paths: finding.await?, ..SurveyFindings::default() })
    }

    /// The survey of a read only resolves its path.
    async fn survey_read(&self, operation: FileOp) -> Result<Survey> {
        let paths = self
            .context()
            .run_blocking(move |context| actions::resolve_paths(context.workspace(), &operation))
            .await??;
        Ok(Survey { targets: paths.targets(), ..Survey::default() })
    }

    /// Surveys a change. For a claim, the change's paths are locked first, and the survey carries the locks.
    async fn survey_change(&self, operation: FileOp, purpose: SurveyPurpose) -> Result<Survey> {
        let claim_locks = self.claim_locks.clone();
        let context = self.context();
        let first_attempt = context.run_while_awaited(move |context, handle| {
            survey_without_waiting(context, &claim_locks, ResolvedChange::new(context, operation)?, purpose, handle)
        });
        let (change, slots) = match first_attempt.await? {
            SurveyAttempt::Finished(survey) => return Ok(survey),
            SurveyAttempt::MustWait(change, slots) => (change, slots),
        };

        let hold = self.claim_locks.acquire(&slots).await?;
        let survey = context.run_while_awaited(move |context, handle| change.survey(context, purpose, handle)).await?;
        Ok(Survey { hold: Some(hold), ..survey })
    }
}

#[async_trait]
impl Adapter for FileAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let context = self.context();
        let performed = context.run_blocking(move |context| {
            actions::perform(context, as_file_operation(permit.operation())?, &permit, &handle)
        });
        // A worker that was lost may have begun its change.
        performed.await.map_err(FileError::after_change_began)?
    }

    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let file_operation = as_file_operation(operation)?.clone();
        let action = file_operation.action();
        let survey = if action.effect().is_change() {
            self.survey_change(file_operation, purpose).await
        } else {
            self.survey_read(file_operation).await
        };
        let survey = survey.map_err(Fault::from);
        if !self.context().adapter.policy.rules.needs_findings() || purpose == SurveyPurpose::Recovery {
            return survey;
        }

        // For a read, the survey's targets are all that policy needs. So they are for a write, except under `auto`.
        let is_auto = self.context().adapter.policy.rules.mutations == Mutations::Auto;
        let survey = match survey {
            Ok(survey) if matches!(action, FileAction::Delete | FileAction::Move) => survey,
            Ok(survey) if matches!(action, FileAction::Write | FileAction::Edit) && is_auto => survey,
            Err(obstacle @ Fault::Refused(_)) => Survey { obstacle: Some(obstacle), ..Survey::default() },
            other => return other,
        };
        Ok(survey.with_findings(self.find_paths(operation).await?))
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        self.history.set_policy(policy);
    }

    async fn observe(&self, probe: &Probe) -> Observation {
        let probe = probe.clone();
        match self.context().run_blocking(move |context| evidence::observe(context.workspace(), &probe)).await {
            Ok(Ok(observation)) => observation,
            Ok(Err(error)) | Err(error) => error.into(),
        }
    }
}

/// Takes the locks that `change` needs and surveys it, unless another change holds one of them. This blocks.
fn survey_without_waiting(
    context: &SnapshotContext,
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
    let survey = change.survey(context, purpose, handle)?;
    Ok(SurveyAttempt::Finished(Survey { hold, ..survey }))
}

fn as_file_operation(operation: &Operation) -> Result<&FileOp> {
    match operation {
        Operation::File(operation) => Ok(operation),
        _ => Err(FileError::WrongKind),
    }
}
