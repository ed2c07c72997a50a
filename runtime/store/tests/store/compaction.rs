//! Giving disk space back: beside commits, through kills, and on a disk with no room for it.

use std::{cell::Cell, fs, io::Write, time::Duration};

use futures::future::join_all;
use melra_core::store::{Scan, Store, StoreError};
use melra_store::footprint;

use crate::{
    child::{Child, tallied},
    disk::SmallDisk,
    fixture::*,
    processes::{assert_tally, commit_until},
};

async fn fill(store: &dyn Store, prefix: &str, rows: usize) -> Vec<String> {
    let keys: Vec<_> = (0..rows).map(|row| format!("{prefix}/{row}")).collect();
    for keys in keys.chunks(100) {
        store.commit(commit(keys.iter().map(|key| put(key, pattern(4000, 0))))).await.unwrap();
    }
    keys
}

fn assert_one_database(home: &Home) {
    let present = ["sled", "sled.new", "sled.old"].map(|name| home.join("store").join(name).exists());
    assert_eq!(present, [true, false, false]);
    assert!(files_in(&home.join("store/sled/blobs")).is_empty());
}

#[tokio::test]
async fn space_comes_back_and_nothing_else_changes() {
    let home = Home::new();
    let store = home.holder().await;
    let doomed = fill(&store, "doomed", 2000).await;
    let kept = commit([put("chunked", pattern(9000, 1)), put("bulk", pattern(40_000, 2)), count("sum", 1, None)]);
    let version = store.commit(kept.clone()).await.unwrap();
    store.commit(commit(doomed.iter().map(delete))).await.unwrap();
    let rows = store.scan(Scan::first("", 9)).await.unwrap();
    let before = footprint(&home.path).bytes;

    eventually(store.reclaim()).await.unwrap();
    assert!(footprint(&home.path).bytes < before / 4, "{:?} of {before}", footprint(&home.path));
    assert_eq!(store.commit(kept).await, Ok(version));
    assert_eq!(store.scan(Scan::first("", 9)).await.unwrap(), rows);
    assert_one_database(&home);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn commits_that_land_during_the_copy_are_kept_and_none_fails() {
    let home = Home::new();
    let stores = [home.holder().await, home.guest().await];
    let doomed = fill(&stores[0], "doomed", 300).await;
    let done = Cell::new(false);
    let reclaim = async {
        for keys in doomed.chunks(100) {
            let deleting = stores[0].commit(commit(keys.iter().map(delete)));
            let (first, second, _) = tokio::join!(stores[0].reclaim(), stores[1].reclaim(), deleting);
            first.and(second).unwrap();
        }
        done.set(true);
    };
    let writing = join_all(stores.iter().map(|store| commit_until(store, &done)));
    let (keys, ()) = eventually(async { tokio::join!(writing, reclaim) }).await;
    join_all(stores.iter().map(|store| store.close())).await;
    let store = home.holder().await;
    assert_tally(&store, &keys.concat()).await;
    assert_eq!(store.scan(Scan::first("doomed/", 1)).await.unwrap(), []);
}

#[tokio::test]
async fn a_kill_at_any_moment_of_a_compaction_loses_nothing() {
    let home = Home::new();
    let mut dice = Seeded(5);
    let mut acknowledged = Vec::new();
    for _ in 0..12 {
        let mut child = Child::spawn(&home, "compact");
        acknowledged.extend(child.hear().await);
        // Picks the moment of the kill; nothing waits on it.
        tokio::time::sleep(Duration::from_millis(dice.below(400) as u64)).await;
        acknowledged.extend(child.kill().await);
    }
    assert_tally(&home.holder().await, &acknowledged).await;
    assert_one_database(&home);
}

#[tokio::test]
async fn a_swap_that_stopped_between_its_two_renames_is_taken_back() {
    let home = Home::new();
    let store = home.holder().await;
    store.commit(tallied("row/1", 10)).await.unwrap();
    store.close().await;
    fs::rename(home.join("store/sled"), home.join("store/sled.old")).unwrap();
    fs::create_dir(home.join("store/sled.new")).unwrap();
    assert_tally(&home.holder().await, &["row/1".into()]).await;
    assert_one_database(&home);
}

#[tokio::test]
async fn without_room_for_a_copy_it_says_so_and_serves_on() {
    let home = Home::new();
    let Some(_disk) = SmallDisk::mount(&home.path) else {
        return writeln!(std::io::stderr(), "SKIPPED the full-disk test: cannot mount a tmpfs here").unwrap();
    };
    let holder = home.holder().await;
    let guest = home.guest().await;
    fs::write(home.join("ballast"), vec![1; 5 << 20]).unwrap();
    assert!(matches!(eventually(guest.reclaim()).await, Err(StoreError::Full { .. })));
    guest.commit(tallied("row/1", 10)).await.unwrap();
    assert_one_database(&home);
    fs::remove_file(home.join("ballast")).unwrap();
    eventually(guest.reclaim()).await.unwrap();
    assert_tally(&holder, &["row/1".into()]).await;
}
