//! Configures a kernel's adapters and verifiers, and starts its supervision tree.

use std::{collections::HashMap, path::Path, sync::Arc};

use melra_core::{
    adapter::Adapter,
    enforced_mode,
    evidence::Verifier,
    input::Problem,
    operation::Kind,
    policy::{Mode, Policy},
    refusal::Refusal,
    snapshot::recorder::CommandRecorder,
    store::{Store, Vault},
    task::session::Session,
};
use ractor::Actor;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::handle::Kernel;
use crate::{
    adapters::AdapterDirectory,
    context::{BriefRecovery, KernelContext},
    ledger::Ledger,
    policy_source::{CurrentPolicy, PolicySource},
    recent_tasks::RecentTasks,
    root::{Branches, Root, RootArguments},
    task_service::TaskService,
};

const MAX_CONCURRENT_ADVANCES: usize = 1024;

/// A kernel that has not started yet. [`Kernel::builder`] makes one.
pub struct Builder {
    ledger: Ledger,
    current_policy: Arc<CurrentPolicy>,
    adapters: AdapterDirectory,
    verifiers: HashMap<String, Arc<dyn Verifier>>,
    recorder: Option<Arc<dyn CommandRecorder>>,
}

impl Kernel {
    /// Begins to configure a kernel.
    ///
    /// Open the store anew for each kernel. Each opening has its own process id, under which the kernel owns tasks.
    pub fn builder(store: Arc<dyn Store>, vault: Arc<dyn Vault>, policy: Arc<Policy>) -> Builder {
        let current_policy = Arc::new(CurrentPolicy::new(policy.with_host(store.host())));
        Builder {
            ledger: Ledger::new(store, vault),
            current_policy,
            adapters: AdapterDirectory::default(),
            verifiers: HashMap::new(),
            recorder: None,
        }
    }
}

impl Builder {
    /// Sets the adapter for a kind of operation. `make` is called at the start, and again after each crash.
    pub fn adapter<A: Adapter + 'static>(mut self, kind: Kind, make: impl Fn() -> A + Send + Sync + 'static) -> Self {
        self.adapters.add(kind, Arc::new(move || Arc::new(make())), self.current_policy.clone());
        self
    }

    /// Registers a verifier under the name by which `custom` evidence refers to it.
    pub fn verifier(mut self, name: impl Into<String>, verifier: impl Verifier + 'static) -> Self {
        self.verifiers.insert(name.into(), Arc::new(verifier));
        self
    }

    /// Has the workspace recorded around each command, so that the file adapter can undo it.
    pub fn recorder(mut self, recorder: impl CommandRecorder + 'static) -> Self {
        self.recorder = Some(Arc::new(recorder));
        self
    }

    /// Has the kernel follow `source`, which it asks in [`Kernel::with_current_policy`], before each step of a workflow
    /// and before a task that has waited is claimed. Adapters are told through [`Adapter::set_policy`].
    ///
    /// `maxConcurrentTasks` stays as it was at the start.
    pub fn policy_source(self, source: Arc<dyn PolicySource>) -> Self {
        self.current_policy.set_source(source);
        self
    }

    /// Starts the supervision tree. Recovery does not run until [`Kernel::start_recovery`] is called.
    ///
    /// A policy in enforced mode that fails [`enforced_mode::check_startup`] is refused as an invalid argument.
    pub async fn start(self) -> Result<Kernel, Refusal> {
        let Self { ledger, current_policy, adapters, verifiers, recorder } = self;
        let policy = current_policy.get();
        check_enforced_mode(&policy, &*ledger.store).await?;

        let context = Arc::new(KernelContext {
            dispatch_slots: Arc::new(Semaphore::new(policy.rules.max_concurrent_tasks)),
            brief_recovery: BriefRecovery::default(),
            closing: CancellationToken::new(),
            interrupted: CancellationToken::new(),
            recent_tasks: RecentTasks::default(),
            ledger,
            current_policy,
            adapters,
            verifiers,
            recorder,
            default_session: Session::unnamed(Uuid::new_v4()),
        });

        let stopped = CancellationToken::new();
        let (started, branches) = oneshot::channel();
        let arguments = RootArguments { started, signal_stopped: stopped.clone().drop_guard() };
        let spawned = Actor::spawn(None, Root { context: context.clone() }, arguments).await;
        let (root, _) = spawned.map_err(|error| Refusal::Internal(error.to_string()))?;
        let Branches { tasks, runs } = branches.await.map_err(|error| Refusal::Internal(error.to_string()))?;

        // A fleet is several machines that share one store. Only there does a policy name its machine.
        let is_in_fleet = policy.host.is_some();
        if is_in_fleet {
            let watch_session = close_when_session_is_lost(context.clone());
            tokio::spawn(stopped.clone().run_until_cancelled_owned(watch_session));
        }

        Ok(Kernel {
            service: TaskService::new(context, tasks),
            runs,
            advance_slots: Arc::new(Semaphore::new(MAX_CONCURRENT_ADVANCES)),
            root,
            stopped,
        })
    }
}

/// Applies enforced mode's start-up checks. They resolve links, so they run on a thread that may block.
async fn check_enforced_mode(policy: &Arc<Policy>, store: &dyn Store) -> Result<(), Refusal> {
    if policy.rules.mode != Mode::Enforced {
        return Ok(());
    }
    let policy = policy.clone();
    let home = store.home().map(Path::to_path_buf);
    let check = move || enforced_mode::check_startup(&policy, home.as_deref(), Path::canonicalize);
    let checked = tokio::task::spawn_blocking(check).await.map_err(|error| Refusal::Internal(error.to_string()))?;
    checked.map_err(|error| Refusal::InvalidArguments(Problem::new("policy", error.to_string()).into()))
}

/// A process that has lost its session with a fleet's store may be taken for dead, so it must start nothing more.
async fn close_when_session_is_lost(context: Arc<KernelContext>) {
    context.ledger.store.lost().await;
    context.closing.cancel();
}
