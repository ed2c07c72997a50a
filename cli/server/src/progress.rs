//! Progress notifications. Clients put off their timeout for each, so a slow call sends them even with no news.

use std::{convert::Infallible, time::Duration};

use rmcp::{
    Peer, RoleServer,
    model::{ProgressNotificationParam, ProgressToken},
};
use tokio::sync::Mutex;

const HEARTBEAT: Duration = Duration::from_secs(3);

/// Sends the progress of one call to a client that asked for it.
pub(crate) struct ProgressSender {
    peer: Peer<RoleServer>,
    token: ProgressToken,
    /// Locked while a notification is sent, so that their numbers arrive in order.
    last: Mutex<LastSent>,
}

struct LastSent {
    number: f64,
    message: String,
}

impl ProgressSender {
    pub(crate) fn new(peer: Peer<RoleServer>, token: ProgressToken) -> Self {
        Self { peer, token, last: Mutex::new(LastSent { number: 0.0, message: "Still working".into() }) }
    }

    /// With no `message`, the last one is sent again.
    pub(crate) async fn send(&self, message: Option<String>) {
        let mut last = self.last.lock().await;
        // The number must grow each time, and how much is still to come is not known.
        last.number += 1.0;
        if let Some(message) = message {
            last.message = message;
        }
        let notice = ProgressNotificationParam::new(self.token.clone(), last.number).with_message(last.message.clone());
        // A client that has gone needs no progress.
        let _ = self.peer.notify_progress(notice).await;
    }

    /// Runs a call, and sends progress for as long as it takes.
    pub(crate) async fn during<T>(sender: Option<&Self>, call: impl Future<Output = T>) -> T {
        let Some(sender) = sender else { return call.await };
        tokio::select! {
            biased;
            answer = call => answer,
            never = sender.heartbeat() => match never {},
        }
    }

    async fn heartbeat(&self) -> Infallible {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            self.send(None).await;
        }
    }
}
