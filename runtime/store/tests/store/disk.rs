//! Tests of what the store puts on the disk, and of what it does when there is no room.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use melra_core::store::{Store, StoreError, Version};
use melra_store::Tuning;

use crate::{child::tallied_commit, fixture::*, processes::assert_tally};

#[tokio::test]
async fn opening_reading_and_a_commit_that_changes_nothing_write_nothing() {
    let home = TestHome::new();
    let store = home.open();
    for row in 0..40 {
        store.commit(tallied_commit(&format!("row/{row}"), 9000)).await.unwrap();
    }
    let crashed = home.copy();
    store.close().await;

    for home in [home, crashed] {
        let before = store_files(&home);
        let store = home.open();
        assert_tally(&store, &["row/39".into()]).await;
        assert_eq!(store.commit(commit([delete("absent")])).await, Ok(Version(40)));
        assert_eq!(store.check().await.unwrap().damage, []);
        store.close().await;
        assert!(store_files(&home) == before);
    }
}

#[tokio::test]
async fn a_reclaim_keeps_recent_commit_ids_and_drops_old_ones() {
    let home = TestHome::new();
    let store = home.open_with(Tuning { remembered_commits: 100, ..Tuning::default() });
    let commits: Vec<_> = (0..600).map(|_| commit([count("sum", 1, None)])).collect();
    for commit in &commits {
        store.commit(commit.clone()).await.unwrap();
    }
    store.reclaim().await.unwrap();
    for commit in &commits[499..] {
        store.commit(commit.clone()).await.unwrap();
    }
    assert_eq!(read_counter(&store, "sum").await, 600);
    assert_eq!(store.check().await.unwrap().records, 1 + 101);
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
    assert_tally(&guest, &acknowledged).await;

    for name in ["ballast", "more ballast"] {
        fs::remove_file(home.join(name)).unwrap();
    }
    guest.commit(tallied_commit("row/large", 1 << 20)).await.unwrap();
    assert_tally(&guest, &acknowledged).await;
}
