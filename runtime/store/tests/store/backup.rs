//! Tests of backups and checks that run beside commits and reclaims.

use std::{cell::Cell, fs};

use melra_core::store::{Store, StoreError};

use crate::{child::tallied_commit, fixture::*, processes::assert_tally};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_backup_of_a_busy_store_has_all_that_was_acknowledged_before_it() {
    let home = TestHome::new();
    let (holder, guest) = (home.holder().await, home.guest().await);
    let done = Cell::new(false);
    let reclaim = async {
        while !done.get() {
            holder.commit(tallied_commit(&format!("row/{}", uuid::Uuid::new_v4()), 100)).await.unwrap();
            holder.reclaim().await.unwrap();
        }
    };
    let back_up = async {
        let mut acknowledged = Vec::new();
        for round in 0..10 {
            let key = format!("row/{round}");
            guest.commit(tallied_commit(&key, 40_000)).await.unwrap();
            acknowledged.push(key);

            let restored = TestHome::new();
            guest.back_up(&restored.join("store")).await.unwrap();
            fs::copy(home.join("payload.key"), restored.join("payload.key")).unwrap();
            assert_tally(&restored.open(), &acknowledged).await;
            assert_eq!(guest.check().await.unwrap().damage, []);
        }
        done.set(true);
    };
    with_timeout(async { tokio::join!(reclaim, back_up) }).await;
}

#[tokio::test]
async fn a_backup_replaces_nothing() {
    let home = TestHome::new();
    let store = home.open();
    fs::create_dir(home.join("taken")).unwrap();
    assert!(matches!(store.back_up(&home.join("taken")).await, Err(StoreError::Unavailable { .. })));
    assert!(files_in(&home.join("taken")).is_empty());
}
