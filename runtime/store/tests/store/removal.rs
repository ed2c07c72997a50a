//! Tests of a home, or a part of one, that is removed while processes use it.

use std::{fs, process::Command, time::Duration};

use melra_core::store::{Store, StoreError};
use melra_store::{LocalStore, Tuning};

use crate::fixture::*;

#[track_caller]
fn assert_told_to_restart<T: std::fmt::Debug>(answer: Result<T, StoreError>) {
    let message = answer.unwrap_err().to_string();
    assert!(message.contains("was removed or replaced") && message.ends_with("restart melra"), "{message}");
}

/// Returns a home with its holder and a guest, each of which has committed.
async fn home_in_use() -> (TestHome, [LocalStore; 2]) {
    let home = TestHome::new();
    let stores = [home.holder().await, home.guest().await];
    for store in &stores {
        store.commit(commit([put("key", "old")])).await.unwrap();
    }
    (home, stores)
}

/// Removes a file or folder of the home. An empty `part` removes the whole home.
fn remove(home: &TestHome, part: &str) {
    let path = home.join(part);
    if path.is_dir() {
        fs::remove_dir_all(path).unwrap();
    } else {
        fs::remove_file(path).unwrap();
    }
}

#[tokio::test]
async fn holder_and_guest_refuse_and_recreate_nothing() {
    for part in ["", "store", "run", "store/log"] {
        for first in [0, 1] {
            let (home, stores) = home_in_use().await;
            remove(&home, part);
            for store in [&stores[first], &stores[1 - first]] {
                assert_told_to_restart(store.commit(commit([put("large", patterned_bytes(99_000, 0))])).await);
                assert_told_to_restart(store.get("key").await);
                assert_told_to_restart(store.reclaim().await);
            }
            for store in stores {
                store.close().await;
            }
            assert!(!home.join(part).exists(), "{part}");
        }
    }
}

#[tokio::test]
async fn a_read_is_refused_once_the_store_is_gone() {
    let (home, stores) = home_in_use().await;
    remove(&home, "store");
    for store in stores {
        assert_told_to_restart(store.get("key").await);
    }
}

#[tokio::test]
async fn a_new_home_in_the_same_place_is_left_to_new_processes() {
    for part in ["", "store"] {
        let (home, old) = home_in_use().await;
        remove(&home, part);
        let new = home.open();
        assert_eq!(read_value(&new, "key").await, None, "{part}");
        for store in old {
            assert_told_to_restart(store.commit(commit([put("key", "late")])).await);
            store.close().await;
        }
        // The old holder must not have taken the new one's socket along.
        assert_eq!(read_value(&home.guest().await, "key").await, None);
    }
}

#[tokio::test]
async fn a_copy_in_the_homes_place_is_not_the_home() {
    let (home, stores) = home_in_use().await;
    let moved = home.path.with_file_name("moved");
    fs::rename(&home.path, &moved).unwrap();
    assert!(Command::new("cp").arg("-Rp").args([&moved, &home.path]).status().unwrap().success());
    for store in stores {
        assert_told_to_restart(store.commit(commit([put("key", "late")])).await);
    }
}

#[tokio::test]
async fn nothing_is_acknowledged_once_the_last_segment_is_gone() {
    let (home, [holder, guest]) = home_in_use().await;
    remove(&home, "store/log/00000001");
    assert_told_to_restart(holder.commit(commit([put("key", "late")])).await);
    assert!(matches!(guest.commit(commit([put("key", "late")])).await, Err(StoreError::Damaged { .. })));
    assert!(files_in(&home.join("store/log")).is_empty());
}

#[tokio::test]
async fn after_the_run_folder_is_removed_a_new_holder_waits_for_the_old_one() {
    let home = TestHome::new();
    let old = home.holder().await;
    for _ in 0..20 {
        old.commit(commit([count("sum", 1, None)])).await.unwrap();
    }
    remove(&home, "run");

    let new = home.open_with(Tuning { patience: Duration::from_millis(300), ..Tuning::default() });
    let error = new.commit(commit([count("sum", 1, None)])).await.unwrap_err().to_string();
    assert!(error.contains("another process still has"), "{error}");
    assert_told_to_restart(old.get("sum").await);
    wait_until(async || new.commit(commit([count("sum", 1, None)])).await.is_ok()).await;
    old.close().await;
    new.close().await;
    assert_eq!(read_counter(&home.open(), "sum").await, 21);
}
