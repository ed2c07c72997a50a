//! Sends each request to the current holder, and finds or becomes the next holder when that one goes.
//!
//! The holder is the one process that has the database open. An election decides which process that is.

use std::sync::Arc;

use melra_core::store::StoreError;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
};
use tokio_util::sync::CancellationToken;

use super::{access::DatabaseAccess, context::HomeContext, election::Election};
use crate::{
    error::store_closed,
    request::{Reply, Request, RequestError},
};

const MAX_QUEUED_WAITERS: usize = 1024;

/// The reply channel of a caller that waits for access to the database.
type Waiter = oneshot::Sender<Result<DatabaseAccess, StoreError>>;

/// Routes this process's requests to whichever process holds the database. A change of holder only delays a caller.
pub(crate) struct Router {
    context: Arc<HomeContext>,
    /// The access that the last election gave. It is `None` during an election and after one that failed.
    current_access: watch::Receiver<Option<DatabaseAccess>>,
    waiters: mpsc::Sender<Waiter>,
    shutdown: CancellationToken,
}

impl Router {
    /// Starts the background Tokio task that holds the elections.
    pub(crate) fn start(runtime: &Handle, context: Arc<HomeContext>) -> Self {
        let (access_sender, current_access) = watch::channel(None);
        let (waiters, waiter_queue) = mpsc::channel(MAX_QUEUED_WAITERS);
        let shutdown = CancellationToken::new();
        runtime.spawn(maintain_access(context.clone(), access_sender, waiter_queue, shutdown.clone()));
        Self { context, current_access, waiters, shutdown }
    }

    /// Repeats `request` until a holder answers. That is safe because commits carry ids and no other request
    /// changes a record.
    pub(crate) async fn call(&self, request: &Request) -> Result<Reply, StoreError> {
        request.check_limits()?;
        let HomeContext { layout, removal, .. } = &*self.context;
        let mut has_met_index_damage = false;
        loop {
            let access = self.access().await?;

            // These two `stat` calls run on the caller's thread, to spare every request a hop to another thread. Reads
            // are checked too, because a MELRA task that only reads is dispatched before its first commit.
            removal.check_all_files()?;

            match access.call(request).await {
                Ok(reply) => {
                    removal.track_log_folder(layout)?;
                    return Ok(reply);
                }
                Err(RequestError::Failed(error)) => return Err(error),
                Err(RequestError::HolderGone) => access.lost().cancelled().await,
                // If the rebuilt index is damaged too, another rebuild is unlikely to help.
                Err(RequestError::IndexDamaged(error)) if has_met_index_damage => return Err(error),
                Err(RequestError::IndexDamaged(_)) => {
                    has_met_index_damage = true;
                    access.lost().cancelled().await;
                }
            }
        }
    }

    /// Returns a working access to the database, after waiting for an election if there is none.
    pub(crate) async fn access(&self) -> Result<DatabaseAccess, StoreError> {
        let current = self.current_access.borrow().clone();
        if let Some(access) = current.filter(|access| !access.lost().is_cancelled()) {
            return Ok(access);
        }
        let (waiter, reply) = oneshot::channel();
        self.waiters.send(waiter).await.map_err(|_| store_closed())?;
        reply.await.map_err(|_| store_closed())?
    }

    /// Gives up this process's access, and returns once the background task has ended.
    pub(crate) async fn shut_down(&self) {
        self.shutdown.cancel();
        // The background task drops the receiving end of this queue when it ends.
        self.waiters.closed().await;
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.shutdown.cancel();
    }
}

/// Holds elections until shutdown, and hands each result to the callers that wait for it.
///
/// Lost access is replaced at once, so that the home passes to a process that keeps running. An election that failed
/// is repeated only when the next caller arrives.
async fn maintain_access(
    context: Arc<HomeContext>,
    access_sender: watch::Sender<Option<DatabaseAccess>>,
    mut waiter_queue: mpsc::Receiver<Waiter>,
    shutdown: CancellationToken,
) {
    let election = Election::new(context.clone());
    // After a failed election, this is the caller whose arrival starts the next one.
    let mut first_waiter: Option<Waiter> = None;
    while !shutdown.is_cancelled() {
        let result = election.run(&shutdown).await;
        access_sender.send_replace(result.clone().ok());
        while let Some(waiter) = first_waiter.take().or_else(|| waiter_queue.try_recv().ok()) {
            // A caller that has gone needs no reply.
            let _ = waiter.send(result.clone());
        }

        let Ok(access) = result else {
            first_waiter = shutdown.run_until_cancelled(waiter_queue.recv()).await.flatten();
            continue;
        };
        loop {
            tokio::select! {
                biased;
                () = shutdown.cancelled() => break,
                () = access.lost().cancelled() => break,
                () = context.removal.detected.cancelled() => break,
                Some(waiter) = waiter_queue.recv() => {
                    let _ = waiter.send(Ok(access.clone()));
                }
            }
        }
        access_sender.send_replace(None);
        access.release().await;
    }
    election.finish().await;
}
