//! Opens one session with the database: connects, checks or creates the store, and prepares the statements.

use std::{sync::Arc, time::Duration};

use futures::future::poll_fn;
use melra_core::{id::ProcessId, store::StoreError};
use tokio::sync::OnceCell;
use tokio_postgres::{AsyncMessage, Client, Error, GenericClient, Statement, error::SqlState, types::Oid};
use tokio_util::sync::CancellationToken;

use super::{address::Address, notifications};
use crate::{
    home::{FORMAT_VERSION, require_supported_format},
    key::HomeKey,
    watchers::Watchers,
};

/// How long the first connection to a database may take.
pub(super) const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// The SQL that takes the write lock that all machines share, which `melra.commit` takes too. Its key has two numbers,
/// so it never collides with the lock that shows a process to be alive, whose key has one. The first number is "melr"
/// in ASCII.
pub(super) const TAKE_WRITE_LOCK: &str = "select pg_advisory_xact_lock(1835363442, 0)";

/// The SQL that creates the function `melra.commit`.
pub(super) const COMMIT_FUNCTION: &str = include_str!("commit.sql");

/// These settings override the server's defaults, so that a dead machine is noticed after 25 s, an idle machine is
/// never cut off, a commit is on disk before it is acknowledged, and a query plan made while the tables were small uses
/// their indexes.
const SESSION_SETTINGS: &str = "
    set tcp_keepalives_idle = 10; set tcp_keepalives_interval = 5; set tcp_keepalives_count = 3;
    set tcp_user_timeout = 25000; set default_transaction_isolation = 'read committed';
    set plan_cache_mode = force_generic_plan; set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;
    select set_config('idle_session_timeout', '0', false) where current_setting('idle_session_timeout', true) <> '0';
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'";

/// One connection that holds this process's liveness lock, with its prepared statements.
pub(super) struct Session {
    pub(super) client: Client,
    pub(super) get: Statement,
    pub(super) scan_ascending: Statement,
    pub(super) scan_descending: Statement,
    pub(super) commit: Statement,
    /// This cell is set once the session has subscribed to notifications.
    listening: OnceCell<()>,
}

/// What the table `melra.store` says about the store.
pub(super) struct StoreMetadata {
    /// Whether the store has an earlier format than this build writes.
    pub(super) needs_upgrade: bool,
    /// The machine whose home was copied into this store, if any. Records that name no machine belong to that one.
    pub(super) founder: Option<String>,
    /// The id of the table itself, which changes if the store is dropped and created again.
    pub(super) table_id: Oid,
}

/// Connects to the database, and starts the Tokio task that drives the connection and passes notifications to
/// `watchers`.
///
/// When the connection ends, `ended` is cancelled and every watcher is woken, since a watcher may miss notifications
/// from then on.
pub(super) async fn connect(
    address: &Address,
    watchers: Arc<Watchers>,
    ended: CancellationToken,
) -> Result<Client, StoreError> {
    let connected = address.config.connect(address.tls.clone()).await;
    let (client, mut connection) = connected.map_err(|error| address.connect_error(&error))?;
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message {
                notifications::wake_watchers(notification.payload(), &watchers);
            }
        }
        drop(connection);
        ended.cancel();
        watchers.wake_all();
    });
    client.batch_execute(SESSION_SETTINGS).await.map_err(|error| address.query_error(&error))?;
    Ok(client)
}

/// Reads the store's metadata, and checks its format and key. Returns `None` if the database has no store.
pub(super) async fn read_metadata(
    client: &Client,
    address: &Address,
    key: &HomeKey,
) -> Result<Option<StoreMetadata>, StoreError> {
    let query_error = |error| address.query_error(&error);
    let row = match client.query_typed_one("select tableoid, * from melra.store", &[]).await {
        Ok(row) => row,
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => return Ok(None),
        Err(error) => return Err(query_error(error)),
    };

    let format: i32 = row.try_get("format").map_err(query_error)?;
    require_supported_format(format.unsigned_abs())?;
    let fingerprint: &str = row.try_get("key_check").map_err(query_error)?;
    if fingerprint != key.fingerprint() {
        let detail =
            format!("{address} needs the key it was created with; give every machine that key in MELRA_PAYLOAD_KEY");
        return Err(StoreError::KeyMismatch { detail });
    }

    let founder = row.try_get("founder").map_err(query_error)?;
    let table_id = row.try_get("tableoid").map_err(query_error)?;
    Ok(Some(StoreMetadata { needs_upgrade: format.unsigned_abs() < FORMAT_VERSION, founder, table_id }))
}

/// Creates the store in one transaction. If many processes do this at once, all but one get `DUPLICATE_TABLE`.
pub(super) async fn create_store(client: &impl GenericClient, key: &HomeKey) -> Result<(), Error> {
    let schema = include_str!("schema.sql");
    let fingerprint = key.fingerprint();
    let insert = format!("insert into melra.store values ({FORMAT_VERSION}, '{fingerprint}')");
    client.batch_execute(&format!("{TAKE_WRITE_LOCK}; {schema} {COMMIT_FUNCTION} {insert}")).await
}

/// Creates the store. It is no error if another process does so first.
pub(super) async fn create_store_if_absent(
    client: &Client,
    address: &Address,
    key: &HomeKey,
) -> Result<(), StoreError> {
    match create_store(client, key).await {
        Err(error) if error.code() != Some(&SqlState::DUPLICATE_TABLE) => Err(address.query_error(&error)),
        _ => Ok(()),
    }
}

/// Returns the key of the advisory lock that `process` holds while it is alive.
pub(super) fn liveness_lock_id(process: ProcessId) -> i64 {
    let (high, low) = process.0.as_u64_pair();
    (high ^ low).cast_signed()
}

/// Ends the server's half of this process's previous session. The server may not know yet that the connection was cut.
pub(super) async fn terminate_previous(client: &Client, process: ProcessId) -> Result<(), Error> {
    let sql = "select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory' \
        and mode = 'ExclusiveLock' and objsubid = 1 and (classid::int8 << 32 | objid::int8) = $1";
    client.execute(sql, &[&liveness_lock_id(process)]).await?;
    Ok(())
}

/// Returns an SQL condition that fails its statement, before anything is read or written, if the store was replaced.
///
/// A prepared statement finds its tables by name, so it would otherwise go on in the new store. Plain SQL can raise an
/// error only by a division by zero.
fn same_store_condition(table_id: Oid) -> String {
    format!("1 / coalesce(to_regclass('melra.store')::oid = '{table_id}'::oid, false)::int = 1")
}

/// Returns whether a statement failed because the store was dropped, or because of [`same_store_condition`].
pub(super) fn is_store_gone(error: &Error) -> bool {
    let codes = [SqlState::DIVISION_BY_ZERO, SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_TABLE];
    error.code().is_some_and(|code| codes.contains(code))
}

impl Session {
    /// Takes the liveness lock of `process`, and prepares the statements.
    ///
    /// Waiting for that lock ensures that nothing which an earlier session of the process sent is applied afterwards.
    pub(super) async fn begin(client: Client, process: ProcessId, table_id: Oid) -> Result<Self, Error> {
        let lock_sql = format!("select pg_advisory_lock('{}'::int8)", liveness_lock_id(process));
        let same_store = same_store_condition(table_id);
        let get_sql = format!("select version, value from melra.records where {same_store} and key = $1");
        let range_sql = format!(
            "select key, version, value from melra.records where {same_store} and key >= $1 and key < $2 order by key"
        );
        let ascending_sql = format!("{range_sql} limit $3");
        let descending_sql = format!("{range_sql} desc limit $3");
        let commit_call = "melra.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";
        let commit_sql = format!("select * from {commit_call} where {same_store}");

        let ((), get, scan_ascending, scan_descending, commit) = tokio::try_join!(
            client.batch_execute(&lock_sql),
            client.prepare(&get_sql),
            client.prepare(&ascending_sql),
            client.prepare(&descending_sql),
            client.prepare(&commit_sql),
        )?;
        Ok(Self { client, get, scan_ascending, scan_descending, commit, listening: OnceCell::new() })
    }

    /// Subscribes the session to notifications, once. This is put off until the first watch, because a listener is
    /// woken by every commit of every machine.
    pub(super) async fn listen_for_commits(&self) -> Result<(), Error> {
        self.listening.get_or_try_init(|| self.client.batch_execute("listen melra")).await?;
        Ok(())
    }
}
