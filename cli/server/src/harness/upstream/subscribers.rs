//! Tells clients that the list of tools has changed: those in a session, and those that call `subscriptions/listen`.

use std::sync::Arc;

use rmcp::{Peer, RoleServer, service::SubscriptionContext};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Among the extensions of a listen request on stdio. It is cancelled when stdin ends.
#[derive(Clone, Default)]
pub(crate) struct InputEnded(pub CancellationToken);

/// Each subscriber has a task of its own, so one that does not read holds up no other.
#[derive(Default)]
pub(super) struct Subscribers {
    changes: watch::Sender<()>,
    sessions: Vec<(Peer<RoleServer>, AbortOnDropHandle<()>)>,
    /// What the latest reply to `tools/list` has seen. Before the first, no client has a list that could be stale.
    last_listed: Option<watch::Receiver<()>>,
}

impl Subscribers {
    pub(super) fn announce(&self) {
        if self.last_listed.is_some() {
            self.changes.send_replace(());
        }
    }

    /// Notes that the present tools are being listed. From now on the client's `session` hears of each change.
    pub(super) fn note_listing(&mut self, session: Option<Peer<RoleServer>>) {
        self.last_listed = Some(self.changes.subscribe());
        self.sessions.retain(|(peer, _)| !peer.is_transport_closed());
        let Some(session) = session else { return };
        if !self.sessions.iter().any(|(known, _)| is_same_session(known, &session)) {
            let task = tokio::spawn(notify_session(session.clone(), self.changes.subscribe()));
            self.sessions.push((session, AbortOnDropHandle::new(task)));
        }
    }

    /// A client that lists first and then listens also hears of a change between the two.
    pub(super) fn subscribe(&self) -> watch::Receiver<()> {
        self.last_listed.clone().unwrap_or_else(|| self.changes.subscribe())
    }
}

/// Each session keeps its own handshake, and nothing else on a `Peer` tells two apart.
fn is_same_session(one: &Peer<RoleServer>, other: &Peer<RoleServer>) -> bool {
    one.peer_info().zip(other.peer_info()).is_some_and(|(one, other)| Arc::ptr_eq(&one, &other))
}

async fn notify_session(session: Peer<RoleServer>, mut changes: watch::Receiver<()>) {
    while changes.changed().await.is_ok() {
        // A session over HTTP may have no stream open now, and one later.
        let _ = session.notify_tool_list_changed().await;
    }
}

/// Returns when the client cancels the subscription or has gone.
pub(super) async fn notify_listener(subscription: SubscriptionContext, mut changes: watch::Receiver<()>) {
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
