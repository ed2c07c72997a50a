//! Plans tasks, in the place of the kernel.

use melra_core::{
    id::CommitId,
    refusal::Refusal,
    store::{StoreError, Version},
    task::{
        Task,
        draft::{self, Draft, KeyReuse},
        planning::{self, PlanningFacts, RequestDigests},
        records::key,
        workflow_step::WorkflowStep,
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
                let holder = self.with_state(|state| state.store.find_key_holder(key));
                // Each key belongs to one intent, so its holder always has the same request.
                let is_same_request = true;
                if let Some((holder, _)) = &holder
                    && draft::decide_key_reuse(holder, is_same_request)? == KeyReuse::ReturnHolder
                {
                    self.with_state(|state| state.count(("races", "plans answered by an earlier task")));
                    return Ok(holder.clone());
                }
                key_to_take = Some((key.clone(), holder));
            }

            if let Some(task) = self.store_draft(self.draft_task(intent, key_to_take, None)?).await? {
                return Ok(task);
            }
        }
    }

    /// Has policy decide on an intent, and builds the task without storing it.
    pub(crate) fn draft_task(
        &self,
        intent: &Intent,
        key_to_take: Option<KeyToTake>,
        step: Option<WorkflowStep>,
    ) -> Result<Draft, Refusal> {
        let (idempotency_key, holder) = key_to_take.unzip();
        let (holder, key_version) = holder.flatten().unzip();
        self.with_state(|state| {
            let facts = PlanningFacts {
                client: None,
                survey: Ok(state.survey(intent)),
                unresolved: state.store.tasks_in_index(&key::recovery_required(&intent.digests.effect_digest)).pop(),
                earlier_attempts: holder.and_then(|task| task.notes.attempt).unwrap_or(0),
                keys: idempotency_key.iter().map(|key| (key.clone(), key_version)).collect(),
                step,
            };
            let digests = RequestDigests { idempotency_key, ..intent.digests.clone() };
            let readings = state.store.read_shared_records(&state.variant.policy, step, None);
            let creation = state.with_transition_context(self.slot, &intent.plan, &readings.shared, |context| {
                planning::create(digests, facts, &[], context)
            })?;
            Ok(Draft { creation, plan: intent.plan.clone(), readings })
        })
    }

    /// Stores a draft. Returns `None` if a record that the draft relied on has changed.
    pub(crate) async fn store_draft(&self, draft: Draft) -> Result<Option<Task>, Refusal> {
        let commit = self.with_state(|state| {
            let id = CommitId(state.rng.uuid());
            draft::creation_commit(id, &draft.creation, &draft.readings, &state.variant.policy, &PlaintextVault)
        })?;

        match self.commit_until_answered(commit).await {
            Ok(_) => {
                self.with_state(|state| state.check_reply(&draft.creation.task));
                Ok(Some(draft.creation.task))
            }
            Err(StoreError::Conflict { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
