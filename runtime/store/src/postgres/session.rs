//! One connection to the database, admitted to its store.

use std::sync::Arc;

use futures::future::poll_fn;
use melra_core::{id::ProcessId, store::StoreError};
use tokio::sync::OnceCell;
use tokio_postgres::{AsyncMessage, Client, Error, GenericClient, Statement, error::SqlState, types::Oid};
use tokio_util::sync::CancellationToken;

use super::{address::Address, news};
use crate::{
    engine::Watchers,
    home::{FORMAT, require_supported},
    key::HomeKey,
};

/// The lock that `melra.commit` takes. Locks with two numbers never meet those of processes, which have one.
pub(super) const TAKE_TURN: &str = "select pg_advisory_xact_lock(1835363442, 0)";

/// Whatever the server's defaults are: a dead host is noticed after 25 s, a quiet one is never cut off, a commit is on
/// disk before it is acknowledged, and a plan made while the tables were small still uses their indexes.
const SETTINGS: &str = "
    set tcp_keepalives_idle = 10; set tcp_keepalives_interval = 5; set tcp_keepalives_count = 3;
    set tcp_user_timeout = 25000; set default_transaction_isolation = 'read committed';
    set plan_cache_mode = force_generic_plan; set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;
    select set_config('idle_session_timeout', '0', false) where current_setting('idle_session_timeout', true) <> '0';
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'";

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) get: Statement,
    pub(super) ascending: Statement,
    pub(super) descending: Statement,
    pub(super) commit: Statement,
    listening: OnceCell<()>,
}

/// What the store says of itself.
pub(super) struct Charter {
    pub(super) founder: Option<String>,
    /// The number of the table `melra.store`, which a store that is dropped and created again does not keep.
    pub(super) table: Oid,
}

/// Once the connection has ended, `ended` is cancelled and every watcher woken, since news may have been missed.
pub(super) async fn connect(
    address: &Address,
    watchers: Arc<Watchers>,
    ended: CancellationToken,
) -> Result<Client, StoreError> {
    let connected = address.config.connect(address.tls.clone()).await;
    let (client, mut connection) = connected.map_err(|error| address.unreachable(&error))?;
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message {
                news::spread(notification.payload(), &watchers);
            }
        }
        drop(connection);
        ended.cancel();
        watchers.wake_all();
    });
    client.batch_execute(SETTINGS).await.map_err(|error| address.failure(&error))?;
    Ok(client)
}

/// `None` if the database has no store.
pub(super) async fn enter(client: &Client, address: &Address, key: &HomeKey) -> Result<Option<Charter>, StoreError> {
    let failure = |error| address.failure(&error);
    let row = match client.query_typed_one("select tableoid, * from melra.store", &[]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => return Ok(None),
        row => row.map_err(failure)?,
    };
    require_supported(row.try_get::<_, i32>("format").map_err(failure)?.unsigned_abs())?;
    if row.try_get::<_, &str>("key_check").map_err(failure)? != key.check() {
        let detail =
            format!("{address} needs the key it was created with; give every machine that key in MELRA_PAYLOAD_KEY");
        return Err(StoreError::KeyMismatch { detail });
    }
    let founder = row.try_get("founder").map_err(failure)?;
    Ok(Some(Charter { founder, table: row.try_get("tableoid").map_err(failure)? }))
}

/// One transaction. Of many processes that do this at once, all but one get `DUPLICATE_TABLE`.
pub(super) async fn create(client: &impl GenericClient, key: &HomeKey) -> Result<(), Error> {
    let schema = include_str!("schema.sql");
    let check = key.check();
    client.batch_execute(&format!("{TAKE_TURN}; {schema} insert into melra.store values ({FORMAT}, '{check}')")).await
}

pub(super) fn lock_of(process: ProcessId) -> i64 {
    let (high, low) = process.0.as_u64_pair();
    (high ^ low).cast_signed()
}

/// Ends the server's half of this process's last session, which may not know yet that its link is gone.
pub(super) async fn end_earlier(client: &Client, process: ProcessId) -> Result<(), Error> {
    let ending = "select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory' \
        and mode = 'ExclusiveLock' and objsubid = 1 and (classid::int8 << 32 | objid::int8) = $1";
    client.execute(ending, &[&lock_of(process)]).await.map(drop)
}

/// A condition that fails its statement, before anything is read or written, unless the store is still `table`'s.
///
/// A prepared statement finds its tables by name, so it would go on in a new store. Plain SQL cannot raise an error
/// other than by a division by zero.
fn same_store(table: Oid) -> String {
    format!("1 / coalesce(to_regclass('melra.store')::oid = '{table}'::oid, false)::int = 1")
}

/// Whether a statement failed because the store was dropped, or because of [`same_store`].
pub(super) fn is_store_gone(error: &Error) -> bool {
    let codes = [SqlState::DIVISION_BY_ZERO, SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_TABLE];
    error.code().is_some_and(|code| codes.contains(code))
}

impl Session {
    /// Waits for the process's lock, so nothing that an earlier session of it sent can land after this.
    pub(super) async fn begin(client: Client, process: ProcessId, table: Oid) -> Result<Self, Error> {
        let lock = format!("select pg_advisory_lock('{}'::int8)", lock_of(process));
        let same_store = same_store(table);
        let get = format!("select version, value from melra.records where {same_store} and key = $1");
        let range = format!(
            "select key, version, value from melra.records where {same_store} and key >= $1 and key < $2 order by key"
        );
        let ranges = [format!("{range} limit $3"), format!("{range} desc limit $3")];
        let commit = format!("select * from melra.commit($1, $2, $3, $4, $5, $6, $7, $8, $9) where {same_store}");
        let ((), get, ascending, descending, commit) = tokio::try_join!(
            client.batch_execute(&lock),
            client.prepare(&get),
            client.prepare(&ranges[0]),
            client.prepare(&ranges[1]),
            client.prepare(&commit),
        )?;
        Ok(Self { client, get, ascending, descending, commit, listening: OnceCell::new() })
    }

    /// Not before the first watch, since a listener is woken by every commit of the fleet.
    pub(super) async fn listen(&self) -> Result<(), Error> {
        self.listening.get_or_try_init(|| self.client.batch_execute("listen melra")).await.map(drop)
    }
}
