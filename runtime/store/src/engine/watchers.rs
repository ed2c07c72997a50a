//! Who waits for which key to change.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<String, watch::Sender<()>>>);

impl Watchers {
    pub(crate) fn subscribe<'a>(&'a self, key: &'a str) -> Subscription<'a> {
        let changes = self.lock().entry(key.to_owned()).or_default().subscribe();
        Subscription { watchers: self, key, changes: Some(changes) }
    }

    pub(crate) fn wake<'a>(&self, keys: impl Iterator<Item = &'a str>) {
        let watched = self.lock();
        keys.filter_map(|key| watched.get(key)).for_each(|changes| changes.send_replace(()));
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn wake_all(&self) {
        self.lock().values().for_each(|changes| changes.send_replace(()));
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Subscription<'a> {
    watchers: &'a Watchers,
    key: &'a str,
    /// An option so that it can be dropped under the lock, where the count of receivers is exact.
    changes: Option<watch::Receiver<()>>,
}

impl Subscription<'_> {
    pub(crate) async fn changed(&mut self) {
        if let Some(changes) = &mut self.changes {
            let _ = changes.changed().await;
        }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut watched = self.watchers.lock();
        self.changes = None;
        if watched.get(self.key).is_some_and(watch::Sender::is_closed) {
            watched.remove(self.key);
        }
    }
}
