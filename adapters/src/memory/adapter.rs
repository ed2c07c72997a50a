//! Routes each memory operation, and the checks before and after it, to the code that reads or changes a scope.

use std::sync::Arc;

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose, Verdict},
    operation::{MemoryOp, Operation},
    policy::Policy,
    store::Records,
};
use serde::Serialize;

use super::{error::OperationError, index::TermsBudget, read, scopes::Scopes, stop::unless_stopped, write};
use crate::AdapterContext;

/// Performs `memory` operations on the store that all of a home's processes share.
pub struct MemoryAdapter {
    scopes: Scopes,
    terms_budget: TermsBudget,
}

impl MemoryAdapter {
    pub fn new(context: AdapterContext, records: Records) -> Self {
        Self { scopes: Scopes::new(context.policy, records), terms_budget: TermsBudget::new() }
    }
}

#[async_trait]
impl Adapter for MemoryAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Memory(operation) = permit.operation() else {
            return Err(Fault::Refused(format!("operation_capability_unavailable:{}", permit.operation().kind())));
        };
        let state = self.scopes.get(operation.scope());
        match *operation {
            MemoryOp::Put(ref put) => success(write::put(&self.scopes, put, &handle).await?),
            MemoryOp::Delete { scope, id } => success(write::delete(&self.scopes, scope, id, &handle).await?),
            MemoryOp::Clear { scope } => success(write::clear(&self.scopes, scope, &handle).await?),
            MemoryOp::List { include_superseded, limit, .. } => {
                let listing = read::list(state, include_superseded, limit as usize);
                success(unless_stopped(&handle, listing).await?.map_err(OperationError::Store)?)
            }
            MemoryOp::Search { ref query, include_superseded, limit, .. } => {
                let search = read::search(state, &self.terms_budget, query, include_superseded, limit as usize);
                success(unless_stopped(&handle, search).await?.map_err(OperationError::Store)?)
            }
        }
    }

    /// At planning, tries a change out without committing it, so that the plan warns of what would be refused.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        if let Operation::Memory(operation) = operation
            && purpose == SurveyPurpose::Planning
        {
            write::dry_run(&self.scopes, operation).await?;
        }
        Ok(Survey::default())
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        self.scopes.policy.set(policy.clone());
    }

    /// Says whether a record is stored, as evidence for a put or a delete. An expired or superseded record counts too.
    async fn observe(&self, probe: &Probe) -> Observation {
        let Probe::Memory { id, scope } = probe else {
            return Observation::Unanswerable("evidence_verifier_unavailable".into());
        };
        match self.scopes.get(*scope).store.contains(*id).await {
            Ok(is_stored) => Observation::Contains(is_stored),
            Err(error) => Observation::Silent(error.to_string()),
        }
    }
}

fn success(result: impl Serialize) -> Result<Output, Fault> {
    Output::new(&result, Verdict::Succeeded)
}
