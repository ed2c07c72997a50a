//! The guarantees of the `Store` trait, each checked against every way of reaching a store.

use std::{collections::BTreeMap, pin::pin};

use futures::{future::join_all, poll};
use melra_core::{
    audit::chain::MAX_ENTRY_BYTES,
    id::ProcessId,
    store::{Order, Scan, Store, StoreError},
};
use melra_store::{MAX_KEY_BYTES, MAX_TRANSFER_BYTES};
use uuid::Uuid;

use crate::fixture::*;

/// Makes three tests of each function: on a home's holder, on a guest, and on PostgreSQL.
macro_rules! contract {
    ($($check:ident),* $(,)?) => {
        mod holder {$(
            #[tokio::test]
            async fn $check() {
                let home = super::TestHome::new();
                super::with_timeout(super::$check(&home.holder().await)).await;
            }
        )*}

        mod guest {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $check() {
                let home = super::TestHome::new();
                let _holder = home.holder().await;
                super::with_timeout(super::$check(&home.guest().await)).await;
            }
        )*}

        #[cfg(feature = "postgres")]
        mod postgres {$(
            #[tokio::test]
            async fn $check() {
                let database = crate::cluster::Database::new();
                super::with_timeout(super::$check(&crate::postgres::open(&database.url()).await)).await;
            }
        )*}
    };
}

contract! {
    values_of_every_size_come_back,
    expectations_guard_the_whole_commit,
    writes_apply_in_order,
    a_commit_sent_twice_applies_once,
    one_of_many_racing_claims_wins,
    a_ceiling_refuses_only_the_commits_that_pass_it,
    a_counter_never_wraps_or_misreads,
    appends_form_one_chain_and_never_conflict,
    reclaiming_changes_nothing_that_can_be_read,
    scans_agree_with_a_sorted_map,
    readers_never_see_part_of_a_commit,
    a_watch_ends_when_its_key_changes,
    a_dropped_commit_lands_whole_or_not_at_all,
    oversized_calls_are_refused,
    only_live_processes_are_alive,
}

async fn appends_form_one_chain_and_never_conflict(store: &dyn Store) {
    let pairs: Vec<_> = (0..50).map(|pair| commit([append([pair, 0]), append([pair, 1])])).collect();
    let refused = commit([append("refused"), count("sum", 1, Some(0))]);
    let sent = pairs.iter().chain([&refused]).chain(&pairs).map(|commit| store.commit(commit.clone()));
    assert_eq!(join_all(sent).await.iter().filter(|outcome| outcome.is_err()).count(), 1);
    store.commit(commit([append(patterned_bytes(MAX_ENTRY_BYTES + 1, 0))])).await.unwrap_err();
    let entries = read_chain(store).await;
    assert_eq!(entries.len(), 100);
    assert!(entries.chunks(2).all(|pair| pair == [[pair[0][0], 0], [pair[0][0], 1]]), "a commit's entries are apart");
}

async fn reclaiming_changes_nothing_that_can_be_read(store: &dyn Store) {
    store.commit(commit([put("kept", patterned_bytes(9000, 0)), put("gone", "x"), append("first")])).await.unwrap();
    store.commit(commit([delete("gone")])).await.unwrap();
    let rows = store.scan(Scan::first("", 9)).await.unwrap();
    let reclaim_then_write = async {
        store.reclaim().await.unwrap();
        assert_eq!(store.scan(Scan::first("", 9)).await.unwrap(), rows);
        store.commit(commit([put("watched", ""), append("second")])).await.unwrap();
    };
    assert_eq!(tokio::join!(store.watch("watched", None), reclaim_then_write).0, Ok(()));
    assert_eq!(read_chain(store).await.len(), 2);
}

async fn values_of_every_size_come_back(store: &dyn Store) {
    for length in [0, 1, 4064, 4065, 32 << 10, 9000, (32 << 10) + 1, 64 << 20, 5] {
        let bytes = patterned_bytes(length, 0);
        let version = store.commit(commit([put("key", bytes.clone())])).await.unwrap();
        let entry = store.get("key").await.unwrap().unwrap();
        assert!(entry.version == version && entry.value == bytes, "get of {length} bytes");
        assert!(store.scan(Scan::first("", 9)).await.unwrap() == [("key".into(), entry)], "scan of {length} bytes");
    }
}

async fn expectations_guard_the_whole_commit(store: &dyn Store) {
    let first = store.commit(commit_if("a", None, [put("a", "1")])).await.unwrap();
    store.commit(commit_if("a", Some(first), [delete("a")])).await.unwrap();
    let again = store.commit(commit_if("a", None, [put("a", "1")])).await.unwrap();
    assert!(again > first);
    for (key, stale) in [("a", None), ("a", Some(first)), ("absent", Some(again))] {
        let refused = store.commit(commit_if(key, stale, [put("b", "2")])).await;
        assert_eq!(refused, Err(StoreError::Conflict { key: key.into() }));
    }
    assert_eq!(read_value(store, "b").await, None);
}

async fn writes_apply_in_order(store: &dyn Store) {
    let writes = [
        put("shrunk", patterned_bytes(20_000, 0)),
        put("shrunk", "small"),
        put("gone", patterned_bytes(50_000, 0)),
        delete("gone"),
        delete("never"),
        count("sum", 5, None),
        delete("sum"),
        count("sum", 2, None),
        count("sum", -3, None),
    ];
    store.commit(commit(writes)).await.unwrap();
    assert_eq!(read_value(store, "shrunk").await.unwrap(), b"small");
    assert_eq!(read_value(store, "gone").await, None);
    assert_eq!(read_counter(store, "sum").await, -1);
}

async fn a_commit_sent_twice_applies_once(store: &dyn Store) {
    let once = commit_if("sum", None, [count("sum", 1, None)]);
    let versions = join_all((0..8).map(|_| store.commit(once.clone()))).await;
    store.commit(commit([put("other", "")])).await.unwrap();
    let late = store.commit(once).await.unwrap();
    assert_eq!(versions, vec![Ok(late); 8]);
    assert_eq!(read_counter(store, "sum").await, 1);
}

async fn one_of_many_racing_claims_wins(store: &dyn Store) {
    let claim =
        |claimant: u8| store.commit(commit_if("claim", None, [put("claim", [claimant]), count("wins", 1, None)]));
    let outcomes = join_all((0..64).map(claim)).await;
    let winner = read_value(store, "claim").await.unwrap()[0];
    for (claimant, outcome) in (0..).zip(outcomes) {
        let expected = if claimant == winner { None } else { Some(StoreError::Conflict { key: "claim".into() }) };
        assert_eq!(outcome.err(), expected);
    }
    assert_eq!(read_counter(store, "wins").await, 1);
}

async fn a_ceiling_refuses_only_the_commits_that_pass_it(store: &dyn Store) {
    let draw = |n| store.commit(commit([put(format!("draw/{n}"), ""), count("drawn", 1, Some(10))]));
    let unrelated = |n| store.commit(commit([put(format!("other/{n}"), "")]));
    let outcomes = join_all((0..50).map(|n| futures::future::join(draw(n), unrelated(n)))).await;
    for (n, (draw_outcome, unrelated_outcome)) in outcomes.into_iter().enumerate() {
        let landed = read_value(store, &format!("draw/{n}")).await.is_some();
        let expected = if landed { None } else { Some(StoreError::Ceiling { key: "drawn".into() }) };
        assert_eq!(draw_outcome.err(), expected);
        unrelated_outcome.unwrap();
    }
    assert_eq!(read_counter(store, "drawn").await, 10);
    assert_eq!(store.scan(Scan::first("draw/", 99)).await.unwrap().len(), 10);
    assert_eq!(store.scan(Scan::first("other/", 99)).await.unwrap().len(), 50);
}

async fn a_counter_never_wraps_or_misreads(store: &dyn Store) {
    store.commit(commit([count("sum", i64::MAX, None), put("text", "abc")])).await.unwrap();
    assert_eq!(store.commit(commit([count("sum", 1, None)])).await, Err(StoreError::Ceiling { key: "sum".into() }));
    assert!(matches!(store.commit(commit([count("text", 1, None)])).await, Err(StoreError::Damaged { .. })));
    assert_eq!(read_value(store, "text").await.unwrap(), b"abc");
}

/// Grows and then shrinks the store, so that scans cross pages that were split and pages that were merged.
async fn scans_agree_with_a_sorted_map(store: &dyn Store) {
    let mut rng = SeededRng(1);
    let random_key = |rng: &mut SeededRng, shortest: usize, longest: usize| -> String {
        (0..shortest + rng.below(longest - shortest + 1)).map(|_| [' ', '/', 'a', 'b', '~'][rng.below(5)]).collect()
    };
    let mut model = BTreeMap::new();
    for round in 0..40 {
        let mut writes = Vec::new();
        for _ in 0..100 {
            let key = random_key(&mut rng, 1, 4);
            if round < 15 || rng.below(20) == 0 {
                model.insert(key.clone(), vec![round]);
                writes.push(put(key, [round]));
            } else {
                model.remove(&key);
                writes.push(delete(key));
            }
        }
        store.commit(commit(writes)).await.unwrap();
        for _ in 0..25 {
            let prefix = random_key(&mut rng, 0, 2);
            let after = [None, Some(random_key(&mut rng, 0, 3)), Some(prefix.clone() + &random_key(&mut rng, 0, 2))];
            let after = after[rng.below(3)].clone();
            let order = [Order::Ascending, Order::Descending][rng.below(2)];
            let scan = Scan { prefix, after, order, limit: [0, 1, 30, usize::MAX][rng.below(4)] };

            let mut expected: Vec<_> = model.clone().into_iter().collect();
            if order == Order::Descending {
                expected.reverse();
            }
            let is_past = |key: &String, after| if order == Order::Ascending { key > after } else { key < after };
            let wanted =
                |key| scan.after.as_ref().is_none_or(|after| is_past(&key, after)) && key.starts_with(&scan.prefix);
            expected.retain(|(key, _)| wanted(key.clone()));
            expected.truncate(scan.limit);
            let rows = store.scan(scan.clone()).await.unwrap();
            let found: Vec<_> = rows.into_iter().map(|(key, entry)| (key, entry.value)).collect();
            assert_eq!(found, expected, "{scan:?}");
        }
    }
}

async fn readers_never_see_part_of_a_commit(store: &dyn Store) {
    const LAST: u8 = 60;
    let rows_of = |round: u8| {
        let length = [100, 12_000, 30_000, 40_000][usize::from(round % 4)];
        ["row/a".into(), format!("row/m{round}"), "row/z".into()]
            .map(|key: String| (key, patterned_bytes(length, round)))
    };
    let write = async |round: u8| {
        let puts = rows_of(round).map(|(key, bytes)| put(key, bytes));
        store.commit(commit(puts.into_iter().chain([delete(format!("row/m{}", round.wrapping_sub(1)))]))).await
    };
    // No later commit touches this row, which sorts among the rows that each of them rewrites.
    store.commit(commit([put("row/still", "")])).await.unwrap();
    write(0).await.unwrap();
    let read = async |scan: Scan| loop {
        let rows = store.scan(scan.clone()).await.unwrap();
        let mut rows: Vec<_> = rows.into_iter().map(|(key, entry)| (key, entry.value)).collect();
        if scan.order == Order::Descending {
            rows.reverse();
        }
        assert_eq!(rows.remove(2).0, "row/still");
        let round = rows[0].1[0];
        assert!(rows == rows_of(round), "a scan mixed round {round} with another");
        if round == LAST {
            break;
        }
        tokio::task::yield_now().await;
    };
    let write_rest = async {
        for round in 1..=LAST {
            write(round).await.unwrap();
        }
    };
    tokio::join!(write_rest, read(Scan::first("row/", 9)), read(Scan::last("row/", 9)));
}

async fn a_watch_ends_when_its_key_changes(store: &dyn Store) {
    let mut seen = None;
    for change in [put("key", "1"), put("key", "1"), delete("key"), count("key", 1, None)] {
        let mut watch = pin!(store.watch("key", seen));
        assert!(poll!(&mut watch).is_pending());
        store.commit(commit([put("key2", "")])).await.unwrap();
        assert!(poll!(&mut watch).is_pending());
        store.commit(commit([change])).await.unwrap();
        watch.await.unwrap();
        store.watch("key", seen).await.unwrap();
        seen = store.get("key").await.unwrap().map(|entry| entry.version);
    }
}

async fn a_dropped_commit_lands_whole_or_not_at_all(store: &dyn Store) {
    let commits = (0..20).map(|n| commit([put(format!("n/{n}"), patterned_bytes(n * 4000, 0)), count("sum", 1, None)]));
    let commits: Vec<_> = commits.collect();
    for commit in &commits {
        let _ = poll!(store.commit(commit.clone()));
        tokio::task::yield_now().await;
    }
    for (n, commit) in commits.into_iter().enumerate() {
        store.commit(commit).await.unwrap();
        assert!(read_value(store, &format!("n/{n}")).await == Some(patterned_bytes(n * 4000, 0)));
    }
    assert_eq!(read_counter(store, "sum").await, 20);
}

async fn oversized_calls_are_refused(store: &dyn Store) {
    for write in [put("", ""), put("k".repeat(MAX_KEY_BYTES + 1), ""), put("k", vec![0; MAX_TRANSFER_BYTES])] {
        assert!(matches!(store.commit(commit([write])).await, Err(StoreError::Unavailable { .. })));
    }
    assert_eq!(store.scan(Scan::first("", 1)).await, Ok(Vec::new()));
    assert_eq!(store.get("").await, Ok(None));
}

async fn only_live_processes_are_alive(store: &dyn Store) {
    assert_eq!(store.is_alive(store.process()).await, Ok(true));
    assert_eq!(store.is_alive(ProcessId(Uuid::new_v4())).await, Ok(false));
}
