//! Tests of handing a home over, and of knowing which processes are alive. Two openings in one process share a home as
//! two processes do.

use std::{fs, os::unix::fs::PermissionsExt, pin::pin, time::Duration};

use futures::{future::join_all, poll};
use melra_core::store::{Store, StoreError};
use melra_store::{LocalStore, Tuning};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use crate::{fixture::*, processes::without_timeout};

#[tokio::test]
async fn a_watch_outlasts_the_timeout_and_its_holder() {
    let home = TestHome::new();
    let holder = home.holder().await;
    let timeout = Duration::from_secs(2);
    let watcher = home.open_with(Tuning { patience: timeout, ..Tuning::default() });
    let mut watch = pin!(watcher.watch("key", None));
    assert!(tokio::time::timeout(timeout + timeout / 4, &mut watch).await.is_err());
    holder.close().await;
    home.open().commit(commit([put("key", "")])).await.unwrap();
    assert_eq!(with_timeout(watch).await, Ok(()));
}

#[tokio::test]
async fn closing_finishes_commits_under_way_and_refuses_later_calls() {
    for as_guest in [false, true] {
        let home = TestHome::new();
        let _holder = if as_guest { Some(home.holder().await) } else { None };
        let store = home.open();
        let mut commits = pin!(join_all((0..20).map(|_| store.commit(commit([count("sum", 1, None)])))));
        assert!(poll!(&mut commits).is_pending());
        let (outcomes, watch, ()) = tokio::join!(commits, store.watch("quiet", None), store.close());
        assert!(outcomes.iter().all(Result::is_ok));
        for late in [watch, store.get("sum").await.map(drop), store.commit(commit([])).await.map(drop)] {
            assert!(matches!(late, Err(StoreError::Unavailable { .. })));
        }
        assert_eq!(read_counter(&home.open(), "sum").await, 20);
    }
}

#[tokio::test]
async fn dropping_a_store_hands_the_home_over_with_its_commit_ids() {
    let home = TestHome::new();
    let holder = home.holder().await;
    let guest = home.guest().await;
    let once = commit([count("sum", 1, None)]);
    let version = holder.commit(once.clone()).await.unwrap();
    drop(holder);
    wait_until(async || guest.is_holder().await.unwrap()).await;
    assert_eq!(guest.commit(once).await, Ok(version));
    assert_eq!(read_counter(&guest, "sum").await, 1);
}

#[tokio::test]
async fn a_home_with_a_long_path_is_shared_on_a_private_socket() {
    let home = TestHome::named(&["a long way down"; 20].join("/"));
    let holder = home.holder().await;
    home.guest().await.commit(commit([put("key", "far")])).await.unwrap();
    assert_eq!(read_value(&holder, "key").await.unwrap(), b"far");
    assert_eq!(fs::metadata(home.join("run/store.sock")).unwrap().permissions().mode() & 0o777, 0o600);
}

/// Builds the first message on the store's socket, as process 77 would send it, with 32 zero bytes at the end.
fn greeting(protocol: u32) -> Vec<u8> {
    [&protocol.to_be_bytes()[..], &77_u32.to_be_bytes(), &[0; 32]].concat()
}

#[tokio::test]
async fn a_holder_hangs_up_on_a_guest_without_the_key() {
    let home = TestHome::new();
    let holder = home.holder().await;
    let mut keyless_guest = UnixStream::connect(home.join("run/store.sock")).await.unwrap();
    keyless_guest.write_all(&[greeting(2), vec![0; 32]].concat()).await.unwrap();
    let mut received = Vec::new();
    with_timeout(keyless_guest.read_to_end(&mut received)).await.unwrap();
    assert_eq!(received.len(), 40 + 32, "only a greeting and a proof");
    assert_eq!(holder.get("key").await, Ok(None));
}

#[tokio::test]
async fn a_guest_refuses_a_holder_with_another_key_or_protocol() {
    for (protocol, expected_error) in
        [(2, "payload_key_mismatch: process 77"), (3, "process 77 speaks store protocol 3")]
    {
        let home = TestHome::new();
        home.open().close().await;
        let lock = fs::File::create(home.join("run/holder.lock")).unwrap();
        lock.lock().unwrap();
        let listener = UnixListener::bind(home.join("run/store.sock")).unwrap();
        tokio::spawn(async move {
            while let Ok((mut guest, _)) = listener.accept().await {
                let _ = guest.write_all(&[greeting(protocol), vec![0; 32]].concat()).await;
                let _ = guest.read_to_end(&mut Vec::new()).await;
            }
        });
        let error = home.open().get("key").await.unwrap_err().to_string();
        assert!(error.contains(expected_error), "{error}");
    }
}

#[tokio::test]
async fn a_holder_that_timed_out_is_not_waited_for_again_until_it_answers() {
    let home = TestHome::new();
    home.holder().await.close().await;
    let lock = fs::File::create(home.join("run/holder.lock")).unwrap();
    lock.lock().unwrap();
    let silent_holder = UnixListener::bind(home.join("run/store.sock")).unwrap();

    let unresponsive = Err(StoreError::Unresponsive { pid: std::process::id() });
    let first = home.open_with(Tuning { patience: Duration::from_millis(300), ..Tuning::default() });
    assert_eq!(first.get("key").await, unresponsive);
    let second = home.open_with(without_timeout());
    assert_eq!(with_timeout(second.get("key")).await, unresponsive);

    drop(silent_holder);
    lock.unlock().unwrap();
    assert_eq!(second.get("key").await, Ok(None));
    assert_eq!(first.get("key").await, Ok(None));
    assert!(!home.join("run/holder.unresponsive").exists());
}

#[tokio::test]
async fn a_duplicate_of_the_liveness_lock_keeps_a_process_alive() {
    let home = TestHome::new();
    let observer = home.open();
    let store = home.open();
    let process = store.process();
    let guard = store.liveness_lock().try_clone().unwrap();
    store.close().await;
    drop(store);
    assert_eq!(observer.is_alive(process).await, Ok(true));
    drop(guard);
    wait_until(async || !observer.is_alive(process).await.unwrap()).await;
    assert_eq!(files_in(&home.join("run/processes")).len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn sweeps_by_newcomers_never_declare_one_another_dead() {
    let home = TestHome::new();
    let observer = home.holder().await;
    let arrive = |_| {
        let path = home.path.clone();
        tokio::spawn(async move { LocalStore::open(&path, None).unwrap() })
    };
    for _ in 0..10 {
        for store in join_all((0..16).map(arrive)).await {
            assert_eq!(observer.is_alive(store.as_ref().unwrap().process()).await, Ok(true));
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_command_inherits_no_descriptor() {
    let home = TestHome::new();
    let _stores = (home.holder().await, home.guest().await);
    let listing = tokio::process::Command::new("ls").args(["-l", "/proc/self/fd/"]).output().await.unwrap();
    let listing = String::from_utf8_lossy(&listing.stdout);
    assert!(listing.contains("pipe:") && !listing.contains(home.path.to_str().unwrap()), "{listing}");
}
