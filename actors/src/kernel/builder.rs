//! Configures a kernel's adapters and verifiers, and starts its supervision tree.

use std::{collections::HashMap, sync::Arc};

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

use super::handle::Kernel;
use crate::{
    adapters::Directory,
    context::KernelContext,
    ledger::Ledger,
    root::{Branches, Root, RootArguments},
    task_service::TaskService,
};

const MAX_CONCURRENT_ADVANCES: usize = 1024;
const MAX_CONCURRENT_RECONCILIATIONS: usize = 32;

/// A kernel that has not started yet. [`Kernel::builder`] makes one.
pub struct Builder {
    ledger: Ledger,
    policy: Arc<Policy>,
    adapters: Directory,
    verifiers: HashMap<String, Arc<dyn Verifier>>,
}

impl Kernel {
    /// Give each kernel its own opening of the store, because the opening is the name under which it owns tasks.
    pub fn builder(store: Arc<dyn Store>, vault: Arc<dyn Vault>, policy: Arc<Policy>) -> Builder {
        let policy = policy.on(store.host());
        Builder { ledger: Ledger::new(store, vault), policy, adapters: Directory::default(), verifiers: HashMap::new() }
    }
}

impl Builder {
    /// Sets the adapter for a kind of operation. `make` is called at the start, and again after each crash.
    pub fn adapter<A: Adapter + 'static>(mut self, kind: Kind, make: impl Fn() -> A + Send + Sync + 'static) -> Self {
        self.adapters.add(kind, Arc::new(move || Arc::new(make())));
        self
    }

    /// Registers a verifier under the name by which `custom` evidence refers to it.
    pub fn verifier(mut self, name: impl Into<String>, verifier: impl Verifier + 'static) -> Self {
        self.verifiers.insert(name.into(), Arc::new(verifier));
        self
    }

    /// Starts the supervision tree. Recovery does not run until [`Kernel::start_recovery`] is called.
    pub async fn start(self) -> Result<Kernel, Refusal> {
        let Self { ledger, policy, adapters, verifiers } = self;
        let context = Arc::new(KernelContext {
            slots: Arc::new(Semaphore::new(policy.rules.max_concurrent_tasks)),
            reconciliation_slots: Semaphore::new(MAX_CONCURRENT_RECONCILIATIONS),
            closing: CancellationToken::new(),
            interrupted: CancellationToken::new(),
            ledger,
            policy,
            adapters,
            verifiers,
        });

        let stopped = CancellationToken::new();
        let (started, branches) = oneshot::channel();
        let arguments = RootArguments { started, signal_stopped: stopped.clone().drop_guard() };
        let spawned = Actor::spawn(None, Root { context: context.clone() }, arguments).await;
        let (root, _) = spawned.map_err(|error| Refusal::Internal(error.to_string()))?;
        let Branches { tasks, runs } = branches.await.map_err(|error| Refusal::Internal(error.to_string()))?;

        let is_in_fleet = context.policy.host.is_some();
        if is_in_fleet {
            tokio::spawn(stopped.clone().run_until_cancelled_owned(close_when_session_is_lost(context.clone())));
        }

        Ok(Kernel {
            service: TaskService::new(context, tasks),
            runs,
            advances: Arc::new(Semaphore::new(MAX_CONCURRENT_ADVANCES)),
            root,
            stopped,
        })
    }
}

/// A process that has lost its session with a fleet's store may be taken for dead, so it must start nothing more.
async fn close_when_session_is_lost(context: Arc<KernelContext>) {
    context.ledger.store.lost().await;
    context.closing.cancel();
}
