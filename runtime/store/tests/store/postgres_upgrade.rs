//! Tests of the upgrade of a PostgreSQL store from format 1, on a database that the released melra wrote.

use futures::future::join_all;
use melra_core::store::Store;
use melra_store::{LocalStore, PostgresStore, copy_to_postgres};
use tokio_postgres::{Client, NoTls, error::SqlState};

use crate::{
    cluster::{Database, PASSWORD},
    fixture::*,
    postgres::{KEY, open},
};

/// How a process of the released version shows that it is alive.
const TAKE_LIVENESS_LOCK: &str = "select pg_advisory_lock(-81985529216486895)";
/// How a process of the released version sends a commit, here one that puts the key `old`.
const OLD_COMMIT: &str = "select * from melra.commit('{b,p,z}', '{id,old,z}', '{x,x,x}', '{0,0,0}', '{0,0,0}', \
    '{0,0,0}', '', '', '')";

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

fn format_of(database: &Database) -> String {
    database.sql("select format from melra.store")
}

fn all_records(database: &Database) -> String {
    database.sql("select * from melra.records order by key")
}

async fn refusal(url: &str) -> String {
    PostgresStore::open(url, Some(KEY), "here").await.unwrap_err().to_string()
}

/// Waits until this many sessions of the database wait for a lock.
async fn await_waiters(database: &Database, count: &str) {
    let sql = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    wait_until(async || database.sql(sql) == count).await;
}

#[tokio::test]
async fn machines_that_start_at_once_upgrade_it_once_and_change_no_record() {
    let database = Database::released();
    let url = database.url();
    let records = all_records(&database);
    let last_version: u64 = database.sql("select max(version) from melra.records").parse().unwrap();
    // These locks are not a melra process's, so they hold nothing up.
    let other_program = connect(&url).await;
    other_program
        .batch_execute("select pg_advisory_lock(7), pg_advisory_lock(-7), pg_advisory_lock(1, 2)")
        .await
        .unwrap();

    let stores = join_all((0..6).map(|_| open(&url))).await;
    assert_eq!((format_of(&database), all_records(&database)), ("2".into(), records));
    let entries = read_chain(&stores[0]).await.len();
    assert!(stores[1].commit(commit([append("new")])).await.unwrap().0 > last_version);
    assert_eq!(read_chain(&stores[2]).await.len(), entries + 1);

    let created = Database::new();
    open(&created.url()).await;
    let objects = "select relname::text from pg_class where relnamespace = 'melra'::regnamespace union all \
        select pg_get_functiondef(oid) from pg_proc where pronamespace = 'melra'::regnamespace order by 1";
    assert_eq!(database.sql(objects), created.sql(objects));
}

#[tokio::test]
async fn it_is_refused_while_an_older_process_has_a_session() {
    let database = Database::released();
    let older = connect(&(database.url() + "?application_name=older")).await;
    older.batch_execute(TAKE_LIVENESS_LOCK).await.unwrap();
    let message = refusal(&database.url()).await;
    assert!(message.contains("older from 127.0.0.1") && message.contains("stop every older melra"), "{message}");
    older.batch_execute(OLD_COMMIT).await.unwrap();

    older.batch_execute("select pg_advisory_unlock_all()").await.unwrap();
    assert_eq!(read_value(&open(&database.url()).await, "old").await, Some("x".into()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_older_process_that_slips_in_during_the_upgrade_cannot_commit() {
    let database = Database::released();
    let url = database.url();
    let older = connect(&url).await;
    older.batch_execute(OLD_COMMIT).await.unwrap();
    let records = all_records(&database);

    // The write lock is granted in order of asking, so the old function begins before the upgrade and goes on after it.
    let blocker = connect(&url).await;
    blocker.batch_execute("select pg_advisory_lock(1835363442, 0)").await.unwrap();
    let opening = tokio::spawn(async move { open(&url).await });
    await_waiters(&database, "1").await;
    let second_commit = OLD_COMMIT.replace("id,old", "id2,late");
    let committing =
        tokio::spawn(
            async move { [older.batch_execute(&second_commit).await, older.batch_execute(&second_commit).await] },
        );
    await_waiters(&database, "2").await;
    drop(blocker);

    opening.await.unwrap();
    let codes = committing.await.unwrap().map(|result| result.unwrap_err().code().cloned());
    assert_eq!(codes, [Some(SqlState::UNDEFINED_TABLE), Some(SqlState::UNDEFINED_FUNCTION)]);
    assert_eq!(all_records(&database), records);
}

#[tokio::test]
async fn an_upgrade_that_is_cut_off_halfway_leaves_format_1_whole() {
    let database = Database::released();
    // This makes the session end at the upgrade's last statement.
    database.sql(
        "create function die() returns trigger language plpgsql as \
        'begin perform pg_terminate_backend(pg_backend_pid()); perform pg_sleep(60); end'; \
        create trigger die before update on melra.store execute function die()",
    );
    assert!(refusal(&database.url()).await.starts_with("store_unavailable"));
    assert_eq!(format_of(&database), "1");
    database.sql(OLD_COMMIT);

    database.sql("drop function die cascade");
    assert_eq!(read_value(&open(&database.url()).await, "old").await, Some("x".into()));
}

#[tokio::test]
async fn a_role_that_may_not_upgrade_is_told_who_may_and_keeps_its_rights_afterwards() {
    let database = Database::released();
    database.sql(&format!(
        "create role worker login password '{PASSWORD}'; grant usage on schema melra to worker; \
        grant select, insert, update, delete on all tables in schema melra to worker; \
        grant usage on all sequences in schema melra to worker"
    ));
    let worker_url = database.url().replace("//melra:", "//worker:");
    let message = refusal(&worker_url).await;
    assert!(message.ends_with("as the role that owns the schema melra"), "{message}");
    assert_eq!(format_of(&database), "1");

    open(&database.url()).await;
    open(&worker_url).await.commit(commit([put("key", ""), append("entry")])).await.unwrap();
}

#[tokio::test]
async fn a_copy_upgrades_an_empty_store_and_leaves_a_used_one_alone() {
    let database = Database::released();
    let home = TestHome::new();
    let local = LocalStore::open(&home.path, Some(KEY)).unwrap();
    local.commit(commit([put("key", "")])).await.unwrap();
    copy_to_postgres(&local, &database.url(), "here").await.unwrap_err();
    assert_eq!(format_of(&database), "1");

    database.sql("delete from melra.records");
    assert_eq!(copy_to_postgres(&local, &database.url(), "here").await.unwrap().records, 1);
    assert_eq!(format_of(&database), "2");
}
