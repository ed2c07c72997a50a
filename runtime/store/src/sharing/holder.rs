//! Runs the database and the guests' server, from taking the home's lock to releasing it.
//!
//! They run on a thread of their own, so guests are served even while this process's runtime is busy or blocked.
//!
//! The holder is the one process that has the database open. Every other process is its guest.

use std::{fs, sync::Arc, thread};

use melra_core::store::StoreError;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::{context::HomeContext, holder_lock::HolderLock, server, suspension::HoldPermit};
use crate::{
    engine::{Engine, Writer, reclaim_whenever_due},
    error::{IoResultExt, unavailable},
    migration, os,
};

/// A handle on the thread that has the database open. Dropping the handle makes that thread step down.
pub(crate) struct Holder {
    pub(crate) engine: Arc<Engine>,
    /// Cancelling this token tells the thread to close the database.
    stop_requested: CancellationToken,
    /// The thread cancels this token once it has released the home's lock.
    lock_released: CancellationToken,
}

impl Holder {
    /// Takes the home's lock and starts to open the database. Returns `None` if another process has the lock, or if
    /// this one is about to be suspended. The thread keeps `thread_token` until it has released the lock.
    ///
    /// This blocks. The lock goes straight to the thread, so a hand-over never has to wait for the caller's runtime.
    pub(super) fn try_start(
        context: Arc<HomeContext>,
        thread_token: TaskTrackerToken,
    ) -> Result<Option<Self>, StoreError> {
        // Taking the lock creates its file, which must not happen in a home that was removed or replaced.
        context.removal.check_all_files()?;
        let Some(permit) = HoldPermit::try_acquire() else { return Ok(None) };
        let Some(lock) = HolderLock::try_acquire(&context.layout.holder_lock_file())? else { return Ok(None) };

        let (writer, engine) = Writer::with_engine(&context.layout, context.tuning);
        let holder = Self { engine, stop_requested: permit.step_down.clone(), lock_released: CancellationToken::new() };

        let engine = holder.engine.clone();
        let stop_requested = holder.stop_requested.clone();
        let signal_lock_released = holder.lock_released.clone().drop_guard();
        let run_holder = move || {
            if let Err(error) = serve_until_stopped(&context, &engine, writer, &stop_requested) {
                // This has no effect if the database had already opened.
                let _ = engine.opened.set(Err(error));
            }
            // In a home that was replaced, the socket belongs to another holder.
            if lock.is_at(&context.layout.holder_lock_file()) {
                let _ = fs::remove_file(context.layout.socket());
            }
            drop(lock);
            drop(permit);
            drop(signal_lock_released);
            drop(thread_token);
        };
        thread::Builder::new().name("store-server".into()).spawn(run_holder).map_err(unavailable)?;
        Ok(Some(holder))
    }

    /// Returns `true` once the database is open, or `false` if a hand-over cut its upgrade short.
    ///
    /// Unless the database is open, the lock is free again, for any process to try.
    pub(super) async fn wait_until_open(&self) -> Result<bool, StoreError> {
        let Err(error) = self.engine.opened.wait().await else { return Ok(true) };
        let was_handed_over = self.stop_requested.is_cancelled();
        self.step_down().await;
        if was_handed_over { Ok(false) } else { Err(error.clone()) }
    }

    /// Closes the database, and returns once another process can take the lock.
    pub(super) async fn step_down(&self) {
        self.stop_requested.cancel();
        self.lock_released.cancelled().await;
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.stop_requested.cancel();
    }
}

/// Runs the server and the writer on a runtime of their own, until a stop is requested or the writer ends by itself.
///
/// Dropping that runtime disconnects the guests, which send their unanswered requests to the next holder.
fn serve_until_stopped(
    context: &Arc<HomeContext>,
    engine: &Arc<Engine>,
    writer: Writer,
    stop_requested: &CancellationToken,
) -> Result<(), StoreError> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_name("store-writer").build().map_err(unavailable)?;
    runtime.block_on(async {
        // The socket opens before the database, so that guests can tell a long recovery from a frozen holder.
        let socket = context.layout.socket();
        let listener = os::listen(&socket).at_path(&socket)?;
        // While the database closes, guests are better off waiting for the lock than connecting again and again.
        let accept_guests = server::accept_guests(listener, engine.clone(), context.clone());
        tokio::spawn(engine.stopped.clone().run_until_cancelled_owned(accept_guests));
        tokio::spawn(reclaim_whenever_due(engine.clone()));

        let context = context.clone();
        let stop_upgrade = stop_requested.clone();
        let upgrade = move || migration::upgrade_if_needed(&context, &stop_upgrade);
        let mut writer_task = tokio::task::spawn_blocking(|| writer.run(upgrade));
        let writer_result = match stop_requested.run_until_cancelled(&mut writer_task).await {
            Some(result) => result,
            None => {
                engine.stop().await;
                writer_task.await
            }
        };
        writer_result.map_err(unavailable)?
    })
}
