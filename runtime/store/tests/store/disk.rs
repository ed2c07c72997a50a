//! Tests of what the store puts on the disk, and of what it does when there is no room.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use melra_core::store::{Store, StoreError};
use melra_store::{MAX_KEY_BYTES, Tuning};
use uuid::Uuid;

use crate::{child::tallied_commit, fixture::*, processes::assert_tally};

/// Counts the keys in sled itself, the store's own included.
async fn count_sled_keys(home: &TestHome) -> usize {
    let mut keys = None;
    wait_until(async || {
        keys = sled::open(home.join("store/sled")).ok().map(|db| db.len());
        keys.is_some()
    })
    .await;
    keys.unwrap()
}

#[tokio::test]
async fn sled_never_writes_an_unsynced_blob() {
    let home = TestHome::new();
    let store = home.open();
    let mut rng = SeededRng(3);
    let longest_key = || format!("{:-<MAX_KEY_BYTES$}", Uuid::new_v4().to_string());
    for round in 0..100 {
        let tasks = (0..8).map(|_| put(format!("task/{}", Uuid::new_v4()), patterned_bytes(50 + rng.below(1450), 0)));
        let fullest =
            [put(longest_key(), patterned_bytes(32 << 10, 0)), put(format!("full/{round}"), patterned_bytes(4064, 0))];
        // Keys that differ only at the end make the longest separators in sled's index pages.
        let similar_keys = (0..40).map(|n| put(format!("{:0>MAX_KEY_BYTES$}", round * 40 + n), ""));
        let removals = if round % 3 > 0 { Some(delete(format!("full/{}", round / 2))) } else { None };
        store.commit(commit(tasks.chain(fullest).chain(similar_keys).chain(removals))).await.unwrap();
        assert_eq!(files_in(&home.join("store/sled/blobs")).len(), 0);
    }
}

#[tokio::test]
async fn values_that_are_replaced_refused_or_deleted_leave_nothing() {
    let home = TestHome::new();
    let store = home.open();
    let large = |key| put(key, patterned_bytes(100_000, 0));
    store.commit(commit([large("a"), large("b"), large("b"), put("c", patterned_bytes(30_000, 0))])).await.unwrap();
    let replace = commit([large("a"), put("b", "small"), put("c", patterned_bytes(5000, 0))]);
    store.commit(replace.clone()).await.unwrap();
    store.commit(replace).await.unwrap();
    store.commit(commit_if("a", None, [large("d")])).await.unwrap_err();
    wait_until(async || files_in(&home.join("store/bulk")).len() == 1).await;
    store.commit(commit(["a", "b", "c"].map(delete))).await.unwrap();
    store.close().await;
    assert_eq!(files_in(&home.join("store/bulk")).len() + files_in(&home.join("store/bulk/unsettled")).len(), 0);
    assert_eq!(count_sled_keys(&home).await, 4, "the state and three commit ids");
}

#[tokio::test]
async fn deleting_an_absent_key_writes_nothing() {
    let home = TestHome::new();
    let store = home.open();
    let version = store.commit(commit([put("key", "")])).await.unwrap();
    let log = fs::read(home.join("store/sled/db")).unwrap();
    assert_eq!(store.commit(commit([delete("absent")])).await, Ok(version));
    assert!(fs::read(home.join("store/sled/db")).unwrap() == log);
}

#[tokio::test]
async fn recent_commit_ids_are_kept_and_old_ones_pruned() {
    let home = TestHome::new();
    let store = home.open_with(Tuning { remembered_commits: 100, ..Tuning::default() });
    let commits: Vec<_> = (0..600).map(|_| commit([count("sum", 1, None)])).collect();
    for commit in commits.iter().chain(&commits[500..]) {
        store.commit(commit.clone()).await.unwrap();
    }
    assert_eq!(read_counter(&store, "sum").await, 600);
    store.close().await;
    let keys = count_sled_keys(&home).await;
    assert!(keys < 200, "{keys} keys");
}

/// A 12 MB memory file system, which stays mounted on a folder until this is dropped.
pub(crate) struct SmallDisk<'a>(&'a Path);

impl<'a> SmallDisk<'a> {
    /// Creates `folder` and mounts the disk there. Returns `None` if this machine does not allow that.
    pub(crate) fn mount(folder: &'a Path) -> Option<Self> {
        fs::create_dir(folder).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=12m", "tmpfs"]).arg(folder).stderr(Stdio::null());
        let is_mounted = mount.status().is_ok_and(|status| status.success());
        if is_mounted { Some(Self(folder)) } else { None }
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0).status();
    }
}

#[tokio::test]
async fn a_full_disk_refuses_commits_until_there_is_room() {
    let home = TestHome::new();
    let Some(_disk) = SmallDisk::mount(&home.path) else {
        // This avoids `eprintln`, whose output the test harness would hide.
        return writeln!(std::io::stderr(), "SKIPPED the full-disk test: cannot mount a tmpfs here").unwrap();
    };
    let holder = home.holder().await;
    let guest = home.guest().await;
    fs::write(home.join("ballast"), vec![1; 6 << 20]).unwrap();
    let mut acknowledged = Vec::new();
    let refusal = loop {
        let key = format!("row/{}", acknowledged.len());
        match guest.commit(tallied_commit(&key, 9000)).await {
            Ok(_) => acknowledged.push(key),
            Err(error) => break error,
        }
    };
    assert!(matches!(refusal, StoreError::Full { .. }), "{refusal}");
    assert!(matches!(holder.commit(tallied_commit("row/large", 1 << 20)).await, Err(StoreError::Full { .. })));
    assert_tally(&guest, &acknowledged).await;

    // Not one byte is left for the next holder to open with.
    fs::write(home.join("more ballast"), vec![1; 12 << 20]).unwrap_err();
    holder.close().await;
    assert!(matches!(guest.commit(tallied_commit("row/late", 10)).await, Err(StoreError::Full { .. })));

    for name in ["ballast", "more ballast"] {
        fs::remove_file(home.join(name)).unwrap();
    }
    guest.commit(tallied_commit("row/large", 1 << 20)).await.unwrap();
    assert_tally(&guest, &acknowledged).await;
}
