//! The database as its holder uses it: reads on the caller's thread, commits through one writer.

mod bulk;
mod compaction;
mod database;
mod group;
mod inspection;
mod journal;
mod record;
mod view;
mod watchers;
mod witness;
mod writer;

use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use melra_core::{
    id::CommitId,
    store::{Commit, Entry, StoreError, Version},
};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

pub(crate) use self::watchers::Watchers;
pub(crate) use self::writer::Writer;
use self::{
    bulk::Bulk,
    compaction::Asker,
    view::{Found, Query, Value, View},
    writer::{Job, Message},
};
use crate::{
    error::unavailable,
    layout::Layout,
    local::Tuning,
    patience::within,
    request::{Fault, Reply, Request},
};

const QUEUED_COMMITS: usize = 1024;

pub(crate) struct Engine {
    pub(crate) opened: SetOnce<Result<(), StoreError>>,
    /// Cancelled once nothing more will be served.
    pub(crate) stopped: CancellationToken,
    view: RwLock<Option<View>>,
    to_writer: mpsc::Sender<Message>,
    watchers: Watchers,
    bulk: Bulk,
    layout: Layout,
    tuning: Tuning,
}

impl Engine {
    /// Requests wait until the writer is run and has opened the database.
    pub(crate) fn new(layout: &Layout, tuning: Tuning) -> (Arc<Self>, Writer) {
        let (to_writer, queue) = mpsc::channel(QUEUED_COMMITS);
        let engine = Arc::new(Self {
            opened: SetOnce::new(),
            stopped: CancellationToken::new(),
            view: RwLock::new(None),
            to_writer,
            watchers: Watchers::default(),
            bulk: Bulk::new(layout.bulk()),
            layout: layout.clone(),
            tuning,
        });
        (engine.clone(), Writer { engine, queue })
    }

    /// Tells the writer to finish the commits that are queued, and close the database.
    pub(crate) async fn stop(&self) {
        let _ = self.to_writer.send(Message::Stop).await;
    }

    pub(crate) async fn answer(self: &Arc<Self>, request: &Request) -> Result<Reply, Fault> {
        if !matches!(request, Request::Ping) && self.opened.wait().await.is_err() {
            return Err(Fault::HolderGone);
        }
        match request {
            Request::Commit(commit) => match within(self.tuning.patience, self.commit(commit.clone())).await {
                Some(outcome) => outcome.map(Reply::Committed),
                None => Err(StoreError::Unresponsive { pid: std::process::id() }.into()),
            },
            Request::Get { key } => self.read(Query::Key(key.clone())).await.map(Reply::Rows),
            Request::Scan(scan) => self.read(Query::Range(scan.clone())).await.map(Reply::Rows),
            Request::Watch { key, seen } => self.watch(key, *seen).await.map(|()| Reply::Done),
            Request::Ping => Ok(Reply::Done),
            Request::Reclaim(id) => self.reclaim(*id).await.map(|()| Reply::Done),
        }
    }

    /// A compaction that succeeds ends this term, so the request is put to the next holder, who finds it done.
    async fn reclaim(&self, id: CommitId) -> Result<(), Fault> {
        if self.look(|view| view.get(&record::commit_key(id)))?.is_some() {
            return Ok(());
        }
        let (refusal, refused) = oneshot::channel();
        self.to_writer.send(Message::Reclaim(Asker { id, refusal })).await.map_err(|_| Fault::HolderGone)?;
        tokio::select! {
            biased;
            Ok(error) = refused => Err(error.into()),
            () = self.stopped.cancelled() => Err(Fault::HolderGone),
        }
    }

    async fn commit(self: &Arc<Self>, commit: Arc<Commit>) -> Result<Version, Fault> {
        let place = self.to_writer.clone().reserve_owned().await.map_err(|_| Fault::HolderGone)?;
        let (reply, outcome) = oneshot::channel();
        if bulk::is_needed(&commit) {
            // Detached, so that the files reach the writer, which settles them, even if this future is dropped.
            let engine = self.clone();
            tokio::task::spawn_blocking(move || match engine.bulk.write_all(&commit) {
                Ok(files) => drop(place.send(Message::Commit(Job { commit, files, reply }))),
                Err(error) => drop(reply.send(Err(error))),
            });
        } else {
            place.send(Message::Commit(Job { commit, files: bulk::Files::new(), reply }));
        }
        // A job that is sent after the writer has gone is neither answered nor dropped.
        tokio::select! {
            biased;
            Ok(verdict) = outcome => Ok(verdict?),
            () = self.stopped.cancelled() => Err(Fault::HolderGone),
        }
    }

    async fn read(self: &Arc<Self>, query: Query) -> Result<Vec<(String, Entry)>, Fault> {
        let found = self.look(|view| view.find(&query))?;
        if found.iter().all(|row| matches!(row.value, Value::Bytes(_))) {
            return Ok(self.load(found)?);
        }
        let engine = self.clone();
        tokio::task::spawn_blocking(move || engine.read_files(&query, found)).await.map_err(unavailable)?
    }

    /// Files are read with no lock held, so a commit may remove one first. The query then has a newer answer.
    fn read_files(&self, query: &Query, mut found: Vec<Found>) -> Result<Vec<(String, Entry)>, Fault> {
        loop {
            let error = match self.load(found.clone()) {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            let newer = self.look(|view| view.find(query))?;
            if newer == found {
                return Err(error.into());
            }
            found = newer;
        }
    }

    fn load(&self, found: Vec<Found>) -> Result<Vec<(String, Entry)>, StoreError> {
        let load = |Found { key, version, value }| {
            let value = match value {
                Value::Bytes(bytes) => bytes,
                Value::File(file) => self.bulk.read(file)?,
            };
            Ok((key, Entry { version, value }))
        };
        found.into_iter().map(load).collect()
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), Fault> {
        // Subscribing comes first, so that no change falls between the look and the wait.
        let mut subscription = self.watchers.subscribe(key);
        while self.look(|view| view.version(key))? == seen {
            self.stopped.run_until_cancelled(subscription.changed()).await;
        }
        Ok(())
    }

    fn look<T>(&self, read: impl FnOnce(&View) -> Result<T, StoreError>) -> Result<T, Fault> {
        let view = self.view.read().unwrap_or_else(PoisonError::into_inner);
        let view = view.as_ref().ok_or(Fault::HolderGone)?;
        let outcome = read(view);
        if view.records.health().is_err() {
            // If the queue is full, the writer is about to find out for itself.
            let _ = self.to_writer.try_send(Message::Stop);
        }
        Ok(outcome?)
    }

    fn lock_view(&self) -> RwLockWriteGuard<'_, Option<View>> {
        self.view.write().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(test)]
    pub(crate) fn watched_keys(&self) -> usize {
        self.watchers.lock().len()
    }
}
