//! The store of a fleet, in PostgreSQL.
//!
//! - A process has one connection. It carries every call, and holds the advisory lock that says the process is alive.
//! - A group of commits is one statement, so no lock is held across a round trip.
//! - A call whose connection is cut is sent again in a new one, once the server's half of the old one has ended.

mod address;
mod copy;
mod group;
mod link;
mod news;
mod session;
mod url;
mod writer;

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use melra_core::{
    id::ProcessId,
    place::Host,
    store::{Commit, Entry, Order, Scan, Store, StoreError, Version},
};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_postgres::{
    Error, Row,
    error::SqlState,
    types::{ToSql, Type},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use uuid::Uuid;

pub use self::copy::{Copied, copy};
use self::{
    address::Address,
    link::{Link, PATIENCE},
    session::Session,
};
use crate::{
    Footprint,
    engine::Watchers,
    key::HomeKey,
    patience::within,
    request::{MAX_TRANSFER_BYTES, check_commit, check_transfer, weight},
    sharing::closed,
};

const OPENING_PATIENCE: Duration = Duration::from_secs(10);

pub struct PostgresStore {
    link: Arc<Link>,
    host: Host,
    writer: mpsc::Sender<writer::Job>,
    commits: TaskTracker,
}

impl PostgresStore {
    /// Opens the store in the database at `url`, creating it if need be, for a process on the machine named `host`.
    /// `key` is the value of `MELRA_PAYLOAD_KEY`.
    pub async fn open(url: &str, key: Option<&str>, host: &str) -> Result<Self, StoreError> {
        let store = Self::start(url, key, host, true).await?;
        store.ok_or_else(|| StoreError::Damaged { detail: "the database's store was removed as it was made".into() })
    }

    /// Like [`PostgresStore::open`], but where there is no store yet it creates nothing and returns `None`.
    pub async fn visit(url: &str, key: Option<&str>, host: &str) -> Result<Option<Self>, StoreError> {
        Self::start(url, key, host, false).await
    }

    async fn start(url: &str, key: Option<&str>, host: &str, creates: bool) -> Result<Option<Self>, StoreError> {
        let address = Address::parse(url)?;
        let missing = || StoreError::KeyInvalid {
            detail: "MELRA_STORE needs MELRA_PAYLOAD_KEY, the same on every machine; for a new store, make one with: \
                     openssl rand -base64 32 | tr '+/' '-_' | tr -d '='"
                .into(),
        };
        let key = Arc::new(HomeKey::parse(key.ok_or_else(missing)?.as_bytes(), "MELRA_PAYLOAD_KEY")?);
        let process = ProcessId(Uuid::new_v4());
        let lost = CancellationToken::new();
        let watchers = Arc::new(Watchers::default());
        let opening = async {
            let client = session::connect(&address, watchers.clone(), lost.clone()).await?;
            let mut charter = session::enter(&client, &address, &key).await?;
            if charter.is_none() && creates {
                if let Err(error) = session::create(&client, &key).await
                    && error.code() != Some(&SqlState::DUPLICATE_TABLE)
                {
                    return Err(address.failure(&error));
                }
                charter = session::enter(&client, &address, &key).await?;
            }
            let Some(charter) = charter else { return Ok(None) };
            let session = Session::begin(client, process, charter.table).await;
            Ok(Some((charter, session.map_err(|error| address.failure(&error))?)))
        };
        let opened = within(OPENING_PATIENCE, opening).await.ok_or_else(|| address.silent())??;
        Ok(opened.map(|(charter, session)| {
            let session = Mutex::new(Some(Arc::new(session)));
            let link = Arc::new(Link { address, key, process, table: charter.table, watchers, lost, session });
            let host = Host { name: host.into(), founder: charter.founder.as_deref() == Some(host) };
            Self { writer: writer::start(link.clone()), link, host, commits: TaskTracker::new() }
        }))
    }

    pub fn vault(&self) -> Arc<HomeKey> {
        self.link.key.clone()
    }

    /// Measures the store at `url`. The path is that URL without its secrets.
    pub async fn footprint(url: &str, key: Option<&str>) -> Result<Footprint, StoreError> {
        let path = Address::parse(url)?.to_string().into();
        let Some(store) = Self::visit(url, key, "").await? else {
            return Ok(Footprint { path, exists: false, bytes: 0 });
        };
        let size = "select pg_total_relation_size('melra.records') + pg_total_relation_size('melra.commits')";
        let ask = async move |session: Arc<Session>| session.client.query_typed_one(size, &[]).await?.try_get(0);
        let bytes: i64 = store.link.call(ask).await?;
        Ok(Footprint { path, exists: true, bytes: bytes.cast_unsigned() })
    }

    /// Finishes the commits under way and ends the session. Later calls, and open watches, get `Unavailable`.
    pub async fn close(&self) {
        self.commits.close();
        within(PATIENCE, self.commits.wait()).await;
        // Unlocking first means that whoever comes next already finds this process gone.
        let leaving = async {
            let session = self.link.session.lock().await.take()?;
            session.client.batch_execute("select pg_advisory_unlock_all()").await.ok()
        };
        within(Duration::from_secs(1), leaving).await;
        self.link.watchers.wake_all();
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn commit(&self, commit: Commit) -> Result<Version, StoreError> {
        let _under_way = self.commits.token();
        if self.commits.is_closed() {
            return Err(closed());
        }
        check_commit(&commit)?;
        let (reply, outcome) = oneshot::channel();
        let written = async {
            self.writer.send((commit, reply)).await.map_err(|_| closed())?;
            outcome.await.map_err(|_| closed())?
        };
        // For the group ahead, and then its own.
        within(2 * PATIENCE, written).await.unwrap_or_else(|| Err(self.link.address.silent()))
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        check_transfer(key.len())?;
        let ask = |session: Arc<Session>| {
            let key = key.as_bytes().to_vec();
            async move { session.client.query_opt(&session.get, &[&key]).await?.map(|row| entry(&row, 0)).transpose() }
        };
        self.link.call(ask).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Entry)>, StoreError> {
        check_transfer(scan.prefix.len() + scan.after.as_ref().map_or(0, String::len))?;
        let (rows, bytes) = self.link.call(|session| rows_of(session, scan.clone())).await?;
        check_transfer(bytes).map(|()| rows)
    }

    async fn watch(&self, key: &str, seen: Option<Version>) -> Result<(), StoreError> {
        let tag = news::tag(key);
        let mut subscription = self.link.watchers.subscribe(&tag);
        let look = |session: Arc<Session>| {
            let key = key.as_bytes().to_vec();
            async move {
                session.listen().await?;
                let version = "select version from melra.records where key = $1";
                let row = session.client.query_typed_opt(version, &[(&key, Type::BYTEA)]).await?;
                row.map(|row| row.try_get(0).map(i64::cast_unsigned).map(Version)).transpose()
            }
        };
        while self.link.call(look).await? == seen {
            subscription.changed().await;
        }
        Ok(())
    }

    /// The space is reused, and given back only from the table's end: to rewrite the table would stop the fleet.
    async fn reclaim(&self) -> Result<(), StoreError> {
        let session = self.link.current().await?.ok_or_else(closed)?;
        session.client.batch_execute("vacuum melra.records").await.map_err(|error| self.link.address.failure(&error))
    }

    fn process(&self) -> ProcessId {
        self.link.process
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        // A shared lock, so that probes never mistake one another for the owner.
        let probe = "select not pg_try_advisory_xact_lock_shared($1)";
        let lock = session::lock_of(process);
        let ask = |session: Arc<Session>| async move {
            session.client.query_typed_one(probe, &[(&lock, Type::INT8)]).await?.try_get::<_, bool>(0)
        };
        Ok(process == self.link.process || self.link.call(ask).await?)
    }

    fn host(&self) -> Option<&Host> {
        Some(&self.host)
    }

    async fn lost(&self) {
        self.link.lost.cancelled().await;
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PostgresStore({}, {})", self.link.address, self.link.process)
    }
}

/// The rows and their weight. It stops reading once that is past the limit of a call.
async fn rows_of(session: Arc<Session>, scan: Scan) -> Result<(Vec<(String, Entry)>, usize), Error> {
    // No text holds the byte 0xff.
    let mut from = scan.prefix.as_bytes().to_vec();
    let mut to = [scan.prefix.as_bytes(), &[0xff]].concat();
    match (scan.after, scan.order) {
        (Some(after), Order::Ascending) => from = from.max([after.as_bytes(), &[0]].concat()),
        (Some(after), Order::Descending) => to = to.min(after.into_bytes()),
        (None, _) => {}
    }
    let statement = if scan.order == Order::Ascending { &session.ascending } else { &session.descending };
    let limit = i64::try_from(scan.limit).unwrap_or(i64::MAX);
    let parameters: [&(dyn ToSql + Sync); 3] = [&from, &to, &limit];
    let mut stream = pin!(session.client.query_raw(statement, parameters).await?);
    let mut rows = Vec::new();
    let mut bytes = 0;
    while bytes <= MAX_TRANSFER_BYTES
        && let Some(row) = stream.try_next().await?
    {
        let key = String::from_utf8_lossy(row.try_get(0)?).into_owned();
        let entry = entry(&row, 1)?;
        bytes += weight(&key, entry.value.len());
        rows.push((key, entry));
    }
    Ok((rows, bytes))
}

fn entry(row: &Row, first: usize) -> Result<Entry, Error> {
    Ok(Entry { version: Version(row.try_get::<_, i64>(first)?.cast_unsigned()), value: row.try_get(first + 1)? })
}
