//! Forwards the calls that the workflows' branch makes on `Kernel` to its `TaskService`.
#![allow(dead_code, reason = "the callers are moving to TaskService")]

use std::sync::Arc;

use melra_core::{
    adapter::{Fault, Survey},
    evidence::Predicate,
    identity::Principal,
    policy::Mode,
    refusal::Refusal,
    request::{Plan, Request},
    store::{StoreError, Version},
    task::{
        Task,
        draft::{Draft, SharedRecordReadings},
        machine::Step,
    },
};

use super::{Kernel, Lineage, Proposal};
use crate::Planned;

impl Kernel {
    pub(crate) fn for_run(&self, client: Option<Principal>, mode: Mode) -> Self {
        Self { service: self.service.for_run(client.clone(), mode), client, ..self.clone() }
    }
    pub(crate) fn client_name(&self) -> Option<String> {
        self.service.client_name()
    }
    pub(crate) fn planned(&self, task: Task, plan: &Arc<Plan>, survey: &Result<Survey, Fault>) -> Planned {
        self.service.planned(task, plan, survey)
    }
    pub(crate) async fn propose(&self, request: Request) -> Result<Proposal, Refusal> {
        self.service.propose(request).await
    }
    pub(crate) async fn check_evidence_paths(&self, all: impl Iterator<Item = &Predicate>) -> Result<(), Refusal> {
        self.service.check_evidence_paths(all).await
    }
    pub(crate) async fn draft(&self, proposal: &Proposal, lineage: Lineage) -> Result<Draft, Refusal> {
        self.service.draft(proposal, lineage).await
    }
    pub(crate) async fn holder_of(&self, key: &str) -> Result<Option<(Task, Version)>, Refusal> {
        self.service.holder_of(key).await
    }
    pub(crate) async fn record(&self, step: &Step, readings: &SharedRecordReadings) -> Result<(), StoreError> {
        self.service.record(step, readings).await
    }
}
