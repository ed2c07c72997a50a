//! Copies a home's records into an empty database, in one transaction: all of them arrive, or none.

use std::pin::pin;

use melra_core::{
    id::CommitId,
    store::{Commit, Entry, Scan, Store, StoreError, Version},
};
use tokio_postgres::{Transaction, binary_copy::BinaryCopyInWriter, types::Type};
use uuid::Uuid;

use super::{
    address::Address,
    session::{self, OPEN_TIMEOUT, TAKE_WRITE_LOCK},
    upgrade,
};
use crate::{error::unavailable, local::LocalStore, timeouts::with_timeout};

const RECORDS_PER_PAGE: usize = 256;
/// A page that is too large is tried again with 16 records, and then with one.
const PAGE_SHRINK_FACTOR: usize = 16;

/// How much a copy into PostgreSQL moved, and where to.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct CopySummary {
    /// The database's URL without its secrets.
    pub to: String,
    pub records: u64,
    /// The total length of the keys and values.
    pub bytes: u64,
}

/// Copies every record of `home` into the empty database at `url`. No other process may have the home open.
///
/// The records keep their versions and their encryption key, and belong from then on to the machine named `host`.
pub async fn copy_to_postgres(home: &LocalStore, url: &str, host: &str) -> Result<CopySummary, StoreError> {
    let address = Address::parse(url)?;
    let key = home.vault();
    let query_error = |error| address.query_error(&error);
    let not_empty = || unavailable(format!("{address} is not empty; copy into a new database"));
    let version = last_version_if_alone(home).await?;

    // The copy watches no key and never reconnects, so the watchers and the token are not used.
    let connect = session::connect(&address, Default::default(), Default::default());
    let mut client = with_timeout(OPEN_TIMEOUT, connect).await.ok_or_else(|| address.timeout_error())??;
    let metadata = match session::read_metadata(&client, &address, &key).await {
        Ok(metadata) => metadata,
        // A store with another key is somebody else's, even if it has no records.
        Err(StoreError::KeyMismatch { .. }) => return Err(not_empty()),
        Err(error) => return Err(error),
    };

    let transaction = client.transaction().await.map_err(query_error)?;
    if metadata.is_none() {
        session::create_store(&transaction, &key).await.map_err(query_error)?;
    }
    transaction.batch_execute(TAKE_WRITE_LOCK).await.map_err(query_error)?;
    let any_record = transaction.query_opt("select from melra.records limit 1", &[]).await.map_err(query_error)?;
    if any_record.is_some() {
        return Err(not_empty());
    }
    if metadata.is_some_and(|metadata| metadata.needs_upgrade) {
        upgrade::upgrade(&transaction).await.map_err(|error| upgrade::upgrade_error(&error, &address))?;
    }

    let summary = copy_records(home, &transaction, &address).await?;
    // Later commits must get higher versions than any that was copied.
    let advance_versions = "select setval('melra.versions', greatest($1, nextval('melra.versions')))";
    transaction.execute(advance_versions, &[&version.0.cast_signed()]).await.map_err(query_error)?;
    transaction.execute("update melra.store set founder = $1", &[&host]).await.map_err(query_error)?;

    // Another process may have opened the home, and committed, during the copy.
    if last_version_if_alone(home).await? != version {
        return Err(home_in_use());
    }
    transaction.commit().await.map_err(query_error)?;
    Ok(summary)
}

/// Streams all records of `home` into the table `melra.records`.
async fn copy_records(
    home: &LocalStore,
    transaction: &Transaction<'_>,
    address: &Address,
) -> Result<CopySummary, StoreError> {
    let query_error = |error| address.query_error(&error);
    let sink = transaction.copy_in("copy melra.records from stdin binary").await.map_err(query_error)?;
    let mut writer = pin!(BinaryCopyInWriter::new(sink, &[Type::BYTEA, Type::INT8, Type::BYTEA]));

    let mut after = None;
    let mut bytes = 0;
    loop {
        let mut page = read_page(home, after).await?;
        for (key, Entry { version, value }) in &page {
            writer.as_mut().write(&[&key.as_bytes(), &version.0.cast_signed(), value]).await.map_err(query_error)?;
            bytes += (key.len() + value.len()) as u64;
        }
        let Some((last_key, _)) = page.pop() else { break };
        after = Some(last_key);
    }
    let records = writer.finish().await.map_err(query_error)?;
    Ok(CopySummary { to: address.to_string(), records, bytes })
}

/// Reads the next records that follow the key `after`.
///
/// A page of large values may be more than one call can move, so it is retried with fewer. A single value always fits.
async fn read_page(home: &LocalStore, after: Option<String>) -> Result<Vec<(String, Entry)>, StoreError> {
    let mut scan = Scan { after, ..Scan::first("", RECORDS_PER_PAGE) };
    loop {
        match home.scan(scan.clone()).await {
            Err(StoreError::Unavailable { .. }) if scan.limit > 1 => scan.limit /= PAGE_SHRINK_FACTOR,
            result => return result,
        }
    }
}

/// Returns the version of the home's last commit, or fails if another process has the home open.
async fn last_version_if_alone(home: &LocalStore) -> Result<Version, StoreError> {
    if !home.is_alone() {
        return Err(home_in_use());
    }
    // An empty commit writes nothing, and returns the current version.
    home.commit(Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes: Vec::new() }).await
}

fn home_in_use() -> StoreError {
    unavailable("another melra process is using this home, so nothing was copied; stop it and copy again")
}
