//! Tests of the upgrade from format 1, on homes that `evals/migration/fixture.py` had the released version write.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use melra_core::store::{Scan, Store, StoreError};
use melra_store::{LocalStore, Tuning, needs_upgrade};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{disk::SmallDisk, fixture::*};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.tar.xz");
/// This home was pruned, used again, and closed cleanly.
const CLOSED: &str = "closed";
/// This is the same home after more work and a SIGKILL. Its latest commits are only in the journal.
const KILLED: &str = "killed";

/// A format-1 home, with the list of its records that the released version gave.
struct OldHome {
    home: TestHome,
    records: String,
}

impl OldHome {
    fn new(name: &str) -> Self {
        let home = TestHome::new();
        let records = unpack(name, home.path.parent().unwrap());
        Self { home, records }
    }

    /// Returns a path in the `store` folder.
    fn file(&self, name: &str) -> PathBuf {
        self.home.join("store").join(name)
    }

    async fn assert_upgraded(&self, store: &LocalStore) {
        let mut records = String::new();
        for (key, entry) in store.scan(Scan::first("", usize::MAX)).await.unwrap() {
            let digest = hex::encode(Sha256::digest(&entry.value));
            records += &format!("{} {} {digest:.16} {key}\n", entry.version.0, entry.value.len());
        }
        assert_eq!(records, self.records);
        assert!(!needs_upgrade(&self.home.path));
        for name in ["sled", "sled.old", "sled.new", "journal.0", "journal.1", "bulk"] {
            assert!(!self.file(name).exists(), "{name} was left");
        }
    }

    /// Returns the error of a first call, after asserting that the home is still in format 1 and has no part of a copy.
    async fn refusal(&self, store: &LocalStore) -> StoreError {
        let error = store.get("any").await.unwrap_err();
        assert!(needs_upgrade(&self.home.path), "{error}");
        assert!(!self.file("log").exists(), "{error}");
        error
    }

    /// Locks an empty liveness file, as a process of the released version does for as long as it lives.
    fn start_older_process(&self) -> File {
        let folder = self.home.join("run/processes");
        fs::create_dir_all(&folder).unwrap();
        let draft = folder.join("draft");
        let file = File::create(&draft).unwrap();
        file.lock().unwrap();
        fs::rename(draft, folder.join(Uuid::new_v4().to_string())).unwrap();
        file
    }

    /// Opens the store, and returns once its upgrade is held up in the middle of the copy.
    async fn open_and_pause(&self, tuning: Tuning) -> (LocalStore, PausedRead) {
        let bulk_file = files_in(&self.file("bulk")).remove(0);
        let content = fs::read(&bulk_file).unwrap();
        fs::remove_file(&bulk_file).unwrap();
        assert!(Command::new("mkfifo").arg(&bulk_file).status().unwrap().success());

        let store = self.home.open_with(tuning);
        let path = bulk_file.clone();
        let pipe = with_timeout(tokio::task::spawn_blocking(|| File::create(path))).await.unwrap().unwrap();
        fs::remove_file(&bulk_file).unwrap();
        fs::write(&bulk_file, &content).unwrap();
        (store, PausedRead { pipe, content })
    }
}

/// A pipe that an upgrade has opened in place of a bulk file, and on which it waits.
struct PausedRead {
    pipe: File,
    content: Vec<u8>,
}

impl PausedRead {
    fn resume(mut self) {
        self.pipe.write_all(&self.content).unwrap();
    }
}

/// Unpacks the home `name` as `folder/home`, and returns the list of its records.
fn unpack(name: &str, folder: &Path) -> String {
    let mut tar = Command::new("tar");
    tar.args(["-xpf", ARCHIVE, "--no-same-owner", "--strip-components=1", name]).current_dir(folder);
    assert!(tar.status().unwrap().success());
    fs::read_to_string(folder.join("records.txt")).unwrap()
}

/// Returns the content of every file below `folder`.
fn read_tree(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(read_tree(&path));
        } else {
            files.insert(path.clone(), fs::read(&path).unwrap());
        }
    }
    files
}

fn flip_byte(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn every_record_keeps_its_value_and_version() {
    for name in [CLOSED, KILLED] {
        let old = OldHome::new(name);
        assert!(needs_upgrade(&old.home.path));
        let store = old.home.open();
        old.assert_upgraded(&store).await;
        store.close().await;

        let store = old.home.open();
        old.assert_upgraded(&store).await;
        let versions = old.records.lines().map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap());
        assert!(store.commit(commit([append("new")])).await.unwrap().0 > versions.max().unwrap());
        assert_eq!(read_chain(&store).await.last().unwrap(), b"new");
    }
}

#[tokio::test]
async fn both_journal_files_are_replayed_in_either_order() {
    for is_swapped in [false, true] {
        // This is the home as a kill would have left it before sled had taken in any of the later work.
        let old = OldHome::new(KILLED);
        let earlier = OldHome::new(CLOSED);
        fs::remove_dir_all(old.file("sled")).unwrap();
        fs::rename(earlier.file("sled"), old.file("sled")).unwrap();
        if is_swapped {
            for (from, to) in [("journal.0", "spare"), ("journal.1", "journal.0"), ("spare", "journal.1")] {
                fs::rename(old.file(from), old.file(to)).unwrap();
            }
        }
        old.assert_upgraded(&old.home.open()).await;
    }
}

#[tokio::test]
async fn what_a_kill_left_of_a_compaction_or_an_open_does_no_harm() {
    let old = OldHome::new(CLOSED);
    fs::write(old.file("sled/snap.00000000FFFFFFFF.generating"), "part").unwrap();
    fs::rename(old.file("sled"), old.file("sled.old")).unwrap();
    fs::create_dir(old.file("sled.new")).unwrap();
    old.assert_upgraded(&old.home.open()).await;
}

#[tokio::test]
async fn a_home_that_never_got_a_database_is_upgraded() {
    let old = OldHome::new(CLOSED);
    let format = fs::read(old.file("format")).unwrap();
    fs::remove_dir_all(old.home.join("store")).unwrap();
    fs::create_dir(old.home.join("store")).unwrap();
    fs::write(old.file("format"), format).unwrap();

    let store = old.home.open();
    store.commit(commit([put("key", "value")])).await.unwrap();
    assert!(!needs_upgrade(&old.home.path));
}

#[tokio::test]
async fn a_copy_from_an_earlier_attempt_is_not_trusted() {
    let stale = OldHome::new(KILLED);
    let store = stale.home.holder().await;
    store.close().await;

    let old = OldHome::new(CLOSED);
    for name in ["log", "index", "synced"] {
        fs::rename(stale.file(name), old.file(name)).unwrap();
    }
    old.assert_upgraded(&old.home.open()).await;
}

#[tokio::test]
async fn old_data_that_outlived_the_upgrade_is_removed_only_beside_its_copy() {
    let old = OldHome::new(CLOSED);
    old.home.holder().await.close().await;
    let original = OldHome::new(CLOSED);
    for name in ["sled", "bulk", "journal.0"] {
        fs::rename(original.file(name), old.file(name)).unwrap();
    }

    fs::rename(old.file("log"), old.file("aside")).unwrap();
    let store = old.home.open();
    assert!(matches!(store.get("any").await, Err(StoreError::Damaged { .. })));
    assert!(old.file("sled/db").exists());

    fs::rename(old.file("aside"), old.file("log")).unwrap();
    old.assert_upgraded(&store).await;
}

#[tokio::test]
async fn an_old_format_file_beside_new_data_deletes_nothing() {
    let old = OldHome::new(CLOSED);
    let old_format = fs::read(old.file("format")).unwrap();
    old.home.holder().await.close().await;
    fs::write(old.file("format"), old_format).unwrap();

    let before = read_tree(&old.home.join("store"));
    assert!(matches!(old.home.open().get("any").await, Err(StoreError::Damaged { .. })));
    assert!(read_tree(&old.home.join("store")) == before);
}

#[tokio::test]
async fn damage_that_shows_from_outside_is_refused_before_any_file_changes() {
    let damages: [fn(&OldHome); 5] = [
        |old| fs::remove_dir_all(old.file("sled")).unwrap(),
        |old| fs::remove_file(old.file("sled/db")).unwrap(),
        |old| File::options().write(true).open(old.file("sled/db")).unwrap().set_len(100_000).unwrap(),
        |old| fs::write(old.file("sled/db"), vec![0; 1 << 20]).unwrap(),
        |old| flip_byte(&old.file("sled/db"), 10),
    ];
    for damage in damages {
        let old = OldHome::new(CLOSED);
        damage(&old);
        let before = read_tree(&old.home.join("store"));
        let error = old.refusal(&old.home.open()).await;
        assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
        assert!(read_tree(&old.home.join("store")) == before, "{error}");
    }
}

#[tokio::test]
async fn a_damaged_journal_or_bulk_file_is_refused_until_it_is_mended() {
    for is_journal in [true, false] {
        let old = OldHome::new(KILLED);
        let file = if is_journal { old.file("journal.1") } else { files_in(&old.file("bulk")).remove(0) };
        flip_byte(&file, 100);
        let store = old.home.open();
        let error = old.refusal(&store).await;
        assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
        store.close().await;

        flip_byte(&file, 100);
        old.assert_upgraded(&old.home.open()).await;
    }
}

#[tokio::test]
async fn an_older_process_puts_the_upgrade_off_until_it_ends() {
    let old = OldHome::new(CLOSED);
    let older_process = old.start_older_process();
    let before = read_tree(&old.home.join("store"));
    let store = old.home.open_with(Tuning { patience: Duration::from_secs(3), ..Tuning::default() });
    let error = old.refusal(&store).await;
    assert!(error.to_string().starts_with("store_unavailable: an older melra has"), "{error}");
    assert!(read_tree(&old.home.join("store")) == before);

    drop(older_process);
    old.assert_upgraded(&store).await;
}

#[tokio::test]
async fn an_older_process_that_starts_during_the_copy_puts_it_off_too() {
    let old = OldHome::new(CLOSED);
    let (store, paused) = old.open_and_pause(Tuning::default()).await;
    let older_process = old.start_older_process();
    paused.resume();
    let error = old.refusal(&store).await;
    assert!(error.to_string().starts_with("store_unavailable: an older melra has"), "{error}");

    drop(older_process);
    old.assert_upgraded(&store).await;
}

#[tokio::test]
async fn a_guest_that_arrives_during_the_upgrade_is_served_after_it() {
    let old = OldHome::new(CLOSED);
    let (holder, paused) = old.open_and_pause(Tuning::default()).await;
    let guest = old.home.guest().await;
    paused.resume();
    old.assert_upgraded(&guest).await;

    holder.close().await;
    guest.commit(commit([put("key", "value")])).await.unwrap();
}

#[tokio::test]
async fn closing_the_store_gives_the_upgrade_up() {
    let old = OldHome::new(CLOSED);
    let (store, paused) =
        old.open_and_pause(Tuning { patience: Duration::from_millis(500), ..Tuning::default() }).await;
    // The upgrade is held up, so this returns only when its timeout has passed.
    store.close().await;
    paused.resume();
    wait_until(async || !old.file("log").exists()).await;
    assert!(needs_upgrade(&old.home.path));
    old.assert_upgraded(&old.home.open()).await;
}

#[tokio::test]
async fn a_full_disk_leaves_the_old_data_until_there_is_room() {
    let disk_folder = TestHome::new();
    let Some(_disk) = SmallDisk::mount(&disk_folder.path) else {
        // This avoids `eprintln`, whose output the test harness would hide.
        return writeln!(std::io::stderr(), "SKIPPED the full-disk test: cannot mount a tmpfs here").unwrap();
    };
    let mut home = TestHome::new();
    home.path = disk_folder.join("home");
    let old = OldHome { home, records: unpack(KILLED, &disk_folder.path) };
    let ballast = disk_folder.join("ballast");

    // The disk is full from the start, and then it fills in the middle of the copy.
    fs::write(&ballast, vec![1; 12 << 20]).unwrap_err();
    let store = old.home.open();
    assert!(matches!(old.refusal(&store).await, StoreError::Full { .. }));
    store.close().await;
    fs::remove_file(&ballast).unwrap();

    let (store, paused) = old.open_and_pause(Tuning::default()).await;
    fs::write(&ballast, vec![1; 12 << 20]).unwrap_err();
    paused.resume();
    assert!(matches!(old.refusal(&store).await, StoreError::Full { .. }));

    fs::remove_file(&ballast).unwrap();
    old.assert_upgraded(&store).await;
}
