//! Starting a kernel, and stopping one without losing an outcome.

use std::{collections::HashMap, sync::Arc, time::Duration};

use melra_core::{
    adapter::Adapter,
    evidence::Verifier,
    operation::Kind,
    policy::Policy,
    refusal::Refusal,
    store::{Store, Vault},
};
use ractor::Actor;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::Kernel;
use crate::{
    Ledger,
    adapters::Directory,
    context::Context,
    root::{Message, Root},
};

const ORDERS_AT_ONCE: usize = 1024;
const INQUIRIES_AT_ONCE: usize = 32;
/// How long interrupted work has to stop and be recorded. What takes longer is left to the next process's recovery.
const TIME_TO_STOP: Duration = Duration::from_secs(4);
/// For the callers of the last tasks to hear their outcomes.
const TIME_TO_ANSWER: Duration = Duration::from_millis(250);

pub struct Builder {
    ledger: Ledger,
    policy: Arc<Policy>,
    adapters: Directory,
    verifiers: HashMap<String, Arc<dyn Verifier>>,
}

impl Builder {
    /// `make` is called at the start, and again to replace an adapter that has crashed.
    pub fn adapter<A: Adapter + 'static>(mut self, kind: Kind, make: impl Fn() -> A + Send + Sync + 'static) -> Self {
        self.adapters.add(kind, Arc::new(move || Arc::new(make())));
        self
    }

    pub fn verifier(mut self, name: impl Into<String>, verifier: impl Verifier + 'static) -> Self {
        self.verifiers.insert(name.into(), Arc::new(verifier));
        self
    }

    pub async fn start(self) -> Result<Kernel, Refusal> {
        let Self { ledger, policy, adapters, verifiers } = self;
        let context = Arc::new(Context {
            slots: Arc::new(Semaphore::new(policy.rules.max_concurrent_tasks)),
            inquiries: Semaphore::new(INQUIRIES_AT_ONCE),
            closing: CancellationToken::new(),
            interrupted: CancellationToken::new(),
            ledger,
            policy,
            adapters,
            verifiers,
        });
        let stopped = CancellationToken::new();
        let (started, tasks) = oneshot::channel();
        let root = Actor::spawn(None, Root(context.clone()), (started, stopped.clone().drop_guard())).await;
        let (root, _) = root.map_err(|error| Refusal::Internal(error.to_string()))?;
        let (tasks, runs) = tasks.await.map_err(|error| Refusal::Internal(error.to_string()))?;
        if context.policy.host.is_some() {
            let context = context.clone();
            tokio::spawn(stopped.clone().run_until_cancelled_owned(async move {
                context.ledger.store.lost().await;
                context.closing.cancel();
            }));
        }
        Ok(Kernel {
            policy: context.policy.clone(),
            client: None,
            context,
            tasks,
            runs,
            advances: Arc::new(Semaphore::new(ORDERS_AT_ONCE)),
            root,
            orders: Arc::new(Semaphore::new(ORDERS_AT_ONCE)),
            stopped,
        })
    }
}

impl Kernel {
    /// Give each kernel its own opening of the store: that is the name under which it owns tasks.
    pub fn builder(store: Arc<dyn Store>, vault: Arc<dyn Vault>, policy: Arc<Policy>) -> Builder {
        let policy = policy.on(store.host());
        Builder { ledger: Ledger::new(store, vault), policy, adapters: Directory::default(), verifiers: HashMap::new() }
    }

    /// From now on, adopts the work that dead processes left in this workspace and settles what it can.
    pub fn start_recovery(&self) {
        let _ = self.root.send_message(Message::StartRecovery(self.clone()));
    }

    /// Starts nothing more, and cancels every task that runs here.
    pub fn interrupt(&self) {
        self.context.closing.cancel();
        self.context.interrupted.cancel();
    }

    /// Returns only if the tree stops unasked, or once it has lost its session and wound its work down. The process
    /// should then end, so that another can adopt its work.
    pub async fn crashed(&self) {
        let stopped = async {
            self.stopped.cancelled().await;
            if self.context.closing.is_cancelled() {
                std::future::pending::<()>().await;
            }
        };
        let cut_off = async {
            self.context.ledger.store.lost().await;
            self.context.closing.cancel();
            self.runs.drain().await;
            self.tasks.drain().await;
            tokio::time::sleep(TIME_TO_ANSWER).await;
        };
        tokio::select! {
            () = stopped => {}
            () = cut_off => {}
        }
    }

    /// Starts nothing more, waits for the tasks in motion, ends background jobs and stops the tree.
    pub async fn shutdown(&self) {
        self.context.closing.cancel();
        let drained = async {
            let (reply, swept) = oneshot::channel();
            let _ = self.root.send_message(Message::StopRecovery(reply));
            let _ = swept.await;
            self.runs.drain().await;
            self.tasks.drain().await;
            self.context.adapters.close().await;
        };
        let overdue = async {
            self.context.interrupted.cancelled().await;
            tokio::time::sleep(TIME_TO_STOP).await;
        };
        tokio::select! {
            () = drained => {}
            () = overdue => tracing::warn!("some work did not stop in time; the next process will recover it"),
        }
        self.root.stop(None);
        self.stopped.cancelled().await;
    }
}
