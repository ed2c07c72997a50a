//! Upgrades a store of format 1, whose processes cannot open the values that format 2 seals.

use std::time::Duration;

use melra_core::store::StoreError;
use tokio_postgres::{Client, Error, GenericClient, error::SqlState};

use super::{
    address::Address,
    session::{COMMIT_FUNCTION, TAKE_WRITE_LOCK},
};
use crate::{error::unavailable, home::FORMAT_VERSION};

/// An older process that lives for one command is waited out, for this many pauses of [`RETRY_DELAY`].
const MAX_RETRIES: u32 = 20;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Upgrades the store, after a short wait for older processes to end. It is no error if another process does so first.
pub(super) async fn upgrade_when_unused(client: &Client, address: &Address) -> Result<(), StoreError> {
    let mut retries = 0;
    loop {
        let Err(error) = upgrade(client).await else { return Ok(()) };
        match error.code() {
            Some(&SqlState::DUPLICATE_OBJECT) => return Ok(()),
            Some(&SqlState::OBJECT_IN_USE) if retries < MAX_RETRIES => retries += 1,
            _ => return Err(upgrade_error(&error, address)),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Sends the upgrade as one message. The server applies all of it or none, and never waits for this process meanwhile.
pub(super) async fn upgrade(client: &impl GenericClient) -> Result<(), Error> {
    let changes = include_str!("upgrade.sql");
    let sql =
        format!("{TAKE_WRITE_LOCK}; {changes} {COMMIT_FUNCTION} update melra.store set format = {FORMAT_VERSION}");
    client.batch_execute(&sql).await
}

/// Converts the error of a failed upgrade, and adds what to do about it.
pub(super) fn upgrade_error(error: &Error, address: &Address) -> StoreError {
    let advice = match error.code() {
        Some(&SqlState::OBJECT_IN_USE) => "stop every older melra that uses this database, and try again",
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "run `melra status` once as the role that owns the schema melra",
        Some(&SqlState::LOCK_NOT_AVAILABLE) => "try again once no backup or open transaction reads its tables",
        _ => "try again",
    };
    match address.query_error(error) {
        StoreError::Unavailable { detail } => {
            unavailable(format!("{detail}, so the store cannot be upgraded to format {FORMAT_VERSION}; {advice}"))
        }
        other => other,
    }
}
