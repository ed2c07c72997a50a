//! Temporary homes, builders of commits, and waits, which the other modules share.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use melra_core::{
    audit::chain::{self, Position, StoredEntry},
    id::CommitId,
    store::{Commit, Entry, Expect, Scan, Store, StoreError, Version, Write},
};
use melra_store::{LocalStore, Tuning};
use tempfile::TempDir;
use uuid::Uuid;

/// The path of a MELRA home in a temporary folder. The home is not created until a store is opened in it.
pub(crate) struct TestHome {
    pub(crate) path: PathBuf,
    _parent: TempDir,
}

impl TestHome {
    pub(crate) fn new() -> Self {
        Self::named("home")
    }

    /// Returns a home at the relative path `name` in a new temporary folder.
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

    /// Opens the store, and asserts that this opening became its holder.
    pub(crate) async fn holder(&self) -> LocalStore {
        let store = self.open();
        assert_eq!(store.is_holder().await, Ok(true));
        store
    }

    /// Opens the store, and asserts that another opening is its holder.
    pub(crate) async fn guest(&self) -> LocalStore {
        let store = self.open();
        assert_eq!(store.is_holder().await, Ok(false));
        store
    }

    /// Returns a new home that has this one's files.
    pub(crate) fn copy(&self) -> Self {
        let copy = Self::new();
        copy_folder(&self.path, &copy.path);
        copy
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

/// Builds a write that adds `by` to a counter, which may not pass `ceiling`.
pub(crate) fn count(key: &str, by: i64, ceiling: Option<i64>) -> Write {
    Write::Count { key: key.into(), by, ceiling }
}

/// Builds a write that appends an entry to the audit chain.
pub(crate) fn append(entry: impl Into<Vec<u8>>) -> Write {
    Write::Append { entry: entry.into() }
}

/// Returns the audit chain's entries, after asserting that each is linked to the one before and that the tip is at the
/// last.
pub(crate) async fn read_chain(store: &dyn Store) -> Vec<Vec<u8>> {
    let mut position = Position::START;
    let mut entries = Vec::new();
    for (key, stored) in store.scan(Scan::first(chain::ENTRIES, usize::MAX)).await.unwrap() {
        let appended = StoredEntry::decode(&key, &stored.value).unwrap();
        position = position.next(appended.at, appended.entry);
        assert_eq!(appended.position, position);
        entries.push(appended.entry.to_vec());
    }
    assert_eq!(Position::of_tip(read_value(store, chain::TIP).await.as_deref()), Ok(position));
    entries
}

/// Builds a commit with a new id and no expectations.
pub(crate) fn commit(writes: impl IntoIterator<Item = Write>) -> Commit {
    Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes: writes.into_iter().collect() }
}

/// Builds a commit that expects `key` to be at `version`, or to be absent if that is `None`.
pub(crate) fn commit_if(key: &str, version: Option<Version>, writes: impl IntoIterator<Item = Write>) -> Commit {
    Commit { expects: vec![Expect { key: key.into(), version }], ..commit(writes) }
}

pub(crate) async fn read_value(store: &dyn Store, key: &str) -> Option<Vec<u8>> {
    store.get(key).await.unwrap().map(|entry| entry.value)
}

/// Reads a counter. An absent counter reads as zero.
pub(crate) async fn read_counter(store: &dyn Store, key: &str) -> i64 {
    store.get(key).await.unwrap().map_or(0, |entry| entry.count().unwrap())
}

/// Awaits `work` under a generous timeout, which only turns a hang into a failure.
pub(crate) async fn with_timeout<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("this should have happened by now")
}

/// Polls `condition` until it holds.
pub(crate) async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    with_timeout(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

/// A random number generator that gives the same numbers for a seed on every run.
pub(crate) struct SeededRng(pub(crate) u64);

impl SeededRng {
    /// Returns the next number, which is less than `bound`.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

/// Returns `length` bytes that do not compress. The first is `salt`, and different salts give different bytes.
pub(crate) fn patterned_bytes(length: usize, salt: u8) -> Vec<u8> {
    // The period is longer than the distance over which LZ4 finds a repeat.
    static PERIOD: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut rng = SeededRng(1);
        (0..70_001).map(|_| rng.below(256) as u8).collect()
    });
    let skipped = usize::from(salt) * 271;
    let mut bytes = PERIOD.repeat((skipped + length) / PERIOD.len() + 1).split_off(skipped);
    bytes[0] = salt;
    bytes.truncate(length);
    bytes
}

pub(crate) fn edit_file(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Every file of a home's store, with its content and the time of its last change.
pub(crate) fn store_files(home: &TestHome) -> BTreeMap<PathBuf, (Vec<u8>, SystemTime)> {
    let folders = ["store", "store/log", "store/index"].map(|folder| home.join(folder));
    let files = folders.iter().filter(|folder| folder.exists()).flat_map(|folder| files_in(folder));
    let describe = |path: &Path| (fs::read(path).unwrap(), fs::metadata(path).unwrap().modified().unwrap());
    files.map(|path| (path.clone(), describe(&path))).collect()
}

/// Copies a folder's files, as a crash of the process that has them open would leave them.
pub(crate) fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        let target = to.join(entry.file_name());
        if kind.is_dir() {
            copy_folder(&entry.path(), &target);
        } else if kind.is_file() {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// Reads every record of a store.
pub(crate) async fn all_rows(store: &dyn Store) -> Result<Vec<(String, Entry)>, StoreError> {
    store.scan(Scan::first("", usize::MAX)).await
}
