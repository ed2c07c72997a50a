//! Tests of a store whose files were deleted, cut short or overwritten while it was closed.

use std::{fs, path::Path};

use melra_core::store::{Scan, Store, StoreError};

use crate::fixture::*;

/// Returns a home whose closed store holds 40 rows, each from a commit of its own.
async fn home_with_rows() -> TestHome {
    let home = TestHome::new();
    let store = home.open();
    for n in 0..40 {
        store.commit(commit([put(format!("row/{n}"), format!("value {n};").repeat(100))])).await.unwrap();
    }
    store.close().await;
    home
}

fn edit_file(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Asserts that a read and a commit both fail as damaged, naming the database's folder. `case` labels a failure.
async fn assert_damaged(store: &dyn Store, home: &TestHome, case: &str) {
    for outcome in [store.get("row/1").await.map(drop), store.commit(commit([put("new", "")])).await.map(drop)] {
        let names_folder = |detail: &str| detail.contains(home.join("store/sled").to_str().unwrap());
        assert!(matches!(&outcome, Err(StoreError::Damaged { detail }) if names_folder(detail)), "{case}: {outcome:?}");
    }
}

#[tokio::test]
async fn a_visibly_damaged_log_is_left_untouched_and_works_once_restored() {
    type Damage = fn(&Path);
    let cases: [(&str, Damage); 6] = [
        ("deleted", |log| fs::remove_file(log).unwrap()),
        ("emptied", |log| edit_file(log, Vec::clear)),
        ("cut short", |log| edit_file(log, |bytes| bytes.truncate(20_000))),
        ("zeroed", |log| edit_file(log, |bytes| bytes.fill(0))),
        ("start zeroed", |log| edit_file(log, |bytes| bytes[..512].fill(0))),
        ("start overwritten", |log| edit_file(log, |bytes| bytes[..512].fill(b'x'))),
    ];
    let home = home_with_rows().await;
    let log = home.join("store/sled/db");
    for (case, damage) in cases {
        let backup = fs::read(&log).unwrap();
        damage(&log);
        let damaged_log = fs::read(&log).ok();
        let store = home.open();
        assert_damaged(&store, &home, case).await;
        assert!(fs::read(&log).ok() == damaged_log, "{case}: the log was changed");

        fs::write(&log, backup).unwrap();
        assert_eq!(store.scan(Scan::first("row/", 99)).await.unwrap().len(), 40, "{case}");
        store.close().await;
    }
}

#[tokio::test]
async fn a_missing_database_is_not_replaced_by_an_empty_one() {
    let home = home_with_rows().await;
    fs::remove_dir_all(home.join("store/sled")).unwrap();
    assert_damaged(&home.open(), &home, "folder deleted").await;
    assert!(!home.join("store/sled").exists());
}

#[tokio::test]
async fn a_database_of_another_program_is_refused() {
    let home = home_with_rows().await;
    fs::remove_dir_all(home.join("store/sled")).unwrap();
    fs::remove_file(home.join("store/acknowledged")).unwrap();
    sled::open(home.join("store/sled")).unwrap().flush().unwrap();
    assert_damaged(&home.open(), &home, "no format record").await;
}

fn flip_a_bit_in_row_20(path: &Path) {
    edit_file(path, |bytes| {
        let middle = bytes.windows(9).position(|window| window == b"value 20;").unwrap();
        bytes[middle] ^= 1;
    });
}

#[tokio::test]
async fn commits_that_sled_drops_come_back_from_the_journal() {
    let home = home_with_rows().await;
    flip_a_bit_in_row_20(&home.join("store/sled/db"));
    assert_eq!(home.open().scan(Scan::first("row/", 99)).await.unwrap().len(), 40);
}

#[tokio::test]
async fn commits_that_both_have_dropped_are_reported_until_the_loss_is_accepted() {
    let home = home_with_rows().await;
    flip_a_bit_in_row_20(&home.join("store/sled/db"));
    flip_a_bit_in_row_20(&home.join("store/journal.0"));
    let store = home.open();
    assert_damaged(&store, &home, "one bit flipped in each").await;
    fs::remove_file(home.join("store/acknowledged")).unwrap();
    assert_eq!(store.scan(Scan::first("row/", 99)).await.unwrap().len(), 20);
}

#[tokio::test]
async fn a_panic_in_sled_is_reported_as_damage() {
    let home = TestHome::new();
    let store = home.open();
    store.commit(commit((0..60).map(|n| put(format!("row/{n}"), patterned_bytes(30_000, 0))))).await.unwrap();
    store.close().await;
    home.holder().await.close().await;
    // Without the file that records the log's length, sled meets a snapshot that points past the end of the log.
    fs::remove_file(home.join("store/acknowledged")).unwrap();
    edit_file(&home.join("store/sled/db"), |bytes| bytes.truncate(600_000));
    assert_damaged(&home.open(), &home, "cut short after a crash").await;
}

#[tokio::test]
async fn an_unfinished_snapshot_is_cleared_away() {
    let home = home_with_rows().await;
    fs::write(home.join("store/sled/snap.00000000FFFFFFFF.generating"), "half").unwrap();
    assert!(read_value(&home.open(), "row/39").await.is_some());
}

#[tokio::test]
async fn a_damaged_bulk_file_spoils_only_its_own_key() {
    let home = TestHome::new();
    let store = home.open();
    store.commit(commit([put("large", patterned_bytes(50_000, 0)), put("small", "fine")])).await.unwrap();
    let file = files_in(&home.join("store/bulk")).remove(0);
    edit_file(&file, |bytes| bytes[7] ^= 1);
    assert!(matches!(store.get("large").await, Err(StoreError::Damaged { .. })));
    fs::remove_file(&file).unwrap();
    assert!(matches!(store.get("large").await, Err(StoreError::Damaged { .. })));
    assert_eq!(read_value(&store, "small").await.unwrap(), b"fine");
    store.commit(commit([delete("large")])).await.unwrap();
    assert_eq!(store.get("large").await, Ok(None));
}
