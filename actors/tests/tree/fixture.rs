//! A kernel in a temporary home, requests to send it, and ways to wait for it.

use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use melra_actors::{Builder, Kernel, Report};
use melra_core::{
    id::TaskId,
    operation::Kind,
    policy::{Policy, Rules},
    refusal::Refusal,
    request::Request,
    task::{Status, Task, approval::Answer},
};
use melra_store::LocalStore;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::doubles::{FaultyStore, PendingDispatch, ScriptedAdapter, World};

/// This only ends a test that would otherwise hang.
const TEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Waits for `work`, and fails the test if that takes too long.
pub(crate) async fn with_timeout<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(TEST_TIMEOUT, work).await.unwrap()
}

/// Polls until `condition` holds. It sleeps in real time, so it works under a [`PausedClock`] too.
pub(crate) async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < TEST_TIMEOUT, "the condition never came");
        tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(2))).await.unwrap();
    }
}

/// While this lives, timers fire only when the test moves the clock.
pub(crate) struct PausedClock {
    _unblock_on_drop: std::sync::mpsc::Sender<()>,
}

impl PausedClock {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = std::sync::mpsc::channel();
        tokio::time::pause();
        // A paused clock jumps whenever the runtime is idle, as it is during a commit, unless a blocking task runs.
        tokio::task::spawn_blocking(move || receiver.recv_timeout(TEST_TIMEOUT));
        Self { _unblock_on_drop: sender }
    }

    pub(crate) async fn advance(&self, ms: u64) {
        tokio::time::advance(Duration::from_millis(ms)).await;
    }
}

impl Drop for PausedClock {
    fn drop(&mut self) {
        tokio::time::resume();
    }
}

/// An HTTP request with some more top-level fields. No socket is behind its URL: the scripted adapter answers.
pub(crate) fn http_request(method: &str, more_fields: Value) -> Request {
    let operation = json!({"kind": "http", "action": "request", "method": method, "url": "https://shop.example/"});
    let mut request = json!({"goal": "test", "operation": operation});
    request.as_object_mut().unwrap().extend(more_fields.as_object().unwrap().clone());
    Request::read(request).unwrap()
}

pub(crate) fn read_request() -> Request {
    http_request("GET", json!({}))
}

pub(crate) fn change_request() -> Request {
    http_request("POST", json!({}))
}

/// A change with a remote check in `field`, which is `requiredEvidence` or `reconciliation`.
pub(crate) fn change_with_check(field: &str) -> Request {
    let check =
        json!({"type": "http_resource_matches", "url": "https://shop.example/7", "path": "status", "value": 200});
    http_request("POST", json!({field: [check]}))
}

/// Policy rules whose only grant pays for a single change.
pub(crate) fn rules_granting_one_change() -> Value {
    json!({"capabilities": [{"id": "g", "capability": "*", "effects": ["mutate"], "maxOperations": 1}]})
}

/// A task's status, followed by its error if it has one.
pub(crate) fn status_and_error(task: &Task) -> String {
    format!("{} {}", task.status(), task.notes.error.as_deref().unwrap_or_default()).trim().into()
}

/// A call to `Kernel::execute` that runs in the background.
pub(crate) struct Execution {
    pub id: TaskId,
    pub call: JoinHandle<Result<Report, Refusal>>,
}

impl Execution {
    /// Waits for the call to return.
    pub(crate) async fn join(self) -> Result<Report, Refusal> {
        with_timeout(self.call).await.unwrap()
    }

    /// Waits for the call to return, and gives the task's status and error, or else the refusal.
    pub(crate) async fn outcome(self) -> String {
        match self.join().await {
            Ok(report) => status_and_error(&report.task),
            Err(refusal) => refusal.to_string(),
        }
    }
}

/// A [`Kernel`] with a faulty store and a scripted adapter. It dereferences to the kernel.
pub(crate) struct TestKernel {
    kernel: Kernel,
    pub store: Arc<FaultyStore>,
    pub world: Arc<World>,
    pub home: Arc<TempDir>,
    dispatches: mpsc::UnboundedReceiver<PendingDispatch>,
}

impl Deref for TestKernel {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

impl TestKernel {
    /// Starts a kernel in a new home, under a policy with these rules.
    pub(crate) async fn new(rules: Value) -> Self {
        Self::build(Arc::new(TempDir::new().unwrap()), Arc::default(), rules, |builder| builder).await
    }

    /// Starts a second kernel in the same home. As far as the store can tell, it is another process.
    pub(crate) async fn another_process(&self, rules: Value) -> Self {
        Self::build(self.home.clone(), self.world.clone(), rules, |builder| builder).await
    }

    pub(crate) async fn build(
        home: Arc<TempDir>,
        world: Arc<World>,
        rules: Value,
        configure: impl FnOnce(Builder) -> Builder,
    ) -> Self {
        let local = LocalStore::open(&home.path().join("home"), None).unwrap();
        // Joining the home takes timers, so it must be over before a test pauses the clock.
        local.is_holder().await.unwrap();
        let vault = local.vault();
        let store = Arc::new(FaultyStore::new(local));

        let rules = Rules::parse(rules.to_string().as_bytes(), home.path()).unwrap();
        let policy = Arc::new(Policy { rules, ..Policy::built_in("/ws".into()) });

        let (dispatch_sender, dispatches) = mpsc::unbounded_channel();
        let adapter_world = world.clone();
        let builder = Kernel::builder(store.clone(), vault, policy).adapter(Kind::Http, move || {
            adapter_world.instances.increment();
            ScriptedAdapter {
                world: adapter_world.clone(),
                dispatches: dispatch_sender.clone(),
                policy_digest: None.into(),
            }
        });
        Self { kernel: configure(builder).start().await.unwrap(), store, world, home, dispatches }
    }

    pub(crate) async fn plan_task(&self, request: Request) -> Task {
        self.plan(request).await.unwrap().task
    }

    /// Executes a task in the background, with the approval phrase if one is wanted.
    pub(crate) fn spawn_execute(&self, task: &Task) -> Execution {
        let answer =
            task.challenge().map(|challenge| Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() });
        let kernel = self.kernel.clone();
        let id = task.id;
        Execution { id, call: tokio::spawn(async move { kernel.execute(id, answer).await }) }
    }

    /// Waits for the next dispatch to reach the adapter.
    pub(crate) async fn next_dispatch(&mut self) -> PendingDispatch {
        with_timeout(self.dispatches.recv()).await.unwrap()
    }

    /// Plans and executes a request, and returns once its dispatch has reached the adapter.
    pub(crate) async fn run_until_dispatch(&mut self, request: Request) -> (Execution, PendingDispatch) {
        let task = self.plan_task(request).await;
        let execution = self.spawn_execute(&task);
        (execution, self.next_dispatch().await)
    }

    pub(crate) async fn stored_task(&self, id: TaskId) -> Task {
        self.ledger().task(id).await.unwrap()
    }

    pub(crate) async fn wait_for_status(&self, id: TaskId, status: Status) -> Task {
        wait_until(async || self.stored_task(id).await.status() == status).await;
        self.stored_task(id).await
    }

    /// Makes a few trips to the disk, during which whatever else is ready gets to run.
    pub(crate) async fn let_others_run(&self) {
        for _ in 0..3 {
            self.plan_task(read_request()).await;
        }
    }
}
