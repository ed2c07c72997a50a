//! Keeps track of the callers that wait for a key to change, and wakes them.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

/// One notification channel for each key that is being watched. A key is removed with its last [`Subscription`].
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<String, watch::Sender<()>>>);

impl Watchers {
    pub(crate) fn subscribe<'a>(&'a self, key: &'a str) -> Subscription<'a> {
        let receiver = self.lock().entry(key.to_owned()).or_default().subscribe();
        Subscription { watchers: self, key, receiver: Some(receiver) }
    }

    /// Wakes every caller that watches one of `keys`.
    pub(crate) fn wake<'a>(&self, keys: impl Iterator<Item = &'a str>) {
        let senders = self.lock();
        for key in keys {
            if let Some(sender) = senders.get(key) {
                sender.send_replace(());
            }
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn wake_all(&self) {
        for sender in self.lock().values() {
            sender.send_replace(());
        }
    }

    #[cfg(test)]
    pub(crate) fn key_count(&self) -> usize {
        self.lock().len()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One caller's watch on one key, which ends when this value is dropped.
pub(crate) struct Subscription<'a> {
    watchers: &'a Watchers,
    key: &'a str,
    /// The receiver is an option so that it can be dropped under the lock, where the count of receivers is exact.
    receiver: Option<watch::Receiver<()>>,
}

impl Subscription<'_> {
    /// Waits until the key is woken. A wake-up since the subscription began, or since the last wait, counts.
    pub(crate) async fn changed(&mut self) {
        if let Some(receiver) = &mut self.receiver {
            // This cannot fail, because a key's sender is kept for as long as it has a receiver.
            let _ = receiver.changed().await;
        }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut senders = self.watchers.lock();
        self.receiver = None;
        if senders.get(self.key).is_some_and(watch::Sender::is_closed) {
            senders.remove(self.key);
        }
    }
}
