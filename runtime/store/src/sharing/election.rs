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
    procfs,
    unresponsive::{NoAnswer, SHORT_TIMEOUT, StopDetector, TimeoutMark},
};
use crate::{
    error::{from_io, store_closed, unavailable},
    migration,
    os::{self, Stream},
    request::RequestError,
};

const RETRY_DELAY: Duration = Duration::from_millis(2);
/// While the lock is taken and nobody can be reached, its owner is looked up after this many attempts.
const ATTEMPTS_PER_LOOKUP: u32 = 25;

/// This process's side of the elections in one home.
pub(super) struct Election {
    context: Arc<HomeContext>,
    /// The file calls on blocking threads, and the holder's thread. They may outlive an election that was cancelled.
    threads: TaskTracker,
    stop_detector: StopDetector,
}

/// How an election ended for this process.
enum Outcome {
    Won(Holder),
    ConnectedToWinner(Guest),
}

impl Election {
    pub(super) fn new(context: Arc<HomeContext>) -> Self {
        Self { context, threads: TaskTracker::new(), stop_detector: StopDetector::default() }
    }

    /// Makes this process the holder or a guest. Fails if the process that has the lock is stopped, or keeps the lock
    /// for a whole timeout without answering.
    pub(super) async fn run(&self, shutdown: &CancellationToken) -> Result<DatabaseAccess, StoreError> {
        // This comes before the lock, so that an older version's processes are not disturbed.
        self.run_blocking(|context| migration::wait_for_older_processes(&context)).await??;
        shutdown.run_until_cancelled(self.get_access()).await.ok_or_else(store_closed)?
    }

    /// Waits for the threads of cancelled elections, so that none touches the home after the store has closed.
    pub(super) async fn finish(self) {
        self.threads.close();
        self.threads.wait().await;
    }

    async fn get_access(&self) -> Result<DatabaseAccess, StoreError> {
        loop {
            let holder = match self.lock_or_connect().await? {
                Outcome::Won(holder) => holder,
                Outcome::ConnectedToWinner(guest) => return Ok(DatabaseAccess::Guest(Arc::new(guest))),
            };
            if holder.wait_until_open().await? {
                self.context.removal.track_log_folder(&self.context.layout)?;
                return Ok(DatabaseAccess::Holder(Arc::new(holder)));
            }
        }
    }

    /// Tries the lock and the holder's socket in turn, until one of them works.
    async fn lock_or_connect(&self) -> Result<Outcome, StoreError> {
        // Attempts are counted in place of time, so that a suspension of this process does not use up the timeout.
        let mut attempts = 0;
        let mut lock_owner = None;
        loop {
            let thread_token = self.threads.token();
            if let Some(holder) = self.run_blocking(|context| Holder::try_start(context, thread_token)).await?? {
                return Ok(Outcome::Won(holder));
            }
            match self.connect_to_holder().await {
                Ok(guest) => return Ok(Outcome::ConnectedToWinner(guest)),
                Err(RequestError::Failed(error) | RequestError::IndexDamaged(error)) => return Err(error),
                Err(RequestError::HolderGone) => tokio::time::sleep(RETRY_DELAY).await,
            }

            attempts += 1;
            if attempts % ATTEMPTS_PER_LOOKUP != 0 {
                continue;
            }
            let owner = self.run_blocking(|context| procfs::lock_owner(&context.layout.holder_lock_file())).await?;
            if owner != lock_owner {
                // The lock has changed hands, and its new owner gets a full timeout of its own.
                lock_owner = owner;
                attempts = 0;
            }
            if self.stop_detector.is_stopped_for_long(owner) || RETRY_DELAY * attempts >= self.context.timeout() {
                return Err(unresponsive(owner));
            }
        }
    }

    async fn connect_to_holder(&self) -> Result<Guest, RequestError> {
        let HomeContext { layout, key, .. } = &*self.context;
        let socket = layout.socket();
        let mut stream = os::connect(&socket).await.map_err(|error| match error.kind() {
            // The holder is starting, is stopping, or has a full backlog of guests.
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::WouldBlock => {
                RequestError::HolderGone
            }
            _ => from_io(&socket, &error).into(),
        })?;

        let visible_pid = peer_pid(&stream);
        let mark = TimeoutMark::of(layout);
        let timeout = if mark.is_set() { SHORT_TIMEOUT } else { self.context.timeout() };
        let handshake = handshake::perform(&mut stream, key, Role::Guest);
        let stated_pid = match self.stop_detector.wait_for_answer(visible_pid, timeout, handshake).await {
            Ok(result) => result?,
            Err(no_answer) => {
                if matches!(no_answer, NoAnswer::TimedOut) {
                    mark.set();
                }
                return Err(unresponsive(visible_pid).into());
            }
        };
        Ok(Guest::start(stream, visible_pid, stated_pid, self.context.timeout()))
    }

    /// Runs a file call on a blocking thread, so that a hung disk does not stop the runtime's timers.
    async fn run_blocking<T: Send + 'static>(
        &self,
        file_call: impl FnOnce(Arc<HomeContext>) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let context = self.context.clone();
        self.threads.spawn_blocking(move || file_call(context)).await.map_err(unavailable)
    }
}

/// The error for a holder that does not answer. One whose pid cannot be found out is called process 0.
fn unresponsive(pid: Option<u32>) -> StoreError {
    StoreError::Unresponsive { pid: pid.unwrap_or(0) }
}

/// Returns the pid of the process that listens at the other end, as this process's pid namespace numbers it.
fn peer_pid(stream: &Stream) -> Option<u32> {
    let pid = stream.peer_cred().ok()?.pid()?;
    // The system gives 0 for a process that is outside this namespace.
    u32::try_from(pid).ok().filter(|pid| *pid != 0)
}
