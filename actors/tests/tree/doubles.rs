//! An adapter that waits to be told what happened, and a store that can be made to fail.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, Verdict},
    id::ProcessId,
    operation::Operation,
    store::{Commit, Entry, Scan, Store, StoreError, Version},
};
use melra_store::LocalStore;
use serde_json::json;
use tokio::sync::{RwLock, mpsc, oneshot};

#[derive(Default)]
pub(crate) struct Count(AtomicUsize);

impl Count {
    pub(crate) fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub(crate) fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// What outlives any one adapter.
#[derive(Default)]
pub(crate) struct World {
    pub instances: Count,
    pub dispatches: Count,
    pub surveys: Count,
    pub observations: Count,
    pub closes: Count,
    /// Surveys and observations wait while a test holds this for writing.
    pub gate: RwLock<()>,
}

/// A dispatch in flight. Dropping it unanswered makes the adapter panic.
pub(crate) struct Call {
    pub leash: DispatchHandle,
    reply: oneshot::Sender<Result<Output, Fault>>,
}

impl Call {
    pub(crate) fn succeed(self) {
        let _ = self.reply.send(Output::new(&json!({"success": true, "id": 7}), Verdict::Succeeded));
    }

    pub(crate) fn fail(self, fault: Fault) {
        let _ = self.reply.send(Err(fault));
    }
}

pub(crate) struct Scripted(pub Arc<World>, pub mpsc::UnboundedSender<Call>);

#[async_trait]
impl Adapter for Scripted {
    async fn dispatch(&self, _: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        self.0.dispatches.add();
        let (reply, answer) = oneshot::channel();
        let _ = self.1.send(Call { leash, reply });
        answer.await.unwrap()
    }

    async fn survey(&self, _: &Operation, _: melra_core::adapter::SurveyPurpose) -> Result<Survey, Fault> {
        self.0.surveys.add();
        let _open = self.0.gate.read().await;
        Ok(Survey::default())
    }

    async fn observe(&self, _: &Probe) -> Observation {
        self.0.observations.add();
        let _open = self.0.gate.read().await;
        Observation::Response(json!({"status": if self.0.dispatches.get() > 0 { 200 } else { 404 }}))
    }

    async fn close(&self) {
        self.0.closes.add();
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failing {
    BeforeLanding,
    AfterLanding,
    Reads,
}

pub(crate) struct Faulty {
    inner: LocalStore,
    failing: Mutex<Option<Failing>>,
    pub panics_on_plans: AtomicBool,
    pub commits: Count,
}

impl Faulty {
    pub(crate) fn new(inner: LocalStore) -> Self {
        Self { inner, failing: Mutex::default(), panics_on_plans: AtomicBool::default(), commits: Count::default() }
    }

    pub(crate) fn fail(&self, failing: Option<Failing>) {
        *self.failing.lock().unwrap() = failing;
    }

    fn unless(&self, failing: Failing) -> Result<(), StoreError> {
        let fails = *self.failing.lock().unwrap() == Some(failing);
        if fails { Err(StoreError::Unavailable { detail: "as the test asked".into() }) } else { Ok(()) }
    }
}

#[async_trait]
impl Store for Faulty {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        self.commits.add();
        self.unless(Failing::BeforeLanding)?;
        let version = self.inner.commit(commit).await?;
        self.unless(Failing::AfterLanding).map(|()| version)
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        assert!(!(key.starts_with("plan/") && self.panics_on_plans.load(SeqCst)), "as the test asked");
        self.unless(Failing::Reads)?;
        self.inner.get(key).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        self.inner.scan(scan).await
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        self.inner.watch(key, seen).await
    }

    fn process(&self) -> ProcessId {
        self.inner.process()
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        self.inner.is_alive(process).await
    }
}
