//! Decides which process opens the database. The process that gets the home's lock becomes the holder, and every other
//! process connects to the holder as a guest.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use melra_core::store::StoreError;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    access::DatabaseAccess,
    context::HomeContext,
    guest::Guest,
    handshake::{self, Role},
    holder::Holder,
    holder_lock::HolderLock,
};
use crate::{
    error::{from_io, store_closed, unavailable},
    migration, os,
    request::RequestError,
    timeouts::with_timeout,
};

const RETRY_DELAY: Duration = Duration::from_millis(2);

/// This process's side of the elections in one home.
pub(super) struct Election {
    context: Arc<HomeContext>,
    /// The file calls that run on blocking threads. One may outlive an election that was cancelled.
    file_calls: TaskTracker,
}

/// How an election ended for this process.
enum Outcome {
    Won(HolderLock),
    ConnectedToWinner(Guest),
}

impl Election {
    pub(super) fn new(context: Arc<HomeContext>) -> Self {
        Self { context, file_calls: TaskTracker::new() }
    }

    /// Makes this process the holder or a guest. Fails if one process keeps the lock for a whole timeout without
    /// answering.
    pub(super) async fn run(&self, shutdown: &CancellationToken) -> Result<DatabaseAccess, StoreError> {
        // This comes before the lock, so that an older version's processes are not disturbed.
        self.run_blocking(|context| migration::wait_for_older_processes(&context.layout, context.tuning)).await?;
        loop {
            let pid = self.read_holder_pid().await?;
            let attempt = with_timeout(self.context.timeout(), self.lock_or_connect());
            let outcome = shutdown.run_until_cancelled(attempt).await.ok_or_else(store_closed)?;
            match outcome.transpose()? {
                Some(Outcome::Won(lock)) => return self.become_holder(lock).await,
                Some(Outcome::ConnectedToWinner(guest)) => return Ok(DatabaseAccess::Guest(Arc::new(guest))),
                None => {
                    // The attempt timed out. If the lock changed hands meanwhile, its new owner gets a full timeout of
                    // its own.
                    if self.read_holder_pid().await? == pid {
                        return Err(StoreError::Unresponsive { pid });
                    }
                }
            }
        }
    }

    /// Waits for the file calls of cancelled elections, so that none touches the home after the store has closed.
    pub(super) async fn finish(self) {
        self.file_calls.close();
        self.file_calls.wait().await;
    }

    async fn become_holder(&self, lock: HolderLock) -> Result<DatabaseAccess, StoreError> {
        let holder = Holder::start(self.context.clone(), lock).await?;
        self.run_blocking(|context| context.removal.track_log_folder(&context.layout)).await?;
        Ok(DatabaseAccess::Holder(Arc::new(holder)))
    }

    /// Tries the lock and the holder's socket in turn, until one of them works.
    async fn lock_or_connect(&self) -> Result<Outcome, StoreError> {
        loop {
            if let Some(lock) = self.run_blocking(try_acquire_lock).await? {
                return Ok(Outcome::Won(lock));
            }
            match self.connect_to_holder().await {
                Ok(guest) => return Ok(Outcome::ConnectedToWinner(guest)),
                Err(RequestError::Failed(error) | RequestError::IndexDamaged(error)) => return Err(error),
                Err(RequestError::HolderGone) => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }

    async fn connect_to_holder(&self) -> Result<Guest, RequestError> {
        let socket = self.context.layout.socket();
        let mut stream = os::connect(&socket).await.map_err(|error| match error.kind() {
            // The holder is starting, is stopping, or has a full backlog of guests.
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::WouldBlock => {
                RequestError::HolderGone
            }
            _ => from_io(&socket, &error).into(),
        })?;
        let holder_pid = handshake::perform(&mut stream, &self.context.key, Role::Guest).await?;
        Ok(Guest::start(stream, holder_pid, self.context.timeout()))
    }

    async fn read_holder_pid(&self) -> Result<u32, StoreError> {
        self.run_blocking(|context| Ok(HolderLock::read_owner_pid(&context.layout.holder_lock_file()))).await
    }

    /// Runs a file call on a blocking thread, so that a hung disk does not stop the runtime's timers.
    async fn run_blocking<T: Send + 'static>(
        &self,
        file_call: fn(&HomeContext) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let context = self.context.clone();
        self.file_calls.spawn_blocking(move || file_call(&context)).await.map_err(unavailable)?
    }
}

fn try_acquire_lock(context: &HomeContext) -> Result<Option<HolderLock>, StoreError> {
    // Taking the lock creates its file, which must not happen in a home that was removed or replaced.
    context.removal.check_all_files()?;
    HolderLock::try_acquire(&context.layout.holder_lock_file())
}
