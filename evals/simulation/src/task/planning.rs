//! Plans tasks, in the place of the kernel.

use melra_core::{
    id::CommitId,
    refusal::Refusal,
    store::{StoreError, Version},
    task::{
        Task,
        draft::{self, Draft, KeyReuse},
        planning::{self, Digests, Findings},
        records::key,
        step::StepOf,
    },
};

use crate::{
    catalog::{Intent, PlaintextVault},
    process::Process,
};

/// An idempotency key that a new task is to take, with the task that held it and the version at which that was read.
pub(crate) type KeyToTake = (String, Option<(Task, Version)>);

impl Process {
    /// Stores a task for an intent, or returns the task that already holds the intent's idempotency key.
    pub(crate) async fn plan(&self, intent: &Intent) -> Result<Task, Refusal> {
        loop {
            let mut key_to_take = None;
            if let Some(key) = &intent.digests.idempotency_key {
                let holder = self.with(|state| state.store.holder_of(key));
                // Each key belongs to one intent, so its holder always has the same request.
                let is_same_request = true;
                if let Some((holder, _)) = &holder
                    && draft::decide_key_reuse(holder, is_same_request)? == KeyReuse::ReturnHolder
                {
                    self.with(|state| state.count(("races", "plans answered by an earlier task")));
                    return Ok(holder.clone());
                }
                key_to_take = Some((key.clone(), holder));
            }

            if let Some(task) = self.record(self.draft(intent, key_to_take, None)?).await? {
                return Ok(task);
            }
        }
    }

    /// Has policy decide on an intent, and builds the task without storing it.
    // RENAME: draft_task
    pub(crate) fn draft(
        &self,
        intent: &Intent,
        key_to_take: Option<KeyToTake>,
        step: Option<StepOf>,
    ) -> Result<Draft, Refusal> {
        let (idempotency_key, holder) = key_to_take.unzip();
        let (holder, key_version) = holder.flatten().unzip();
        self.with(|state| {
            let facts = Findings {
                client: None,
                survey: Ok(state.survey(intent)),
                unresolved: state.store.indexed(&key::parked(&intent.digests.effect_digest)).pop(),
                earlier_attempts: holder.and_then(|task| task.notes.attempt).unwrap_or(0),
                keys: idempotency_key.iter().map(|key| (key.clone(), key_version)).collect(),
                step,
            };
            let digests = Digests { idempotency_key, ..intent.digests.clone() };
            let readings = state.store.read_shared_records(&state.variant.policy, step, None);
            let creation = state.with_transition_context(self.seat, &intent.plan, &readings.meters, |context| {
                planning::create(digests, facts, &[], context)
            })?;
            Ok(Draft { step: creation, plan: intent.plan.clone(), readings })
        })
    }

    /// Stores a draft. Returns `None` if a record that the draft relied on has changed.
    // RENAME: store_draft
    pub(crate) async fn record(&self, draft: Draft) -> Result<Option<Task>, Refusal> {
        let commit = self.with(|state| {
            let id = CommitId(state.rng.uuid());
            draft::creation_commit(id, &draft.step, &draft.readings, &state.variant.policy, &PlaintextVault)
        })?;

        match self.commit(commit).await {
            Ok(_) => {
                self.with(|state| state.check_reply(&draft.step.task));
                Ok(Some(draft.step.task))
            }
            Err(StoreError::Conflict { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
