//! Tests that the index agrees with the commits, in memory and in tables, and after it is lost or damaged.

use std::{collections::BTreeMap, fs};

use melra_core::store::{Order, Scan, Store};

use crate::fixture::*;

/// The rows that the store should hold, by key.
type Model = BTreeMap<String, Vec<u8>>;

const KEY_COUNT: usize = 30_000;

fn random_key(rng: &mut SeededRng) -> String {
    format!("row/{:05}/{}", rng.below(KEY_COUNT), "a long tail, so that a table has several partitions")
}

/// Commits `count` random puts and deletes, and applies them to the model.
async fn write_randomly(store: &dyn Store, model: &mut Model, rng: &mut SeededRng, count: usize) {
    let mut writes = Vec::new();
    for _ in 0..count {
        let key = random_key(rng);
        if rng.below(3) == 0 {
            model.remove(&key);
            writes.push(delete(key));
        } else {
            let value = patterned_bytes(rng.below(130), rng.below(100) as u8);
            model.insert(key.clone(), value.clone());
            writes.push(put(key, value));
        }
    }
    store.commit(commit(writes)).await.unwrap();
}

/// Asserts that random gets, and random scans in both directions, return what the model has.
async fn assert_matches_model(store: &dyn Store, model: &Model, rng: &mut SeededRng) {
    for _ in 0..8 {
        let key = random_key(rng);
        assert_eq!(read_value(store, &key).await.as_ref(), model.get(&key), "{key}");

        let prefix = &key[..4 + rng.below(4)];
        let after = (rng.below(3) > 0).then(|| random_key(rng));
        let order = [Order::Ascending, Order::Descending][rng.below(2)];
        let scan = Scan { prefix: prefix.into(), after: after.clone(), order, limit: rng.below(150) };
        let rows = store.scan(scan.clone()).await.unwrap();

        let with_prefix = model.range(prefix.to_owned()..format!("{prefix}~"));
        let expected: Box<dyn Iterator<Item = _>> = match order {
            Order::Ascending => {
                Box::new(with_prefix.filter(|(key, _)| after.as_ref().is_none_or(|after| *key > after)))
            }
            Order::Descending => {
                Box::new(with_prefix.rev().filter(|(key, _)| after.as_ref().is_none_or(|after| *key < after)))
            }
        };
        assert!(rows.iter().map(|(key, entry)| (key, &entry.value)).eq(expected.take(scan.limit)), "{scan:?}");
    }
}

#[tokio::test]
async fn reads_agree_with_the_commits_over_many_saves_and_openings() {
    let home = TestHome::new();
    let mut model = Model::new();
    let mut rng = SeededRng(7);
    // Ever smaller batches leave several tables, each of which hides rows of the older ones.
    for batch_size in [4000, 800, 250, 10] {
        let store = home.open();
        for _ in 0..5 {
            write_randomly(&store, &mut model, &mut rng, batch_size).await;
            assert_matches_model(&store, &model, &mut rng).await;
        }
        store.close().await;
    }
    assert!(files_in(&home.join("store/index")).len() > 2);

    fs::remove_dir_all(home.join("store/index")).unwrap();
    assert_matches_model(&home.open(), &model, &mut rng).await;
}

/// Returns a closed home whose index has one table.
async fn home_with_a_table() -> TestHome {
    let home = TestHome::new();
    let store = home.open();
    write_randomly(&store, &mut Model::new(), &mut SeededRng(1), 1000).await;
    store.close().await;
    home
}

#[tokio::test]
async fn a_flipped_byte_in_the_index_changes_no_answer_and_is_mended() {
    let original = home_with_a_table().await;
    let store = original.open();
    let rows = all_rows(&store).await.unwrap();
    store.close().await;

    for name in ["store/index/manifest", "store/index/00000001.table", "store/synced"] {
        let length = fs::read(original.join(name)).unwrap().len();
        for offset in (0..length).step_by(length / 12).chain([length - 1, length.saturating_sub(400)]) {
            let home = original.copy();
            edit_file(&home.join(name), |bytes| bytes[offset] ^= 0x10);
            let damaged = fs::read(home.join(name)).unwrap();

            let (holder, guest) = (home.holder().await, home.guest().await);
            assert!(all_rows(&guest).await.as_ref() == Ok(&rows), "{name}, byte {offset}");
            assert_eq!(holder.check().await.unwrap().damage, []);
            holder.close().await;
            guest.close().await;
            assert!(fs::read(home.join(name)).ok() != Some(damaged), "{name}, byte {offset}");
        }
    }
}

#[tokio::test]
async fn a_commit_that_meets_a_damaged_index_is_decided_on_the_rebuilt_one() {
    let home = home_with_a_table().await;
    let store = home.holder().await;
    let (key, entry) = store.scan(Scan::first("", 1)).await.unwrap().remove(0);
    edit_file(&home.join("store/index/00000001.table"), |bytes| bytes.fill(0));
    store.commit(commit_if(&key, Some(entry.version), [put(&key, "new")])).await.unwrap();
    assert_eq!(read_value(&store, &key).await.unwrap(), b"new");
}

#[tokio::test]
async fn an_index_that_is_deleted_while_in_use_is_rebuilt_by_the_next_holder() {
    let home = home_with_a_table().await;
    let store = home.holder().await;
    fs::remove_dir_all(home.join("store/index")).unwrap();
    store.commit(commit([put("large", patterned_bytes(99_000, 0))])).await.unwrap();
    let rows = all_rows(&store).await;
    store.close().await;
    assert!(all_rows(&home.open()).await == rows);
}
