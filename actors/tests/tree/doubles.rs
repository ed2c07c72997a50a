//! Test doubles: an adapter that waits to be told what happened, and a store that can be made to fail.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose, Verdict},
    id::ProcessId,
    operation::Operation,
    policy::Policy,
    store::{Commit, Entry, Scan, Store, StoreError, Version},
    task::records::key,
};
use melra_store::LocalStore;
use serde_json::json;
use tokio::sync::{RwLock, mpsc, oneshot};

/// The `id` in the result of every dispatch that succeeds. Its value is arbitrary.
pub(crate) const RESULT_ID: u64 = 7;

#[derive(Default)]
pub(crate) struct Counter(AtomicUsize);

impl Counter {
    pub(crate) fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub(crate) fn increment(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Counts the calls to the scripted adapter, across its restarts and across all kernels of a test.
#[derive(Default)]
pub(crate) struct World {
    /// How many times the adapter has been created.
    pub instances: Counter,
    pub dispatches: Counter,
    pub surveys: Counter,
    pub observations: Counter,
    pub closes: Counter,
    /// The adapter's inspections, which are its surveys and observations, wait while a test holds this for writing.
    pub inspection_lock: RwLock<()>,
}

/// A dispatch that waits for the test to say how it ends. Dropping it unanswered makes the adapter panic.
pub(crate) struct PendingDispatch {
    pub handle: DispatchHandle,
    /// The digest of the last policy that the adapter was told of.
    pub policy_digest: Option<String>,
    reply: oneshot::Sender<Result<Output, Fault>>,
}

impl PendingDispatch {
    pub(crate) fn succeed(self) {
        let _ = self.reply.send(Output::new(&json!({"success": true, "id": RESULT_ID}), Verdict::Succeeded));
    }

    pub(crate) fn fail(self, fault: Fault) {
        let _ = self.reply.send(Err(fault));
    }
}

/// An HTTP adapter that hands each dispatch to the test. Its probes find the resource once anything was dispatched.
pub(crate) struct ScriptedAdapter {
    pub world: Arc<World>,
    pub dispatches: mpsc::UnboundedSender<PendingDispatch>,
    pub policy_digest: std::sync::Mutex<Option<String>>,
}

#[async_trait]
impl Adapter for ScriptedAdapter {
    async fn dispatch(&self, _: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        self.world.dispatches.increment();
        let (reply, outcome) = oneshot::channel();
        let policy_digest = self.policy_digest.lock().unwrap().clone();
        let _ = self.dispatches.send(PendingDispatch { handle, policy_digest, reply });
        outcome.await.unwrap()
    }

    async fn survey(&self, _: &Operation, _: SurveyPurpose) -> Result<Survey, Fault> {
        self.world.surveys.increment();
        let _not_held = self.world.inspection_lock.read().await;
        Ok(Survey::default())
    }

    async fn observe(&self, _: &Probe) -> Observation {
        self.world.observations.increment();
        let _not_held = self.world.inspection_lock.read().await;
        let status = if self.world.dispatches.get() > 0 { 200 } else { 404 };
        Observation::Response(json!({"status": status}))
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        *self.policy_digest.lock().unwrap() = Some(policy.digest.clone());
    }

    async fn close(&self) {
        self.world.closes.increment();
    }
}

/// The ways in which a [`FaultyStore`] can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StoreFailure {
    /// Commits fail, and write nothing.
    BeforeLanding,
    /// Commits are written, and then reported as failed.
    AfterLanding,
    /// Reads of single keys fail.
    Reads,
}

/// A real store that counts its commits and fails on request.
pub(crate) struct FaultyStore {
    inner: LocalStore,
    failure: Mutex<Option<StoreFailure>>,
    /// While this is set, reading a task's plan panics, and so crashes the task's actor.
    pub panics_on_plan_reads: AtomicBool,
    pub commits: Counter,
}

impl FaultyStore {
    pub(crate) fn new(inner: LocalStore) -> Self {
        Self { inner, failure: Mutex::default(), panics_on_plan_reads: false.into(), commits: Counter::default() }
    }

    /// Makes the store fail in this way from now on, or with `None` work again.
    pub(crate) fn set_failure(&self, failure: Option<StoreFailure>) {
        *self.failure.lock().unwrap() = failure;
    }

    fn fail_if_set_to(&self, failure: StoreFailure) -> Result<(), StoreError> {
        if *self.failure.lock().unwrap() == Some(failure) {
            return Err(StoreError::Unavailable { detail: "as the test asked".into() });
        }
        Ok(())
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        self.commits.increment();
        self.fail_if_set_to(StoreFailure::BeforeLanding)?;
        let version = self.inner.commit(commit).await?;
        self.fail_if_set_to(StoreFailure::AfterLanding)?;
        Ok(version)
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let is_plan = key::task_in(key).is_some_and(|id| key == key::plan(id));
        if is_plan && self.panics_on_plan_reads.load(SeqCst) {
            panic!("as the test asked");
        }
        self.fail_if_set_to(StoreFailure::Reads)?;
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
