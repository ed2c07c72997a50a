//! Tests of what is particular to the PostgreSQL store, which a fleet shares.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::{FutureExt, future::join_all, poll};
use melra_core::store::{Entry, Scan, Store, StoreError, Version};
use melra_store::{LocalStore, PostgresStore, copy_to_postgres};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    cluster::{Database, PASSWORD, free_port},
    fixture::*,
};

pub(crate) const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8";
const OTHER_KEY: &str = "BAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8";

pub(crate) async fn open(url: &str) -> PostgresStore {
    PostgresStore::open(url, Some(KEY), "here").await.unwrap()
}

#[tokio::test]
async fn processes_that_start_at_once_share_one_chain_and_one_ceiling() {
    let url = Database::new().url();
    assert!(PostgresStore::open_existing(&url, Some(KEY), "here").await.unwrap().is_none());
    let stores = join_all((0..4).map(|_| open(&url))).await;
    let draws = (0..80).map(|n| stores[n % 4].commit(commit([count("drawn", 1, Some(50)), append([n as u8])])));
    assert_eq!(join_all(draws).await.iter().flatten().count(), 50);
    assert_eq!((read_counter(&stores[0], "drawn").await, read_chain(&stores[1]).await.len()), (50, 50));
}

#[tokio::test]
async fn commits_that_go_in_one_group_keep_their_own_versions_and_refusals() {
    let store = open(&Database::new().url()).await;
    let write = |n: usize| {
        let seen = (n % 7 == 3).then_some(Version(u64::MAX >> 1));
        let writes = [put(format!("own/{n}"), ""), put("last", [n as u8]), count("sum", 1, None)];
        store.commit(commit_if(&format!("own/{n}"), seen, writes))
    };
    let mut previous = Version(0);
    for (n, outcome) in join_all((0..30).map(write)).await.into_iter().enumerate() {
        let key = format!("own/{n}");
        let stored = store.get(&key).await.unwrap().map(|entry| entry.version);
        assert_eq!(stored.is_none(), n % 7 == 3);
        assert_eq!(outcome, stored.ok_or(StoreError::Conflict { key }));
        if let Some(version) = stored {
            assert!(version > previous);
            previous = version;
        }
    }
    assert_eq!(store.get("last").await.unwrap(), Some(Entry { version: previous, value: vec![29] }));
    assert_eq!(read_counter(&store, "sum").await, 26);
}

#[tokio::test]
async fn the_ids_of_old_commits_are_forgotten() {
    let database = Database::new();
    let store = open(&database.url()).await;
    for last_version in [1, 19_999, 109_999] {
        database.sql(&format!("select setval('melra.versions', {last_version})"));
        store.commit(commit([put("key", "")])).await.unwrap();
    }
    assert_eq!(database.sql("select version from melra.commit_ids order by 1"), "20000\n110000");
}

#[tokio::test]
async fn a_watch_hears_of_another_process_however_much_it_writes() {
    let url = Database::new().url();
    let watcher = open(&url).await;
    let writer = open(&url).await;
    for (key, others) in [("few", 1), ("many", 2000)] {
        let write = async {
            // Answers come in order, so after these the watch has looked, and waits.
            for _ in 0..3 {
                watcher.get(key).await.unwrap();
            }
            let others = (0..others).map(|n| put(format!("a{n}"), ""));
            writer.commit(commit(others.chain([put(key, "")]))).await.unwrap();
        };
        with_timeout(async { tokio::join!(watcher.watch(key, None), write) }).await.0.unwrap();
    }
}

#[tokio::test]
async fn a_process_is_alive_while_it_has_its_session_and_knows_when_it_has_lost_it() {
    let database = Database::new();
    let other = open(&database.url()).await;
    let store = open(&(database.url() + "?application_name=cut")).await;
    assert_eq!((other.is_alive(store.process()).await, store.lost().now_or_never()), (Ok(true), None));
    database.cut("cut");
    with_timeout(store.lost()).await;
    wait_until(async || other.is_alive(store.process()).await == Ok(false)).await;

    let mut watch = pin!(store.watch("late", None));
    assert!(poll!(&mut watch).is_pending());
    let (watched, late) = with_timeout(async { tokio::join!(watch, store.commit(commit([put("late", "")]))) }).await;
    assert!(watched.is_ok() && late.is_ok() && store.lost().now_or_never().is_some());
    store.close().await;
    assert_eq!(other.is_alive(store.process()).await, Ok(false));
    assert!(matches!(store.get("late").await, Err(StoreError::Unavailable { .. })));
}

/// Forwards connections to `server`. Once `armed` is set, drops the next answer and closes the client's half of that
/// connection, while the server's half stays open.
async fn relay(listener: TcpListener, server: String, armed: Arc<AtomicBool>) {
    loop {
        let mut client = listener.accept().await.unwrap().0;
        let armed = armed.clone();
        let mut upstream = TcpStream::connect(&server).await.unwrap();
        tokio::spawn(async move {
            let mut requests = [0; 4096];
            let mut answers = [0; 4096];
            loop {
                tokio::select! {
                    Ok(read @ 1..) = client.read(&mut requests) => upstream.write_all(&requests[..read]).await.unwrap(),
                    Ok(read @ 1..) = upstream.read(&mut answers) => {
                        if armed.swap(false, Ordering::SeqCst) {
                            break;
                        }
                        client.write_all(&answers[..read]).await.unwrap();
                    }
                    else => return,
                }
            }
            drop(client);
            let _ = upstream.read_to_end(&mut Vec::new()).await;
        });
    }
}

#[tokio::test]
async fn a_commit_whose_answer_is_cut_off_lands_once() {
    let url = Database::new().url();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = url.split(['@', '/']).nth(3).unwrap();
    let armed = Arc::new(AtomicBool::new(false));
    let relayed = url.replace(server, &listener.local_addr().unwrap().to_string());
    tokio::spawn(relay(listener, server.into(), armed.clone()));
    let store = open(&relayed).await;
    armed.store(true, Ordering::SeqCst);
    store.commit(commit_if("sum", None, [count("sum", 1, None), append("once")])).await.unwrap();
    assert_eq!((read_counter(&store, "sum").await, read_chain(&store).await.len()), (1, 1));
    assert!(store.lost().now_or_never().is_some());
}

#[tokio::test]
async fn what_keeps_a_store_shut_is_named_and_the_password_never_is() {
    let database = Database::new();
    let url = database.url();
    open(&url).await;
    let refusal = async |url: &str, key| {
        let message = PostgresStore::open(url, key, "here").await.unwrap_err().to_string();
        assert!(!message.contains(PASSWORD), "{message}");
        message
    };
    let unreachable_url = format!("postgres://melra:{PASSWORD}@127.0.0.1:{}/x", free_port());
    for (url, key, wanted) in [
        (unreachable_url, Some(KEY), "database is running"),
        (url.replace(PASSWORD, &format!("{PASSWORD}x")), Some(KEY), "password authentication failed"),
        (url.replace(PASSWORD, &format!("a@{PASSWORD}")), Some(KEY), "%40"),
        (format!("{url}?{PASSWORD}=1"), Some(KEY), "must look like"),
        (url.replace("postgres:", "mysql:"), Some(KEY), "must look like"),
        (format!("{url}?sslmode=require"), Some(KEY), "certificate"),
        (url.clone(), None, "payload_key_invalid: MELRA_STORE needs MELRA_PAYLOAD_KEY"),
        (url.clone(), Some(OTHER_KEY), "payload_key_mismatch"),
    ] {
        let message = refusal(&url, key).await;
        assert!(message.contains(wanted), "{wanted}: {message}");
    }
    database.sql("update melra.store set format = 3");
    assert!(refusal(&url, Some(KEY)).await.starts_with("store_format_newer"));
}

#[tokio::test]
async fn a_process_does_not_go_on_in_a_store_that_was_dropped_and_created_again() {
    let database = Database::new();
    let old = open(&database.url()).await;
    old.commit(commit([put("key", "old")])).await.unwrap();
    let assert_refuses = async || {
        let committed = old.commit(commit([put("key", "late")])).await.map(drop);
        for answer in [committed, old.get("key").await.map(drop), old.scan(Scan::first("", 1)).await.map(drop)] {
            let message = answer.unwrap_err().to_string();
            assert!(message.contains("was dropped or replaced") && message.ends_with("restart melra"), "{message}");
        }
    };
    database.sql("vacuum full");
    assert_eq!(read_value(&old, "key").await, Some("old".into()));
    database.sql("drop schema melra cascade");
    assert_refuses().await;
    let new = open(&database.url()).await;
    assert_refuses().await;
    assert_eq!(read_value(&new, "key").await, None);
}

#[tokio::test]
async fn tls_works_with_a_named_root() {
    let database = Database::new();
    let store = open(&database.url_with_tls()).await;
    store.commit(commit([put("key", "")])).await.unwrap();
    let sessions = "pg_stat_ssl join pg_stat_activity using (pid) where datname = current_database()";
    assert_eq!(database.sql(&format!("select ssl from {sessions} and application_name = 'melra'")), "t");
}

#[tokio::test]
async fn a_home_at_rest_is_copied_whole_into_an_empty_database() {
    let home = TestHome::new();
    let url = Database::new().url();
    let local = LocalStore::open(&home.path, Some(KEY)).unwrap();
    local.commit(commit((0..600).map(|n| put(format!("n/{n}"), patterned_bytes(n, 1))))).await.unwrap();
    let last = local
        .commit(commit([put("bulk", patterned_bytes(99_000, 0)), count("sum", 4, None), append("a")]))
        .await
        .unwrap();

    let other = LocalStore::open(&home.path, Some(KEY)).unwrap();
    assert!(copy_to_postgres(&local, &url, "here").await.unwrap_err().to_string().contains("another melra process"));
    other.close().await;
    drop(other);
    wait_until(async || local.is_alone()).await;
    assert_eq!(copy_to_postgres(&local, &url, "here").await.unwrap().records, 604);
    assert!(copy_to_postgres(&local, &url, "here").await.unwrap_err().to_string().contains("is not empty"));

    let store = open(&url).await;
    let all = Scan::first("", usize::MAX);
    assert!(store.scan(all.clone()).await.unwrap() == local.scan(all).await.unwrap());
    assert!(store.commit(commit_if("sum", Some(last), [count("sum", 1, None), append("b")])).await.unwrap() > last);
    assert_eq!((read_counter(&store, "sum").await, read_chain(&store).await.len()), (5, 2));
    let elsewhere = PostgresStore::open(&url, Some(KEY), "elsewhere").await.unwrap();
    assert_eq!([&store, &elsewhere].map(|store| store.host().unwrap().founder), [true, false]);
}
