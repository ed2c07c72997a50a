//! Tests that a reclaim gives disk space back and loses nothing: beside commits, through kills, and on a full disk.

use std::{cell::Cell, fs, io::Write, time::Duration};

use futures::future::join_all;
use melra_core::store::{Scan, Store, StoreError};
use melra_store::footprint;

use crate::{
    child::{Child, tallied_commit},
    disk::SmallDisk,
    fixture::*,
    processes::{assert_tally, commit_until},
};

/// Writes `rows` rows of 4,000 bytes under `prefix`, and returns their keys.
async fn write_rows(store: &dyn Store, prefix: &str, rows: usize) -> Vec<String> {
    let keys: Vec<_> = (0..rows).map(|row| format!("{prefix}/{row}")).collect();
    for keys in keys.chunks(100) {
        store
            .commit(commit(keys.iter().zip(0..).map(|(key, salt)| put(key, patterned_bytes(4000, salt * 2)))))
            .await
            .unwrap();
    }
    keys
}

#[tokio::test]
async fn space_comes_back_and_nothing_else_changes() {
    let home = TestHome::new();
    let store = home.holder().await;
    let to_delete = write_rows(&store, "doomed", 2000).await;
    let kept = commit([
        put("medium", patterned_bytes(9000, 1)),
        put("large", patterned_bytes(40_000, 2)),
        count("sum", 1, None),
    ]);
    let version = store.commit(kept.clone()).await.unwrap();
    store.commit(commit(to_delete.iter().map(delete))).await.unwrap();
    let rows = store.scan(Scan::first("", 9)).await.unwrap();
    let before = footprint(&home.path).bytes;

    with_timeout(store.reclaim()).await.unwrap();
    assert!(footprint(&home.path).bytes < before / 4, "{:?} of {before}", footprint(&home.path));
    assert_eq!(store.commit(kept).await, Ok(version));
    assert_eq!(store.scan(Scan::first("", 9)).await.unwrap(), rows);

    store.close().await;
    let has_deleted_key = |bytes: &[u8]| bytes.windows(6).any(|window| window == b"doomed");
    assert!(!store_files(&home).values().any(|(bytes, _)| has_deleted_key(bytes)));
    fs::remove_dir_all(home.join("store/index")).unwrap();
    assert_eq!(all_rows(&home.open()).await.unwrap(), rows);
}

#[tokio::test]
async fn large_values_that_are_deleted_or_replaced_give_their_space_back_unasked() {
    let home = TestHome::new();
    let store = home.holder().await;
    for round in 0..5 {
        let value = patterned_bytes(4 << 20, round);
        let writes = [put("replaced", value.clone()), put(format!("deleted/{round}"), value)];
        store.commit(commit(writes)).await.unwrap();
        store.commit(commit([delete(format!("deleted/{round}"))])).await.unwrap();
    }
    wait_until(async || footprint(&home.path).bytes < 5 << 20).await;
    assert!(read_value(&store, "replaced").await == Some(patterned_bytes(4 << 20, 4)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn commits_that_land_during_a_reclaim_are_kept_and_none_fails() {
    let home = TestHome::new();
    let stores = [home.holder().await, home.guest().await];
    let to_delete = write_rows(&stores[0], "doomed", 300).await;
    let done = Cell::new(false);
    let reclaim = async {
        for keys in to_delete.chunks(100) {
            let deleting = stores[0].commit(commit(keys.iter().map(delete)));
            let (first, second, _) = tokio::join!(stores[0].reclaim(), stores[1].reclaim(), deleting);
            first.and(second).unwrap();
        }
        done.set(true);
    };
    let writing = join_all(stores.iter().map(|store| commit_until(store, &done)));
    let (keys, ()) = with_timeout(async { tokio::join!(writing, reclaim) }).await;
    join_all(stores.iter().map(|store| store.close())).await;
    let store = home.holder().await;
    assert_tally(&store, &keys.concat()).await;
    assert_eq!(store.scan(Scan::first("doomed/", 1)).await.unwrap(), []);
}

#[tokio::test]
async fn a_kill_at_any_moment_of_a_reclaim_loses_nothing() {
    let home = TestHome::new();
    let mut rng = SeededRng(5);
    let mut acknowledged = Vec::new();
    for _ in 0..12 {
        let mut child = Child::spawn(&home, "reclaim");
        acknowledged.extend(child.next_message().await);
        // Picks the moment of the kill; nothing waits on it.
        tokio::time::sleep(Duration::from_millis(rng.below(400) as u64)).await;
        acknowledged.extend(child.kill().await);
    }
    let store = home.holder().await;
    assert_tally(&store, &acknowledged).await;
    store.reclaim().await.unwrap();
    assert_eq!(files_in(&home.join("store/log")).len(), 1);
}

#[tokio::test]
async fn an_index_from_before_a_reclaim_brings_no_deleted_key_back() {
    let home = TestHome::new();
    let store = home.holder().await;
    let keys = write_rows(&store, "doomed", 100).await;
    store.close().await;
    let earlier = home.copy();

    let store = home.holder().await;
    store.commit(commit(keys.iter().map(delete))).await.unwrap();
    store.reclaim().await.unwrap();
    store.close().await;
    fs::remove_dir_all(home.join("store/index")).unwrap();
    copy_folder(&earlier.join("store/index"), &home.join("store/index"));
    assert_eq!(all_rows(&home.open()).await, Ok(Vec::new()));
}

#[tokio::test]
async fn without_room_for_a_copy_it_says_so_and_serves_on() {
    let home = TestHome::new();
    let Some(_disk) = SmallDisk::mount(&home.path) else {
        return writeln!(std::io::stderr(), "SKIPPED the full-disk test: cannot mount a tmpfs here").unwrap();
    };
    let holder = home.holder().await;
    let guest = home.guest().await;
    fs::write(home.join("ballast"), vec![1; 5 << 20]).unwrap();
    assert!(matches!(with_timeout(guest.reclaim()).await, Err(StoreError::Full { .. })));
    guest.commit(tallied_commit("row/1", 10)).await.unwrap();
    fs::remove_file(home.join("ballast")).unwrap();
    with_timeout(guest.reclaim()).await.unwrap();
    assert_tally(&holder, &["row/1".into()]).await;
}
