//! Sends progress notifications for a tool call. Clients extend their timeout for each one, so a slow call sends them
//! even when it has no news.

use std::{convert::Infallible, time::Duration};

use melra_actors::Kernel;
use rmcp::{
    Peer, RoleServer,
    model::{ProgressNotificationParam, ProgressToken},
};
use tokio::{sync::Mutex, time::Instant};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const SNAPSHOT_POLL_INTERVAL: Duration = Duration::from_millis(500);
pub(crate) const USUAL_MESSAGE: &str = "Still working";

/// Sends the progress of one call to a client that asked for it.
pub(crate) struct ProgressSender {
    peer: Peer<RoleServer>,
    token: ProgressToken,
    /// The lock is held while a notification is sent, so that their numbers arrive in order.
    last: Mutex<LastNotification>,
}

/// The progress number and message that the client was last sent.
struct LastNotification {
    number: f64,
    message: String,
}

impl ProgressSender {
    pub(crate) fn new(peer: Peer<RoleServer>, token: ProgressToken) -> Self {
        Self { peer, token, last: Mutex::new(LastNotification { number: 0.0, message: USUAL_MESSAGE.into() }) }
    }

    /// Sends `message`, or the previous message again if it is `None`.
    pub(crate) async fn send(&self, message: Option<String>) {
        let mut last = self.last.lock().await;
        // The number must grow each time, and how much is still to come is not known.
        last.number += 1.0;
        if let Some(message) = message {
            last.message = message;
        }
        let notification =
            ProgressNotificationParam::new(self.token.clone(), last.number).with_message(last.message.clone());
        // A client that has gone needs no progress.
        let _ = self.peer.notify_progress(notification).await;
    }

    /// Runs `call`. If there is a sender, it sends progress at intervals for as long as the call takes.
    pub(crate) async fn with_heartbeat<T>(sender: Option<&Self>, kernel: &Kernel, call: impl Future<Output = T>) -> T {
        let Some(sender) = sender else { return call.await };
        tokio::select! {
            biased;
            answer = call => answer,
            never = sender.repeat_forever(kernel) => match never {},
        }
    }

    async fn repeat_forever(&self, kernel: &Kernel) -> Infallible {
        let mut was_taking_snapshot = false;
        let mut last_sent = Instant::now();
        loop {
            tokio::time::sleep(SNAPSHOT_POLL_INTERVAL).await;
            let snapshot = kernel.snapshot_progress();
            let message = match snapshot {
                Some(progress) => Some(progress.to_string()),
                None if was_taking_snapshot => Some(USUAL_MESSAGE.into()),
                None => None,
            };
            was_taking_snapshot = snapshot.is_some();
            if message.is_some() || last_sent.elapsed() >= HEARTBEAT_INTERVAL {
                self.send(message).await;
                last_sent = Instant::now();
            }
        }
    }
}
