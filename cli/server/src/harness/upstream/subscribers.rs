//! Notifies clients that the list of tools has changed. A client is notified on its session if it has one, or else on
//! its `subscriptions/listen` request.

use std::sync::Arc;

use rmcp::{Peer, RoleServer, service::SubscriptionContext};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A token that is cancelled when stdin ends. The stdio transport gives it to each request that may wait.
#[derive(Clone, Default)]
pub(crate) struct InputEnded(pub CancellationToken);

/// The clients to notify. Each has a Tokio task of its own, so one that does not read holds up no other.
#[derive(Default)]
pub(super) struct Subscribers {
    changes: watch::Sender<()>,
    sessions: Vec<SessionSubscriber>,
    /// A receiver that has seen every change up to the latest `tools/list`. Before the first list it is `None`, since
    /// no client has a list that could be stale.
    last_listed: Option<watch::Receiver<()>>,
}

/// A session that has listed the tools, with the Tokio task that notifies it.
struct SessionSubscriber {
    peer: Peer<RoleServer>,
    _notifier: AbortOnDropHandle<()>,
}

impl Subscribers {
    /// Wakes every subscriber, unless no client has listed the tools yet.
    pub(super) fn announce_change(&self) {
        if self.last_listed.is_some() {
            self.changes.send_replace(());
        }
    }

    /// Notes that the present tools are being listed. From now on the client's `session` is told of each change.
    pub(super) fn note_listing(&mut self, session: Option<Peer<RoleServer>>) {
        self.last_listed = Some(self.changes.subscribe());
        self.sessions.retain(|known| !known.peer.is_transport_closed());
        let Some(session) = session else { return };
        if !self.sessions.iter().any(|known| is_same_session(&known.peer, &session)) {
            let notifier = tokio::spawn(notify_session(session.clone(), self.changes.subscribe()));
            self.sessions.push(SessionSubscriber { peer: session, _notifier: AbortOnDropHandle::new(notifier) });
        }
    }

    /// Returns a receiver of changes. A client that lists first and then listens is also told of a change in between.
    pub(super) fn subscribe(&self) -> watch::Receiver<()> {
        self.last_listed.clone().unwrap_or_else(|| self.changes.subscribe())
    }
}

/// A `Peer` has no id. But each session allocates its own record of the client's handshake, so two peers are the same
/// session if their records have the same address.
fn is_same_session(one: &Peer<RoleServer>, other: &Peer<RoleServer>) -> bool {
    one.peer_info().zip(other.peer_info()).is_some_and(|(one, other)| Arc::ptr_eq(&one, &other))
}

async fn notify_session(session: Peer<RoleServer>, mut changes: watch::Receiver<()>) {
    while changes.changed().await.is_ok() {
        // A session over HTTP may have no stream open now, and one later.
        let _ = session.notify_tool_list_changed().await;
    }
}

/// Notifies a `subscriptions/listen` request of each change, until the client cancels it or has gone.
pub(super) async fn notify_subscription(subscription: SubscriptionContext, mut changes: watch::Receiver<()>) {
    let InputEnded(input_ended) = subscription.request_context().extensions.get().cloned().unwrap_or_default();
    loop {
        tokio::select! {
            () = subscription.cancelled() => return,
            () = input_ended.cancelled() => return,
            Ok(()) = changes.changed() => {
                // The sink refuses if the client did not ask for this kind of notification.
                let _ = subscription.sink().notify_tool_list_changed().await;
            }
        }
    }
}
