//! One home, many processes: becoming holder or guest, and doing so again whenever the holder goes.

mod door;
mod election;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod guest;
mod handshake;
mod holder;
mod wire;

use std::sync::Arc;

use melra_core::store::StoreError;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
};
use tokio_util::sync::CancellationToken;

use self::{guest::Guest, holder::Holder};
use crate::{
    error::unavailable,
    key::HomeKey,
    layout::Layout,
    local::Tuning,
    presence::Presence,
    request::{Fault, Reply, Request},
};

pub(crate) struct Setting {
    pub(crate) layout: Layout,
    pub(crate) key: Arc<HomeKey>,
    pub(crate) tuning: Tuning,
    pub(crate) presence: Presence,
}

/// A way to the database, good until its holder goes.
#[derive(Clone)]
pub(crate) enum Link {
    Holder(Arc<Holder>),
    Guest(Arc<Guest>),
}

impl Link {
    async fn call(&self, request: &Request) -> Result<Reply, Fault> {
        match self {
            Self::Holder(holder) => holder.engine.answer(request).await,
            Self::Guest(guest) => guest.call(request).await,
        }
    }

    fn lost(&self) -> &CancellationToken {
        match self {
            Self::Holder(holder) => &holder.engine.stopped,
            Self::Guest(guest) => &guest.disconnected,
        }
    }

    async fn release(&self) {
        match self {
            Self::Holder(holder) => holder.step_down().await,
            Self::Guest(guest) => guest.disconnected.cancel(),
        }
    }
}

/// A caller that waits for a link.
type Waiter = oneshot::Sender<Result<Link, StoreError>>;

/// This process's place among those that share a home.
pub(crate) struct Membership {
    setting: Arc<Setting>,
    current: watch::Receiver<Option<Link>>,
    waiters: mpsc::Sender<Waiter>,
    leaving: CancellationToken,
}

impl Membership {
    pub(crate) fn start(runtime: &Handle, setting: Arc<Setting>) -> Self {
        let (publish, current) = watch::channel(None);
        let (waiters, waiting) = mpsc::channel(1024);
        let leaving = CancellationToken::new();
        runtime.spawn(stay_linked(setting.clone(), publish, waiting, leaving.clone()));
        Self { setting, current, waiters, leaving }
    }

    /// Repeats `request` until a holder answers. That is safe because commits carry ids and the rest only read.
    pub(crate) async fn call(&self, request: &Request) -> Result<Reply, StoreError> {
        request.check_limits()?;
        let Setting { layout, presence, .. } = &*self.setting;
        loop {
            let link = self.link().await?;
            match request {
                Request::Commit(_) | Request::Reclaim(_) => presence.require_all()?,
                // A read is dispatched before its first commit, so looking up its task must fail too.
                _ => presence.require_store()?,
            }
            match link.call(request).await {
                Ok(reply) => return presence.track_database(layout).map(|()| reply),
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::HolderGone) => link.lost().cancelled().await,
            }
        }
    }

    pub(crate) async fn link(&self) -> Result<Link, StoreError> {
        let current = self.current.borrow().clone();
        if let Some(link) = current.filter(|link| !link.lost().is_cancelled()) {
            return Ok(link);
        }
        let (waiter, answer) = oneshot::channel();
        self.waiters.send(waiter).await.map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }

    pub(crate) async fn leave(&self) {
        self.leaving.cancel();
        self.waiters.closed().await;
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leaving.cancel();
    }
}

pub(crate) fn closed() -> StoreError {
    unavailable("the store has been closed")
}

/// A lost link is replaced at once, so that the home passes to a process that stays. A failure waits for the next call.
async fn stay_linked(
    setting: Arc<Setting>,
    publish: watch::Sender<Option<Link>>,
    mut waiting: mpsc::Receiver<Waiter>,
    leaving: CancellationToken,
) {
    let mut retrying_for: Option<Waiter> = None;
    while !leaving.is_cancelled() {
        let joined = election::join(&setting, &leaving).await;
        publish.send_replace(joined.clone().ok());
        for waiter in retrying_for.take().into_iter().chain(std::iter::from_fn(|| waiting.try_recv().ok())) {
            let _ = waiter.send(joined.clone());
        }
        let Ok(link) = joined else {
            retrying_for = leaving.run_until_cancelled(waiting.recv()).await.flatten();
            continue;
        };
        loop {
            tokio::select! {
                biased;
                () = leaving.cancelled() => break,
                () = link.lost().cancelled() => break,
                () = setting.presence.gone.cancelled() => break,
                Some(waiter) = waiting.recv() => drop(waiter.send(Ok(link.clone()))),
            }
        }
        publish.send_replace(None);
        link.release().await;
    }
}
