//! Copies a home's records into an empty database, in one transaction: all of them arrive, or none.

use std::pin::pin;

use melra_core::{
    id::CommitId,
    store::{Commit, Entry, Scan, Store, StoreError, Version},
};
use tokio_postgres::{binary_copy::BinaryCopyInWriter, types::Type};
use uuid::Uuid;

use super::{
    OPENING_PATIENCE,
    address::Address,
    session::{self, TAKE_TURN},
};
use crate::{LocalStore, error::unavailable, patience::within};

const PAGE: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Copied {
    /// The URL without its secrets.
    pub to: String,
    pub records: u64,
    pub bytes: u64,
}

/// The records keep their versions and their key, and belong from then on to the machine named `host`.
pub async fn copy(home: &LocalStore, url: &str, host: &str) -> Result<Copied, StoreError> {
    let address = Address::parse(url)?;
    let key = home.vault();
    let failure = |error| address.failure(&error);
    let version = version_at_rest(home).await?;
    let connecting = session::connect(&address, Default::default(), Default::default());
    let mut client = within(OPENING_PATIENCE, connecting).await.ok_or_else(|| address.silent())??;
    let not_empty = || unavailable(format!("{address} is not empty; copy into a new database"));
    let exists = match session::enter(&client, &address, &key).await {
        Err(StoreError::KeyMismatch { .. }) => return Err(not_empty()),
        charter => charter?.is_some(),
    };
    let transaction = client.transaction().await.map_err(failure)?;
    if !exists {
        session::create(&transaction, &key).await.map_err(failure)?;
    }
    transaction.batch_execute(TAKE_TURN).await.map_err(failure)?;
    if transaction.query_opt("select from melra.records limit 1", &[]).await.map_err(failure)?.is_some() {
        return Err(not_empty());
    }

    let sink = transaction.copy_in("copy melra.records from stdin binary").await.map_err(failure)?;
    let mut rows = pin!(BinaryCopyInWriter::new(sink, &[Type::BYTEA, Type::INT8, Type::BYTEA]));
    let mut after = None;
    let mut bytes = 0;
    loop {
        let page = page_after(home, after).await?;
        for (key, Entry { version, value }) in &page {
            rows.as_mut().write(&[&key.as_bytes(), &version.0.cast_signed(), value]).await.map_err(failure)?;
            bytes += (key.len() + value.len()) as u64;
        }
        let Some((last, _)) = page.into_iter().next_back() else { break };
        after = Some(last);
    }
    let records = rows.finish().await.map_err(failure)?;
    let next = "select setval('melra.versions', greatest($1, nextval('melra.versions')))";
    transaction.execute(next, &[&version.0.cast_signed()]).await.map_err(failure)?;
    transaction.execute("update melra.store set founder = $1", &[&host]).await.map_err(failure)?;
    if version_at_rest(home).await? != version {
        return Err(in_use());
    }
    transaction.commit().await.map_err(failure)?;
    Ok(Copied { to: address.to_string(), records, bytes })
}

/// A page of large values may be more than one call can move, and a single value never is.
async fn page_after(home: &LocalStore, after: Option<String>) -> Result<Vec<(String, Entry)>, StoreError> {
    let mut scan = Scan { after, ..Scan::first("", PAGE) };
    loop {
        match home.scan(scan.clone()).await {
            Err(StoreError::Unavailable { .. }) if scan.limit > 1 => scan.limit /= 16,
            page => return page,
        }
    }
}

/// The version of the home's last commit, given that no other process has it open.
async fn version_at_rest(home: &LocalStore) -> Result<Version, StoreError> {
    if !home.is_alone() {
        return Err(in_use());
    }
    home.commit(Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes: Vec::new() }).await
}

fn in_use() -> StoreError {
    unavailable("another melra process is using this home, so nothing was copied; stop it and copy again")
}
