//! Gives each HTTP request a kernel to work with.
//!
//! A server has a kernel of its own. The console mostly waits on a person, so it asks for a kernel for each request,
//! and holds the store open no longer than that request takes.

use melra_actors::Kernel;
use melra_core::refusal::Refusal;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::response::Rejection;
use crate::handler::Handler;

/// The most requests for a kernel that may queue at the provider.
const MAX_QUEUED_REQUESTS: usize = 64;

/// Where an HTTP request gets its kernel.
#[derive(Clone)]
pub(super) enum KernelSource {
    /// The server's own kernel, which is always running.
    Permanent(Handler),
    /// A channel to the provider, which starts a kernel when one is needed.
    OnDemand(mpsc::Sender<KernelRequest>),
}

/// The use of a kernel. The kernel stays up until this is dropped, so never keep one while waiting for a client.
pub(super) struct KernelLease {
    pub handler: Handler,
    /// Tells the provider, when dropped, that this lease has ended.
    _in_use: Option<TaskTrackerToken>,
}

/// An HTTP request's wait for a kernel. It is answered with a lease, or with the reason why there is no kernel.
pub struct KernelRequest(oneshot::Sender<Result<KernelLease, String>>);

/// Receives the console's requests for a kernel. The program that runs the console starts a kernel to serve them.
pub struct KernelProvider(mpsc::Receiver<KernelRequest>);

impl KernelSource {
    /// Returns a source whose leases wait until the returned provider supplies a kernel.
    pub(super) fn on_demand() -> (Self, KernelProvider) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_REQUESTS);
        (Self::OnDemand(sender), KernelProvider(receiver))
    }

    pub(super) async fn lease(&self) -> Result<KernelLease, Rejection> {
        match self {
            Self::Permanent(handler) => Ok(KernelLease { handler: handler.with_current_policy().await, _in_use: None }),
            Self::OnDemand(provider) => {
                let (reply, answer) = oneshot::channel();
                // If the provider has gone, `reply` is dropped, and the wait below reports that.
                let _ = provider.send(KernelRequest(reply)).await;
                let lease = answer.await.map_err(|_| Refusal::ShuttingDown)?;
                let lease = lease.map_err(Rejection::Internal)?;
                Ok(KernelLease { handler: lease.handler.with_current_policy().await, ..lease })
            }
        }
    }
}

impl KernelLease {
    pub(super) fn kernel(&self) -> &Kernel {
        self.handler.kernel()
    }
}

impl KernelProvider {
    /// Waits for a request for a kernel. Returns `None` once the console has stopped.
    pub async fn next_request(&mut self) -> Option<KernelRequest> {
        self.0.recv().await
    }

    /// Leases the handler's kernel to `first` and to every request that comes meanwhile. Returns when all those leases
    /// have ended.
    pub async fn provide(&mut self, first: KernelRequest, handler: Handler) {
        // A closed tracker still takes tokens. Closing it only lets `wait` return once none is left.
        let leases = TaskTracker::new();
        leases.close();

        let mut next = Some(first);
        while let Some(KernelRequest(reply)) = next {
            // A request that has gone drops its lease at once.
            let _ = reply.send(Ok(KernelLease { handler: handler.clone(), _in_use: Some(leases.token()) }));
            next = tokio::select! {
                biased;
                Some(another) = self.0.recv() => Some(another),
                () = leases.wait() => None,
            };
        }
    }
}

impl KernelRequest {
    /// Fails the HTTP request with an internal error, because no kernel could be started.
    pub fn refuse(self, reason: String) {
        let _ = self.0.send(Err(reason));
    }
}
