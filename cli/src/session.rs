//! Opening the home, for as long as one piece of work takes.
//!
//! A command that waits on a person ends its session first, so that it never holds the store while it is suspended.

use std::path::PathBuf;

use futures::FutureExt;
use melra_actors::{Kernel, Ledger};
use melra_adapters::{
    AdapterContext, FileAdapter, Guard, HttpAdapter, McpAdapter, MemoryAdapter, SystemAdapter, TerminalAdapter,
};
use melra_core::{operation::Kind, policy::SandboxUse, refusal::Refusal};

use crate::{failure::Failure, settings::Settings, storage::Storage};

/// Runs `work` on a kernel, then waits for all that it started and hands the store over.
pub(crate) async fn with_kernel<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let policy = settings.policy()?;
    if policy.rules.sandbox().r#use == SandboxUse::Required && melra_adapters::sandbox_support().is_none() {
        return Err(Failure::SandboxUnavailable);
    }
    #[cfg(feature = "browser")]
    let browser = melra_adapters::browser::BrowserSettings::from_environment(&policy)?;
    #[cfg(feature = "browser")]
    let private = browser.private_paths();
    #[cfg(not(feature = "browser"))]
    let private = Vec::new();
    let program = own_program()?;
    let storage = Storage::open(settings).await?;
    let images = storage.records();
    let store = images.store.clone();
    let vault = images.vault.clone();
    let policy = policy.on(store.host());
    let guard = Guard { program, liveness: storage.liveness_lock() };
    let files = AdapterContext {
        policy: policy.clone(),
        home: settings.home.clone(),
        policy_file: settings.policy_file.clone(),
        private,
    };
    let commands = files.clone();
    let requests = files.clone();
    let notes = files.clone();
    let guarded = (files.clone(), guard.clone());
    let memories = images.clone();
    let records = store.clone();
    #[cfg(feature = "dispatch-before-commit")]
    let records = std::sync::Arc::new(crate::hasty::Hasty::new(records));
    let kernel = Kernel::builder(records, vault, policy)
        .adapter(Kind::File, move || FileAdapter::new(files.clone(), images.clone()))
        .adapter(Kind::Terminal, move || TerminalAdapter::new(commands.clone(), guard.clone()))
        .adapter(Kind::Http, move || HttpAdapter::new(requests.clone()))
        .adapter(Kind::Memory, move || MemoryAdapter::new(notes.clone(), memories.clone()))
        .adapter(Kind::System, || SystemAdapter);
    #[cfg(feature = "browser")]
    let kernel = {
        let (around, guard) = guarded.clone();
        kernel.adapter(Kind::Browser, move || {
            melra_adapters::browser::BrowserAdapter::new(around.clone(), guard.clone(), browser.clone())
        })
    };
    #[cfg(feature = "computer")]
    let kernel = {
        let (around, guard) = guarded.clone();
        kernel.adapter(Kind::Computer, move || {
            melra_adapters::computer::ComputerAdapter::new(around.clone(), guard.clone())
        })
    };
    let kernel =
        kernel.adapter(Kind::Mcp, move || McpAdapter::new(guarded.0.clone(), guarded.1.clone())).start().await?;
    let result = work(&kernel).await;
    kernel.shutdown().await;
    let was_lost = store.lost().now_or_never().is_some();
    storage.close().await;
    match result {
        Err(Failure::Refused(Refusal::Internal(_) | Refusal::ShuttingDown)) if was_lost => Err(Failure::SessionLost),
        result => result,
    }
}

/// Runs `query` on the home's records. `None` if there are none yet, and then nothing is created.
pub(crate) async fn with_ledger<T>(
    settings: &Settings,
    query: impl AsyncFnOnce(&Ledger) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    let Some(storage) = Storage::visit(settings).await? else { return Ok(None) };
    query_and_close(storage, query).await.map(Some)
}

/// As [`with_ledger`], for a query that needs the home's key even before there are records.
pub(crate) async fn with_new_or_old_ledger<T>(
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

fn own_program() -> Result<PathBuf, Failure> {
    // This link still leads to the running program after an upgrade has replaced its file.
    if cfg!(target_os = "linux") {
        return Ok("/proc/self/exe".into());
    }
    std::env::current_exe().map_err(|error| Failure::io("finding the melra program", error))
}
