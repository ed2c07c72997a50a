//! [`PostgresStore`], the `Store` that many machines share. Those machines are called a fleet.

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use melra_core::{
    id::ProcessId,
    location::Host,
    store::{Commit, Entry, Order, Scan, Store, StoreError, Version},
};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_postgres::{
    Error, Row,
    types::{ToSql, Type},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use uuid::Uuid;

use super::{
    address::Address,
    connection::{CALL_TIMEOUT, Connection},
    notifications,
    session::{self, OPEN_TIMEOUT, Session},
    upgrade,
    writer::{self, CommitJob},
};
use crate::{
    error::store_closed,
    footprint::Footprint,
    key::HomeKey,
    request::{MAX_TRANSFER_BYTES, check_commit_limits, check_scan_limits, check_transfer_size, row_size},
    timeouts::with_timeout,
    watchers::Watchers,
};

/// How long closing waits for the server to release this process's lock.
const UNLOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// The store in a PostgreSQL database, as one process of a fleet sees it.
pub struct PostgresStore {
    connection: Arc<Connection>,
    host: Host,
    writer_queue: mpsc::Sender<CommitJob>,
    /// The commits that `close` must wait for.
    commits_in_flight: TaskTracker,
}

/// What opening does if the database has no store yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfMissing {
    Create,
    ReturnNone,
}

impl PostgresStore {
    /// Opens the store in the database at `url`, creating it if need be, for a process on the machine named `host`.
    /// `key` is the value of `MELRA_PAYLOAD_KEY`.
    pub async fn open(url: &str, key: Option<&str>, host: &str) -> Result<Self, StoreError> {
        let store = Self::start(url, key, host, IfMissing::Create).await?;
        store.ok_or_else(|| StoreError::Damaged { detail: "the database's store was removed as it was made".into() })
    }

    /// Opens the store as [`PostgresStore::open`] does, but creates nothing and returns `None` if there is no store.
    pub async fn open_existing(url: &str, key: Option<&str>, host: &str) -> Result<Option<Self>, StoreError> {
        Self::start(url, key, host, IfMissing::ReturnNone).await
    }

    async fn start(
        url: &str,
        key: Option<&str>,
        host: &str,
        if_missing: IfMissing,
    ) -> Result<Option<Self>, StoreError> {
        let address = Address::parse(url)?;
        let key = Arc::new(parse_required_key(key)?);
        let process = ProcessId(Uuid::new_v4());
        let lost = CancellationToken::new();
        let watchers = Arc::new(Watchers::default());

        let open_session = async {
            let client = session::connect(&address, watchers.clone(), lost.clone()).await?;
            let mut metadata = session::read_metadata(&client, &address, &key).await?;
            if metadata.is_none() && if_missing == IfMissing::Create {
                session::create_store_if_absent(&client, &address, &key).await?;
                metadata = session::read_metadata(&client, &address, &key).await?;
            }
            let Some(metadata) = metadata else { return Ok(None) };
            if metadata.needs_upgrade {
                upgrade::upgrade_when_unused(&client, &address).await?;
            }
            let session = Session::begin(client, process, metadata.table_id).await;
            let session = session.map_err(|error| address.query_error(&error))?;
            Ok(Some((metadata, session)))
        };
        let opened = with_timeout(OPEN_TIMEOUT, open_session).await.ok_or_else(|| address.timeout_error())??;
        let Some((metadata, session)) = opened else { return Ok(None) };

        let session = Mutex::new(Some(Arc::new(session)));
        let table_id = metadata.table_id;
        let connection = Arc::new(Connection { address, key, process, table_id, watchers, lost, session });
        // The founder is the machine whose home was copied into this store. It owns the records that name no machine.
        let host = Host { name: host.into(), founder: metadata.founder.as_deref() == Some(host) };
        let writer_queue = writer::start(connection.clone());
        Ok(Some(Self { connection, host, writer_queue, commits_in_flight: TaskTracker::new() }))
    }

    /// Returns the fleet's key, with which callers encrypt and decrypt their records.
    pub fn vault(&self) -> Arc<HomeKey> {
        self.connection.key.clone()
    }

    /// Measures the store at `url`. The path in the result is that URL without its secrets.
    pub async fn footprint(url: &str, key: Option<&str>) -> Result<Footprint, StoreError> {
        let path = Address::parse(url)?.to_string().into();
        // Nothing is committed, so the machine's name does not matter.
        let Some(store) = Self::open_existing(url, key, "").await? else {
            return Ok(Footprint { path, exists: false, bytes: 0 });
        };
        let sql = "select pg_total_relation_size('melra.records') + pg_total_relation_size('melra.commit_ids')";
        let read_size = async move |session: Arc<Session>| session.client.query_typed_one(sql, &[]).await?.try_get(0);
        let bytes: i64 = store.connection.call(read_size).await?;
        Ok(Footprint { path, exists: true, bytes: bytes.cast_unsigned() })
    }

    /// Finishes the commits under way and ends the session. Later calls, and open watches, get `Unavailable`.
    pub async fn close(&self) {
        self.commits_in_flight.close();
        with_timeout(CALL_TIMEOUT, self.commits_in_flight.wait()).await;

        // Unlocking before the connection ends means that whoever comes next already finds this process gone.
        let unlock = async {
            let Some(session) = self.connection.session.lock().await.take() else { return };
            let _ = session.client.batch_execute("select pg_advisory_unlock_all()").await;
        };
        with_timeout(UNLOCK_TIMEOUT, unlock).await;
        // Each open watch reads again, and so finds the store closed.
        self.connection.watchers.wake_all();
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        // The token is taken before the check, so that `close` either waits for this commit or makes it fail.
        let _in_flight = self.commits_in_flight.token();
        if self.commits_in_flight.is_closed() {
            return Err(store_closed());
        }
        check_commit_limits(&commit)?;

        let (reply, reply_receiver) = oneshot::channel();
        let write = async {
            self.writer_queue.send(CommitJob { commit, reply }).await.map_err(|_| store_closed())?;
            reply_receiver.await.map_err(|_| store_closed())?
        };
        // A commit may wait for the group ahead of it, and then for its own.
        with_timeout(2 * CALL_TIMEOUT, write).await.ok_or_else(|| self.connection.address.timeout_error())?
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        check_transfer_size(key.len())?;
        self.connection.call(|session| read_entry(session, key.as_bytes().to_vec())).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        check_scan_limits(&scan)?;
        let ScannedRows { rows, bytes } = self.connection.call(|session| read_range(session, scan.clone())).await?;
        check_transfer_size(bytes)?;
        Ok(rows)
    }

    /// Waits for a notification with the key's tag. Keys can share a tag, so the version is read again each time.
    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        let tag = notifications::tag_of(key);
        let mut subscription = self.connection.watchers.subscribe(&tag);
        let read_version = |session| listen_and_read_version(session, key.as_bytes().to_vec());
        while self.connection.call(read_version).await? == seen {
            subscription.changed().await;
        }
        Ok(())
    }

    /// Vacuums the table. The space is reused, but given back only from the table's end, because rewriting the table
    /// would stop the fleet.
    async fn reclaim(&self) -> Result<(), StoreError> {
        let session = self.connection.current_session().await?.ok_or_else(store_closed)?;
        let vacuumed = session.client.batch_execute("vacuum melra.records").await;
        vacuumed.map_err(|error| self.connection.address.query_error(&error))
    }

    fn process(&self) -> ProcessId {
        self.connection.process
    }

    /// A process is alive while its session holds its advisory lock on the server.
    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        if process == self.connection.process {
            return Ok(true);
        }
        // The probe takes a shared lock, so that probes never mistake one another for the owner.
        let sql = "select not pg_try_advisory_xact_lock_shared($1)";
        let lock_id = session::liveness_lock_id(process);
        let probe = |session: Arc<Session>| async move {
            session.client.query_typed_one(sql, &[(&lock_id, Type::INT8)]).await?.try_get::<_, bool>(0)
        };
        self.connection.call(probe).await
    }

    fn host(&self) -> Option<&Host> {
        Some(&self.host)
    }

    /// Returns once this process's first session has ended. Its lock was then free, so other processes may have taken
    /// this process for dead.
    async fn lost(&self) {
        self.connection.lost.cancelled().await;
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PostgresStore({}, {})", self.connection.address, self.connection.process)
    }
}

/// Parses the fleet's key. It must be given, since the machines share no key file.
fn parse_required_key(text: Option<&str>) -> Result<HomeKey, StoreError> {
    let text = text.ok_or_else(|| StoreError::KeyInvalid {
        detail: "MELRA_STORE needs MELRA_PAYLOAD_KEY, the same on every machine; for a new store, make one with: \
                 openssl rand -base64 32 | tr '+/' '-_' | tr -d '='"
            .into(),
    })?;
    HomeKey::parse(text.as_bytes(), "MELRA_PAYLOAD_KEY")
}

async fn read_entry(session: Arc<Session>, key: Vec<u8>) -> Result<Option<Entry>, Error> {
    let Some(row) = session.client.query_opt(&session.get, &[&key]).await? else { return Ok(None) };
    decode_entry(&row, 0).map(Some)
}

/// Reads the version of `key`, after making sure that the session is notified of later commits.
async fn listen_and_read_version(session: Arc<Session>, key: Vec<u8>) -> Result<Option<Version>, Error> {
    session.listen_for_commits().await?;
    let sql = "select version from melra.records where key = $1";
    let Some(row) = session.client.query_typed_opt(sql, &[(&key, Type::BYTEA)]).await? else { return Ok(None) };
    decode_version(&row, 0).map(Some)
}

/// The rows that a scan read, and their size.
struct ScannedRows {
    rows: Vec<(String, Entry)>,
    bytes: usize,
}

/// Reads the rows of `scan`, but stops once their size is past the limit of a call.
async fn read_range(session: Arc<Session>, scan: Scan) -> Result<ScannedRows, Error> {
    // No text holds the byte 0xff, so `start..end` covers exactly the keys with the prefix.
    let mut start = scan.prefix.as_bytes().to_vec();
    let mut end = [scan.prefix.as_bytes(), &[0xff]].concat();
    if let Some(after) = scan.after {
        match scan.order {
            // The first key that sorts after `after` is `after` with a zero byte added.
            Order::Ascending => start = start.max([after.as_bytes(), &[0]].concat()),
            Order::Descending => end = end.min(after.into_bytes()),
        }
    }
    let statement = match scan.order {
        Order::Ascending => &session.scan_ascending,
        Order::Descending => &session.scan_descending,
    };
    let limit = i64::try_from(scan.limit).unwrap_or(i64::MAX);
    let parameters: [&(dyn ToSql + Sync); 3] = [&start, &end, &limit];
    let mut stream = pin!(session.client.query_raw(statement, parameters).await?);

    let mut rows = Vec::new();
    let mut bytes = 0;
    while bytes <= MAX_TRANSFER_BYTES
        && let Some(row) = stream.try_next().await?
    {
        let key = String::from_utf8_lossy(row.try_get(0)?).into_owned();
        let entry = decode_entry(&row, 1)?;
        bytes += row_size(&key, entry.value.len());
        rows.push((key, entry));
    }
    Ok(ScannedRows { rows, bytes })
}

/// Decodes the version in `version_column` and the value in the column after it.
fn decode_entry(row: &Row, version_column: usize) -> Result<Entry, Error> {
    Ok(Entry { version: decode_version(row, version_column)?, value: row.try_get(version_column + 1)? })
}

fn decode_version(row: &Row, column: usize) -> Result<Version, Error> {
    Ok(Version(row.try_get::<_, i64>(column)?.cast_unsigned()))
}
