//! Has the workspace recorded before and after each command that may change it.
//!
//! The claim is the commit that marks a task as running. It stores the undo record that the first snapshot gives.

use std::sync::Arc;

use melra_core::{
    adapter::{Fault, Survey},
    id::TaskId,
    policy::findings::SurveyFindings,
    request::Plan,
    snapshot::{
        recorder::{CommandRecorder, NotUndoable, SnapshotUse},
        summary::ChangeSummary,
    },
};

use crate::context::KernelContext;

impl KernelContext {
    /// Whether the plan is that of a command before which this kernel takes a snapshot.
    pub(crate) fn takes_snapshot_before(&self, plan: &Plan) -> bool {
        self.recorder_for(plan).is_some()
    }

    fn recorder_for(&self, plan: &Plan) -> Option<(&dyn CommandRecorder, SnapshotUse)> {
        let snapshot_use = SnapshotUse::of(&plan.request.operation, &self.policy())?;
        Some((self.recorder_with_current_policy()?, snapshot_use))
    }

    fn recorder_with_current_policy(&self) -> Option<&dyn CommandRecorder> {
        let recorder = self.recorder.as_deref()?;
        if let Some(policy) = self.current_policy.get_if_changed() {
            recorder.set_policy(&policy);
        }
        Some(recorder)
    }

    /// Takes the snapshot before a command, and returns the undo record for its claim. A background job has none.
    pub(crate) async fn snapshot_before(&self, plan: &Plan) -> Result<Option<Arc<[u8]>>, NotUndoable> {
        let Some((recorder, snapshot_use)) = self.recorder_for(plan) else { return Ok(None) };
        let record = recorder.record_before().await?;
        Ok(if snapshot_use == SnapshotUse::Command { Some(record) } else { None })
    }

    /// Records the paths that an app's file tool would change, and returns the undo record for its claim.
    pub(crate) async fn snapshot_paths_before(
        &self,
        findings: &SurveyFindings,
    ) -> Result<Option<Arc<[u8]>>, NotUndoable> {
        let recorder = self.recorder_with_current_policy().ok_or(NotUndoable::TurnedOff)?;
        let changed = findings.paths.iter().filter(|found| found.is_changed() && !found.is_below);
        recorder.record_paths_before(changed.map(|found| found.resolved.clone()).collect()).await.map(Some)
    }

    /// Adds the snapshot to the survey for a command's claim.
    ///
    /// A command that was planned as undoable, and perhaps approved for that reason, does not run without one.
    pub(crate) async fn add_snapshot_for_claim(&self, plan: &Plan, survey: &mut Survey) {
        if survey.obstacle.is_some() {
            return;
        }
        match self.snapshot_before(plan).await {
            Ok(record) => survey.keepsake = record,
            Err(reason) if plan.preview.as_ref().is_some_and(|preview| preview.undoable) => {
                let error = format!("{reason}. The command was planned as undoable, so it did not run; plan it again");
                survey.obstacle = Some(Fault::Refused(error));
            }
            Err(_) => {}
        }
    }

    /// Takes the snapshot after a command that has ended, and returns what the command changed, if that is known.
    pub(crate) async fn snapshot_after(&self, task: TaskId) -> Option<ChangeSummary> {
        self.recorder_with_current_policy()?.record_after(task).await
    }

    /// As [`Self::snapshot_after`], for a call whose end its app never reported.
    pub(crate) async fn snapshot_after_unreported(&self, task: TaskId) -> Option<ChangeSummary> {
        self.recorder_with_current_policy()?.record_after_unreported(task).await
    }
}
