//! Homes, commits and waits for the other modules.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use melra_core::{
    audit::chain::{self, Appended, Position},
    id::CommitId,
    store::{Commit, Expect, Scan, Store, Version, Write},
};
use melra_store::{LocalStore, Tuning};
use tempfile::TempDir;
use uuid::Uuid;

pub(crate) struct Home {
    pub(crate) path: PathBuf,
    _parent: TempDir,
}

impl Home {
    pub(crate) fn new() -> Self {
        Self::named("home")
    }

    pub(crate) fn named(name: &str) -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { path: parent.path().join(name), _parent: parent }
    }

    pub(crate) fn open(&self) -> LocalStore {
        LocalStore::open(&self.path, None).unwrap()
    }

    pub(crate) fn open_with(&self, tuning: Tuning) -> LocalStore {
        LocalStore::open_with(&self.path, None, tuning).unwrap()
    }

    pub(crate) async fn holder(&self) -> LocalStore {
        let store = self.open();
        assert_eq!(store.is_holder().await, Ok(true));
        store
    }

    pub(crate) async fn guest(&self) -> LocalStore {
        let store = self.open();
        assert_eq!(store.is_holder().await, Ok(false));
        store
    }

    pub(crate) fn join(&self, relative: &str) -> PathBuf {
        self.path.join(relative)
    }
}

pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect()
}

pub(crate) fn put(key: impl Into<String>, value: impl Into<Vec<u8>>) -> Write {
    Write::Put { key: key.into(), value: value.into() }
}

pub(crate) fn delete(key: impl Into<String>) -> Write {
    Write::Delete { key: key.into() }
}

pub(crate) fn count(key: &str, by: i64, ceiling: Option<i64>) -> Write {
    Write::Count { key: key.into(), by, ceiling }
}

pub(crate) fn append(entry: impl Into<Vec<u8>>) -> Write {
    Write::Append { entry: entry.into() }
}

/// The chain's entries, given that each is linked to the one before and that the tip is at the last.
pub(crate) async fn chained(store: &dyn Store) -> Vec<Vec<u8>> {
    let mut position = Position::START;
    let mut entries = Vec::new();
    for (key, stored) in store.scan(Scan::first(chain::ENTRIES, usize::MAX)).await.unwrap() {
        let appended = Appended::decode(&key, &stored.value).unwrap();
        position = position.next(appended.at, appended.entry);
        assert_eq!(appended.position, position);
        entries.push(appended.entry.to_vec());
    }
    assert_eq!(Position::of_tip(value(store, chain::TIP).await.as_deref()), Ok(position));
    entries
}

pub(crate) fn commit(writes: impl IntoIterator<Item = Write>) -> Commit {
    Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes: writes.into_iter().collect() }
}

pub(crate) fn commit_if(key: &str, version: Option<Version>, writes: impl IntoIterator<Item = Write>) -> Commit {
    Commit { expects: vec![Expect { key: key.into(), version }], ..commit(writes) }
}

pub(crate) async fn value(store: &dyn Store, key: &str) -> Option<Vec<u8>> {
    store.get(key).await.unwrap().map(|entry| entry.value)
}

pub(crate) async fn counted(store: &dyn Store, key: &str) -> i64 {
    store.get(key).await.unwrap().map_or(0, |entry| entry.count().unwrap())
}

/// The limit only turns a hang into a failure.
pub(crate) async fn eventually<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("this should have happened by now")
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    eventually(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

/// The same numbers on every run.
pub(crate) struct Seeded(pub(crate) u64);

impl Seeded {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

/// Bytes in which a misplaced chunk would show.
pub(crate) fn pattern(length: usize, salt: u8) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|byte: u8| byte.wrapping_add(salt)).collect();
    let mut bytes = period.repeat(length / period.len() + 1);
    bytes.truncate(length);
    bytes
}
