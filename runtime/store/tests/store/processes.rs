//! Tests with real processes that are killed, frozen, or come and go.

use std::{cell::Cell, collections::BTreeSet, fs, time::Duration};

use futures::{FutureExt, future::join_all};
use melra_core::store::{Scan, Store, StoreError};
use melra_store::Tuning;

use crate::{
    child::{Child, play_role_if_child, tallied_commit},
    fixture::*,
};

/// Asserts that every acknowledged row is there and whole, and that every row was counted and chained exactly once.
pub(crate) async fn assert_tally(store: &dyn Store, acknowledged: &[String]) {
    let mut keys = BTreeSet::new();
    loop {
        let page = store.scan(Scan { after: keys.last().cloned(), ..Scan::first("row/", 500) }).await.unwrap();
        if page.is_empty() {
            break;
        }
        assert!(page.iter().all(|(_, entry)| entry.value == patterned_bytes(entry.value.len(), 0)));
        keys.extend(page.into_iter().map(|(key, _)| key));
    }
    let lost: Vec<_> = acknowledged.iter().filter(|key| !keys.contains(*key)).collect();
    assert!(!acknowledged.is_empty() && lost.is_empty(), "lost {lost:?} of {}", acknowledged.len());
    assert_eq!(read_counter(store, "tally").await, keys.len() as i64);
    let mut entries = read_chain(store).await;
    entries.sort();
    assert!(entries.iter().eq(keys.iter().map(String::as_bytes)));
}

/// Commits until `done` is set, and returns the keys. Any error fails the test.
pub(crate) async fn commit_until(store: &dyn Store, done: &Cell<bool>) -> Vec<String> {
    let write = async |length| {
        let mut keys = Vec::new();
        while !done.get() {
            let key = format!("row/{}", uuid::Uuid::new_v4());
            store.commit(tallied_commit(&key, length)).await.unwrap();
            keys.push(key);
        }
        keys
    };
    join_all([50, 700, 5000].map(write)).await.concat()
}

#[tokio::test]
async fn a_process_is_alive_until_it_is_killed() {
    play_role_if_child().await;
    let home = TestHome::new();
    let store = home.holder().await;
    let mut child = Child::spawn(&home, "idle");
    let process = child.next_message().await.unwrap().parse().unwrap();
    assert_eq!(store.is_alive(process).await, Ok(true));
    child.freeze();
    assert_eq!(store.is_alive(process).await, Ok(true));
    child.kill().await;
    wait_until(async || !store.is_alive(process).await.unwrap()).await;
}

#[tokio::test]
async fn killing_the_holder_loses_nothing_repeats_nothing_and_fails_no_guest() {
    let home = TestHome::new();
    let mut rng = SeededRng(7);
    let mut acknowledged = Vec::new();
    for _ in 0..12 {
        let mut holder = Child::spawn(&home, "load");
        holder.next_message().await;
        acknowledged.push(holder.next_message().await.unwrap());
        let guests = [home.guest().await, home.guest().await];
        let done = Cell::new(false);
        let kill = async {
            for _ in 0..rng.below(60) {
                acknowledged.push(holder.next_message().await.unwrap());
            }
            acknowledged.extend(holder.kill().await);
            done.set(true);
        };
        let (keys, ()) = tokio::join!(join_all(guests.iter().map(|guest| commit_until(guest, &done))), kill);
        acknowledged.extend(keys.concat());
        join_all(guests.iter().map(|guest| guest.close())).await;
    }
    let store = home.holder().await;
    assert_tally(&store, &acknowledged).await;
}

#[tokio::test]
async fn a_kill_during_open_harms_neither_a_new_home_nor_an_old_one() {
    let mut rng = SeededRng(11);
    for _ in 0..5 {
        let home = TestHome::new();
        let mut acknowledged = Vec::new();
        for _ in 0..8 {
            let mut child = Child::spawn(&home, "load");
            child.next_message().await;
            // Picks the moment of the kill; nothing waits on it.
            tokio::time::sleep(Duration::from_millis(rng.below(50) as u64)).await;
            acknowledged.extend(child.kill().await);
        }
        acknowledged.extend(Child::spawn(&home, "commit-once").finish().await);
        assert_tally(&home.open(), &acknowledged).await;
    }
}

#[tokio::test]
async fn processes_that_come_and_go_see_no_errors_from_the_first_moment_of_a_home() {
    let home = TestHome::new();
    let run_children = async |_| {
        let mut keys = Vec::new();
        for _ in 0..8 {
            keys.extend(Child::spawn(&home, "commit-once").finish().await);
        }
        keys
    };
    let acknowledged = join_all((0..8).map(run_children)).await.concat();
    let store = home.open();
    assert_tally(&store, &acknowledged).await;
    assert_eq!(read_counter(&store, "tally").await, 64);
    wait_until(async || files_in(&home.join("run/processes")).len() == 1).await;
}

/// Limits under which a call that fails cannot have waited for the timeout.
pub(crate) fn without_timeout() -> Tuning {
    Tuning { patience: Duration::from_secs(3600), ..Tuning::default() }
}

#[tokio::test]
async fn a_frozen_holder_is_named_and_forgiven() {
    let home = TestHome::new();
    let mut holder = Child::spawn(&home, "idle");
    holder.next_message().await;
    // Only Linux shows that a process is stopped.
    let patience = if cfg!(target_os = "linux") { without_timeout().patience } else { Duration::from_secs(1) };
    let tuning = Tuning { patience, ..Tuning::default() };
    let connected = home.open_with(tuning);
    wait_until(async || connected.is_holder().await == Ok(false)).await;

    holder.freeze();
    let latecomer = home.open_with(tuning);
    let unconfirmed = commit([count("sum", 1, None)]);
    let outcomes =
        tokio::join!(connected.commit(unconfirmed.clone()), connected.watch("key", None), latecomer.get("key"));
    let frozen = StoreError::Unresponsive { pid: holder.pid() };
    assert_eq!(outcomes, (Err(frozen.clone()), Err(frozen.clone()), Err(frozen.clone())));
    if cfg!(target_os = "linux") {
        assert_eq!(connected.get("key").now_or_never(), Some(Err(frozen.clone())), "a later call waits for nothing");
        // The holder could have been stopped before it had a socket.
        let socket = home.join("run/store.sock");
        fs::rename(&socket, home.join("run/away")).unwrap();
        assert_eq!(with_timeout(home.open_with(tuning).get("key")).await, Err(frozen));
        fs::rename(home.join("run/away"), &socket).unwrap();
    }

    holder.thaw();
    connected.commit(unconfirmed).await.unwrap();
    assert_eq!(read_counter(&latecomer, "sum").await, 1);
}

#[tokio::test]
async fn a_brief_stop_of_the_holder_fails_no_call() {
    let home = TestHome::new();
    let mut holder = Child::spawn(&home, "idle");
    holder.next_message().await;
    let guest = home.guest().await;
    for _ in 0..20 {
        holder.freeze();
        let latecomer = home.open();
        let resume = async {
            // This is the length of the stop; nothing waits on it.
            tokio::time::sleep(Duration::from_millis(30)).await;
            holder.thaw();
        };
        assert_eq!(tokio::join!(guest.get("key"), latecomer.get("key"), resume), (Ok(None), Ok(None), ()));
    }
}

#[tokio::test]
async fn a_failed_write_is_full_and_the_store_recovers_by_itself() {
    let home = TestHome::new();
    let acknowledged = Child::spawn(&home, "exceed-file-size-limit").finish().await;
    assert_tally(&home.open(), &acknowledged).await;
}
