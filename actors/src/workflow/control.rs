//! Pausing, resuming, cancelling and approving a run, from any process and at any moment.
//!
//! The event and the control record land together, and every claim of a step expects that record, so no step starts
//! after a halt has returned.

use melra_core::{
    audit,
    id::{ApprovalId, RunId},
    refusal::Refusal,
    store::{Commit, Expect, StoreError, Write},
    task::{
        approval::Provenance,
        machine::Event,
        records::{key, put},
        step::{Control, Halt, RunApproval},
    },
};
use melra_workflows::{Caller, Change, Run, RunStatus, WorkflowError};
use uuid::Uuid;

use super::journal::{Journal, Riders};
use crate::{Kernel, clock::commit_id, now, recovery::tell_all};

impl Kernel {
    /// Pauses or suspends a run, or cancels it and then its tasks. No compensation runs.
    pub async fn halt_workflow(&self, id: RunId, halt: Halt, by: Caller) -> Result<Run, WorkflowError> {
        self.head(id).await?;
        let by = self.named(by);
        let is_operator = matches!(by, Caller::Operator { .. });
        let run = self.command(id, |control| {
            let over_agent = is_operator && !control.by_operator;
            control.by_operator |= is_operator;
            Ok(Change::Halt { halt, by: by.clone(), over_agent })
        });
        let run = run.await?;
        if run.status != RunStatus::Cancelled {
            return Ok(run);
        }
        let steps = self.ledger().open_steps(id).await?.into_iter().map(|step| (step, Event::CancelAsked));
        tell_all(&self.tasks, steps.collect())
            .await
            .iter()
            .for_each(|trouble| tracing::warn!("cancelling run {id}: {trouble}"));
        // A live coordinator records what its steps come to. Otherwise that is done here.
        Ok(self.rebuild(id)?.await.ok().and_then(Result::ok).unwrap_or(run))
    }

    /// Restores the status that a paused run's nodes add up to. It runs nothing.
    pub async fn resume_workflow(&self, id: RunId, by: Caller) -> Result<Run, WorkflowError> {
        let mode = self.head(id).await?.mode.max(self.policy().rules.mode);
        let by = self.named(by);
        self.command(id, |control| {
            let is_paused = matches!(control.halt, Some(Halt::Paused | Halt::Suspended));
            if std::mem::take(&mut control.by_operator) && is_paused && by.channel() < mode.into() {
                return Err(WorkflowError::ResumeNeedsOperator);
            }
            Ok(Change::Resume(by.clone()))
        })
        .await
    }

    /// Records an operator's approval of every change in the run that `render_digest` stands for. It runs nothing.
    pub async fn approve_workflow(
        &self,
        id: RunId,
        render_digest: String,
        with_references: bool,
        approver: String,
    ) -> Result<RunApproval, WorkflowError> {
        let ledger = self.ledger();
        let head = self.head(id).await?;
        let mode = self.policy().rules.mode;
        if mode < head.mode {
            return Err(Refusal::ApprovalNeedsEnforcedMode.into());
        }
        if matches!(head.status, RunStatus::VerifiedComplete | RunStatus::Cancelled) {
            return Err(WorkflowError::NotApprovable);
        }
        if ledger.run_terms(id, &ledger.workflow(id).await?).await?.1 != render_digest {
            return Err(Refusal::ApprovalRenderMismatch.into());
        }
        let provenance = Provenance { render_digest, channel: mode.into(), approver, decided_at: now() };
        let approval = RunApproval { approval_id: ApprovalId(Uuid::new_v4()), with_references, provenance };
        loop {
            let (control, expect) = self.control(id).await?;
            match self
                .write_control(
                    &Control { approval: Some(approval.clone()), ..control },
                    expect,
                    audit::of_run_approval(id, &approval),
                )
                .await
            {
                Err(StoreError::Conflict { .. }) => {}
                written => return Ok(written.map(|()| approval)?),
            }
        }
    }

    async fn command(
        &self,
        id: RunId,
        decide: impl Fn(&mut Control) -> Result<Change, WorkflowError>,
    ) -> Result<Run, WorkflowError> {
        loop {
            let (before, expect) = self.control(id).await?;
            let mut journal = Journal::load(self.ledger(), id).await?;
            let mut control = before.clone();
            journal.log.record(decide(&mut control)?, now())?;
            if journal.log.unsaved().is_empty() {
                return Ok(journal.log.into_run());
            }
            control.halt = journal.log.run().status.halt();
            let riders = Riders { writes: vec![put(expect.key.clone(), &control)], expects: vec![expect.clone()] };
            let mut written = journal.save(self.ledger(), journal.head.value.active_ms, riders).await.map(drop);
            if written.is_ok() {
                return Ok(journal.log.into_run());
            }
            // A busy coordinator could win this race for ever. Writing the record unchanged asks it to stand back.
            if matches!(&written, Err(StoreError::Conflict { key }) if *key != expect.key) {
                written = self.write_control(&before, expect, Vec::new()).await;
            }
            match written {
                Ok(()) | Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// A run's control record, and the expectation that it is still so.
    pub(super) async fn control(&self, id: RunId) -> Result<(Control, Expect), StoreError> {
        let key = key::control(id);
        let (control, version) = self.ledger().read(&key).await?.map(|stored| (stored.value, stored.version)).unzip();
        Ok((control.unwrap_or_default(), Expect { key, version }))
    }

    async fn write_control(&self, control: &Control, expect: Expect, mut writes: Vec<Write>) -> Result<(), StoreError> {
        writes.push(put(expect.key.clone(), control));
        let commit = Commit { id: commit_id(), writes, expects: vec![expect] };
        self.ledger().store.commit(commit).await.map(drop)
    }
}
