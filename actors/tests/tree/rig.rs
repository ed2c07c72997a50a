//! A kernel in a home of its own, and ways to wait for it.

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

use crate::doubles::{Call, Faulty, Scripted, World};

/// Only ends a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap()
}

/// Works under a [`Frozen`] clock too.
pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "the condition never came");
        tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(2))).await.unwrap();
    }
}

/// While this lives, timers fire only when the test moves the clock.
pub(crate) struct Frozen {
    _thaw: std::sync::mpsc::Sender<()>,
}

impl Frozen {
    pub(crate) fn new() -> Self {
        let (_thaw, thawed) = std::sync::mpsc::channel();
        tokio::time::pause();
        // A paused clock jumps whenever the runtime is idle, as it is during a commit, unless a blocking task runs.
        tokio::task::spawn_blocking(move || thawed.recv_timeout(PATIENCE));
        Self { _thaw }
    }

    pub(crate) async fn advance(&self, ms: u64) {
        tokio::time::advance(Duration::from_millis(ms)).await;
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        tokio::time::resume();
    }
}

/// No socket is behind these: the scripted adapter answers.
pub(crate) fn request(method: &str, more: Value) -> Request {
    let operation = json!({"kind": "http", "action": "request", "method": method, "url": "https://shop.example/"});
    let mut request = json!({"goal": "test", "operation": operation});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Request::read(request).unwrap()
}

pub(crate) fn read() -> Request {
    request("GET", json!({}))
}

pub(crate) fn change() -> Request {
    request("POST", json!({}))
}

/// A change that has a remote check in `list`.
pub(crate) fn checked(list: &str) -> Request {
    let check =
        json!({"type": "http_resource_matches", "url": "https://shop.example/7", "path": "status", "value": 200});
    request("POST", json!({list: [check]}))
}

pub(crate) fn one_grant() -> Value {
    json!({"capabilities": [{"id": "g", "capability": "*", "effects": ["mutate"], "maxOperations": 1}]})
}

/// The status, then the error if there is one.
pub(crate) fn outcome(task: &Task) -> String {
    format!("{} {}", task.status(), task.notes.error.as_deref().unwrap_or_default()).trim().into()
}

pub(crate) struct Execution {
    pub id: TaskId,
    pub call: JoinHandle<Result<Report, Refusal>>,
}

impl Execution {
    pub(crate) async fn end(self) -> Result<Report, Refusal> {
        soon(self.call).await.unwrap()
    }

    pub(crate) async fn outcome(self) -> String {
        self.end().await.map_or_else(|refusal| refusal.to_string(), |report| outcome(&report.task))
    }
}

pub(crate) struct Rig {
    kernel: Kernel,
    pub store: Arc<Faulty>,
    pub world: Arc<World>,
    pub home: Arc<TempDir>,
    calls: mpsc::UnboundedReceiver<Call>,
}

impl Deref for Rig {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

impl Rig {
    pub(crate) async fn new(rules: Value) -> Self {
        Self::build(Arc::new(TempDir::new().unwrap()), Arc::default(), rules, |builder| builder).await
    }

    /// Another process, as far as the store can tell.
    pub(crate) async fn neighbour(&self, rules: Value) -> Self {
        Self::build(self.home.clone(), self.world.clone(), rules, |builder| builder).await
    }

    pub(crate) async fn build(
        home: Arc<TempDir>,
        world: Arc<World>,
        rules: Value,
        extend: impl FnOnce(Builder) -> Builder,
    ) -> Self {
        let local = LocalStore::open(&home.path().join("home"), None).unwrap();
        // Joining the home takes timers, so it must be over before a test stops the clock.
        local.is_holder().await.unwrap();
        let vault = local.vault();
        let store = Arc::new(Faulty::new(local));
        let rules = Rules::parse(rules.to_string().as_bytes(), home.path()).unwrap();
        let policy = Arc::new(Policy { rules, ..Policy::built_in("/ws".into()) });
        let (called, calls) = mpsc::unbounded_channel();
        let shared = world.clone();
        let builder = Kernel::builder(store.clone(), vault, policy).adapter(Kind::Http, move || {
            shared.instances.add();
            Scripted(shared.clone(), called.clone())
        });
        Self { kernel: extend(builder).start().await.unwrap(), store, world, home, calls }
    }

    pub(crate) async fn planned(&self, request: Request) -> Task {
        self.plan(request).await.unwrap().task
    }

    /// Executes in the background, with the phrase if one is wanted.
    pub(crate) fn launch(&self, task: &Task) -> Execution {
        let answer = task.challenge().map(|it| Answer { approval_id: it.approval_id, phrase: it.phrase() });
        let kernel = self.kernel.clone();
        let id = task.id;
        Execution { id, call: tokio::spawn(async move { kernel.execute(id, answer).await }) }
    }

    pub(crate) async fn call(&mut self) -> Call {
        soon(self.calls.recv()).await.unwrap()
    }

    /// Takes a request as far as the middle of its effect.
    pub(crate) async fn start(&mut self, request: Request) -> (Execution, Call) {
        (self.launch(&self.planned(request).await), self.call().await)
    }

    pub(crate) async fn stored(&self, id: TaskId) -> Task {
        self.ledger().task(id).await.unwrap()
    }

    pub(crate) async fn reaches(&self, id: TaskId, status: Status) -> Task {
        until(async || self.stored(id).await.status() == status).await;
        self.stored(id).await
    }

    /// A few trips to the disk, in which whatever else is ready gets to run.
    pub(crate) async fn let_others_run(&self) {
        for _ in 0..3 {
            self.planned(read()).await;
        }
    }
}
