//! Opens the store, and if need be starts a kernel with every adapter, for as long as one piece of work takes.
//!
//! A command that waits on a person closes the store first, so that it holds the store no longer than it needs it.

use std::{path::PathBuf, sync::Arc};

use futures::FutureExt;
use melra_actors::{Builder, Kernel, Ledger, PolicySource};
use melra_adapters::{
    AdapterContext, FileAdapter, GuardConfig, HttpAdapter, McpAdapter, MemoryAdapter, SystemAdapter, TerminalAdapter,
    WorkspaceHistory,
};
use melra_core::{
    adapter::Adapter,
    operation::Kind,
    policy::{Policy, SandboxUse},
    refusal::Refusal,
    store::Records,
    task::session::Session,
};

use crate::{
    commands::recover,
    environment::named_session,
    failure::Failure,
    policy_files::PolicyFollower,
    settings::Settings,
    signals,
    storage::Storage,
    terminal::{notice, progress::with_snapshot_progress},
};

/// Everything that the adapters' constructors take.
#[derive(Clone)]
struct AdapterParts {
    context: AdapterContext,
    guard: GuardConfig,
    records: Records,
    history: WorkspaceHistory,
    #[cfg(feature = "browser")]
    browser: melra_adapters::browser::BrowserSettings,
}

/// Registers the adapter for each kind of operation that this build supports.
fn register_adapters(mut builder: Builder, parts: &AdapterParts) -> Builder {
    builder = builder.recorder(parts.history.clone());
    builder = register(builder, Kind::File, parts, |parts| FileAdapter::with_history(parts.history));
    builder = register(builder, Kind::Terminal, parts, |parts| TerminalAdapter::new(parts.context, parts.guard));
    builder = register(builder, Kind::Http, parts, |parts| HttpAdapter::new(parts.context));
    builder = register(builder, Kind::Memory, parts, |parts| MemoryAdapter::new(parts.context, parts.records));
    builder = register(builder, Kind::System, parts, |_| SystemAdapter);
    builder = register(builder, Kind::Mcp, parts, |parts| McpAdapter::new(parts.context, parts.guard));
    #[cfg(feature = "browser")]
    {
        builder = register(builder, Kind::Browser, parts, |parts| {
            melra_adapters::browser::BrowserAdapter::new(parts.context, parts.guard, parts.browser)
        });
    }
    #[cfg(feature = "computer")]
    {
        builder = register(builder, Kind::Computer, parts, |parts| {
            melra_adapters::computer::ComputerAdapter::new(parts.context, parts.guard)
        });
    }
    builder
}

/// Registers one adapter. The kernel calls `construct` at the start, and again after each crash of that adapter.
fn register<A: Adapter + 'static>(
    builder: Builder,
    kind: Kind,
    parts: &AdapterParts,
    construct: fn(AdapterParts) -> A,
) -> Builder {
    let parts = parts.clone();
    builder.adapter(kind, move || construct(parts.clone()))
}

/// Runs `work` on a new kernel. Then waits for all that the kernel started, and closes the store.
pub(crate) async fn with_kernel<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>,
) -> Result<T, Failure> {
    with_kernel_on(Storage::open, settings, PolicyFollower::start(settings)?, work).await
}

/// Like [`with_kernel`], for a command that starts one kernel after another, which all follow one policy.
pub(crate) async fn with_kernel_following<T>(
    settings: &Settings,
    follower: &Arc<PolicyFollower>,
    work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>,
) -> Result<T, Failure> {
    follower.load();
    with_kernel_on(Storage::open, settings, follower.clone(), work).await
}

/// Like [`with_kernel`], but a home that has no store is left without one, and the kernel sees no records.
pub(crate) async fn with_kernel_creating_nothing<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>,
) -> Result<T, Failure> {
    with_kernel_on(Storage::open_existing_or_empty, settings, PolicyFollower::start(settings)?, work).await
}

async fn with_kernel_on<T>(
    open_storage: impl AsyncFnOnce(&Settings) -> Result<Storage, Failure>,
    settings: &Settings,
    follower: Arc<PolicyFollower>,
    work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let policy = follower.policy();
    if policy.rules.sandbox().r#use == SandboxUse::Required && melra_adapters::sandbox_support().is_none() {
        return Err(Failure::SandboxUnavailable);
    }
    #[cfg(feature = "browser")]
    let browser = melra_adapters::browser::BrowserSettings::from_environment(&policy)?;
    let program = own_program()?;

    let storage = open_storage(settings).await?;
    let records = storage.records();
    let store = records.store.clone();
    if let Some(home) = store.home() {
        signals::exit_on_termination_until_upgraded(home)?;
    }
    let policy = policy.with_host(store.host());
    let guard = GuardConfig { program, liveness: storage.liveness_lock() };
    let context = adapter_context(settings, policy.clone())?;
    let parts = AdapterParts {
        history: WorkspaceHistory::new(context.clone(), records.clone()),
        context,
        guard,
        records: records.clone(),
        #[cfg(feature = "browser")]
        browser,
    };

    let kernel_store = records.store;
    #[cfg(feature = "dispatch-before-commit")]
    let kernel_store = Arc::new(crate::dispatch_before_commit::DispatchBeforeCommitStore::new(kernel_store));
    let builder = Kernel::builder(kernel_store, records.vault, policy).policy_source(follower);
    let kernel = register_adapters(builder, &parts).start().await?;

    let kernel = match named_session() {
        Some(session) => kernel.for_session(session),
        None => kernel,
    };

    let result = with_snapshot_progress(&kernel, work(&kernel)).await;
    kernel.shutdown().await;
    // Without its database the kernel stops with a vague error, which is replaced below by one that names the cause.
    let lost_database_session = store.lost().now_or_never().is_some();
    storage.close().await;
    if kernel.has_left_recovery_work()
        && let Err(failure) = recover::start_in_background(settings, kernel.policy())
    {
        notice(&format!("melra: {failure}"));
    }
    match result {
        Err(Failure::Refused(Refusal::Internal(_) | Refusal::ShuttingDown)) if lost_database_session => {
            Err(Failure::SessionLost)
        }
        result => result,
    }
}

/// Runs `work` on a kernel for an agent app's hook in `session`. It has no adapters, because the app dispatches.
pub(crate) async fn with_kernel_for_apps<T>(
    settings: &Settings,
    policy: Arc<Policy>,
    session: Session,
    work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let storage = Storage::open(settings).await?;
    let records = storage.records();
    let policy = policy.with_host(records.store.host());
    let history = WorkspaceHistory::new(adapter_context(settings, policy.clone())?, records.clone());
    let kernel = Kernel::builder(records.store, records.vault, policy).recorder(history).start().await?;
    let result = work(&kernel.for_session(session)).await;
    kernel.shutdown().await;
    storage.close().await;
    result
}

pub(crate) fn adapter_context(settings: &Settings, policy: Arc<Policy>) -> Result<AdapterContext, Failure> {
    #[cfg(feature = "browser")]
    let private = melra_adapters::browser::BrowserSettings::from_environment(&policy)?.private_paths();
    #[cfg(not(feature = "browser"))]
    let private = Vec::new();
    Ok(AdapterContext { policy, home: settings.home.clone(), policy_file: settings.policy_file.clone(), private })
}

/// The history of the workspace, in the store that `ledger` has open.
pub(crate) fn history_of(settings: &Settings, ledger: &Ledger) -> Result<WorkspaceHistory, Failure> {
    Ok(WorkspaceHistory::new(adapter_context(settings, settings.policy()?)?, ledger.records()))
}

/// Runs `query` on the history of the workspace. A home that has no store is left without one.
pub(crate) async fn with_history<T>(
    settings: &Settings,
    query: impl AsyncFnOnce(&Ledger, &WorkspaceHistory) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let storage = Storage::open_existing_or_empty(settings).await?;
    query_and_close(storage, async |ledger| query(ledger, &history_of(settings, ledger)?).await).await
}

/// Runs `query` on the home's records. Returns `None`, and creates nothing, if there is no store yet.
pub(crate) async fn with_ledger<T>(
    settings: &Settings,
    query: impl AsyncFnOnce(&Ledger) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    let Some(storage) = Storage::open_existing(settings).await? else { return Ok(None) };
    query_and_close(storage, query).await.map(Some)
}

/// Like [`with_ledger`], but creates the store if there is none. It is for a query that needs the home's key even
/// before there are records.
pub(crate) async fn with_ledger_creating_store<T>(
    settings: &Settings,
    query: impl AsyncFnOnce(&Ledger) -> Result<T, Failure>,
) -> Result<T, Failure> {
    query_and_close(Storage::open(settings).await?, query).await
}

async fn query_and_close<T>(
    storage: Storage,
    query: impl AsyncFnOnce(&Ledger) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let records = storage.records();
    let result = query(&Ledger::new(records.store, records.vault)).await;
    storage.close().await;
    result
}

/// Returns the path of the running `melra` program, which is started again as the guard of each command: the helper
/// process that confines the command and ends its process tree.
pub(crate) fn own_program() -> Result<PathBuf, Failure> {
    // This link still leads to the running program after an upgrade has replaced its file.
    if cfg!(target_os = "linux") {
        return Ok("/proc/self/exe".into());
    }
    std::env::current_exe().map_err(|error| Failure::io("finding the melra program", error))
}
