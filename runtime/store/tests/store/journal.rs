//! Tests of commits that are in the journal, in sled, or on their way from one to the other.

use std::{collections::BTreeMap, fs, path::Path};

use melra_core::store::{Order, Scan, Store};

use crate::fixture::*;

/// The rows that the store should hold, by key.
type Model = BTreeMap<String, Vec<u8>>;

/// Asserts that scans in both directions return exactly the model's rows. `case` labels a failure.
async fn assert_matches_model(store: &dyn Store, model: &Model, case: &str) {
    for order in [Order::Ascending, Order::Descending] {
        let rows = store.scan(Scan { order, ..Scan::first("row/", 1000) }).await.unwrap();
        let mut rows: Vec<_> = rows.into_iter().map(|(key, entry)| (key, entry.value)).collect();
        if order == Order::Descending {
            rows.reverse();
        }
        assert!(rows.iter().map(|(key, value)| (key, value)).eq(model), "{case}, {order:?}");
    }
}

/// Commits one put and one delete, and applies both to the model. The steps share a few keys, so that each layer of the
/// store comes to hide rows of the one below.
async fn put_and_delete(store: &dyn Store, model: &mut Model, step: usize) {
    let kept = format!("row/{:03}", step * 37 % 211);
    let dropped = format!("row/{:03}", step * 101 % 211);
    let value = patterned_bytes(9000 + step, step as u8);
    store.commit(commit([delete(&dropped), put(&kept, value.clone())])).await.unwrap();
    model.remove(&dropped);
    model.insert(kept, value);
}

fn copy_folder(from: &Path, to: &Path) {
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

#[tokio::test]
async fn reads_agree_with_the_commits_over_many_rounds_and_reopenings() {
    let home = TestHome::new();
    let mut model = Model::new();
    for opening in 0..2 {
        let store = home.open();
        for step in opening * 400..(opening + 1) * 400 {
            put_and_delete(&store, &mut model, step).await;
            if step % 40 == 0 {
                assert_matches_model(&store, &model, &format!("step {step}")).await;
            }
        }
        store.close().await;
    }
    assert_matches_model(&home.open(), &model, "at the end").await;
}

/// Puts an old copy of sled beside the current journal, as if the holder had died before sled absorbed anything.
#[tokio::test]
async fn both_rounds_are_replayed_in_order_whichever_file_has_the_first() {
    for swapped in [false, true] {
        let home = TestHome::new();
        let mut model = Model::new();
        home.holder().await.close().await;
        copy_folder(&home.join("store/sled"), &home.join("before"));
        let store = home.open();
        for step in 0..170 {
            put_and_delete(&store, &mut model, step).await;
        }
        store.close().await;
        fs::remove_dir_all(home.join("store/sled")).unwrap();
        fs::remove_file(home.join("store/acknowledged")).unwrap();
        copy_folder(&home.join("before"), &home.join("store/sled"));
        assert!(fs::metadata(home.join("store/journal.1")).unwrap().len() > 0, "the second round has begun");
        if swapped {
            for (from, to) in [("journal.0", "spare"), ("journal.1", "journal.0"), ("spare", "journal.1")] {
                fs::rename(home.join("store").join(from), home.join("store").join(to)).unwrap();
            }
        }
        let store = home.open();
        assert_matches_model(&store, &model, "replayed").await;
        put_and_delete(&store, &mut model, 170).await;
        store.close().await;
        assert_matches_model(&home.open(), &model, "written after the replay").await;
    }
}
