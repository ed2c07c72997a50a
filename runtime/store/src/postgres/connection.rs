//! Keeps this process connected to the database. A session that is cut is replaced, so that work under way can still
//! be recorded.

use std::{sync::Arc, time::Duration};

use melra_core::{id::ProcessId, store::StoreError};
use tokio::sync::Mutex;
use tokio_postgres::{Error, error::Severity, types::Oid};
use tokio_util::sync::CancellationToken;

use super::{
    address::Address,
    session::{self, Session},
};
use crate::{
    error::{store_closed, unavailable},
    key::HomeKey,
    timeouts::with_timeout,
    watchers::Watchers,
};

/// How long a call waits for its answer, including any reconnecting.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const RECONNECT_DELAY: Duration = Duration::from_millis(100);

/// This process's current [`Session`], with all that is needed to open another.
pub(super) struct Connection {
    pub(super) address: Address,
    pub(super) key: Arc<HomeKey>,
    pub(super) process: ProcessId,
    /// The id of the table `melra.store`, which identifies the store that this process opened.
    pub(super) table_id: Oid,
    pub(super) watchers: Arc<Watchers>,
    /// This token is cancelled once the first session has ended, when other processes may have taken this process for
    /// dead.
    pub(super) lost: CancellationToken,
    /// The session is `None` once the store is closed.
    pub(super) session: Mutex<Option<Arc<Session>>>,
}

/// The failure of one attempt at a query.
enum AttemptError {
    /// The database could not be reached or the connection was cut, so another attempt may succeed.
    Transient(StoreError),
    Final(StoreError),
}

impl Connection {
    /// Runs `query`, and runs it again in a new session if the connection is cut. The query must be safe to repeat.
    pub(super) async fn call<T, F>(&self, query: impl Fn(Arc<Session>) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let mut last_error = None;
        let attempts = async {
            loop {
                match self.attempt(&query).await {
                    Ok(answer) => return Ok(answer),
                    Err(AttemptError::Final(error)) => return Err(error),
                    Err(AttemptError::Transient(error)) => last_error = Some(error),
                }
                tokio::time::sleep(RECONNECT_DELAY).await;
            }
        };
        match with_timeout(CALL_TIMEOUT, attempts).await {
            Some(result) => result,
            None => Err(last_error.unwrap_or_else(|| self.address.timeout_error())),
        }
    }

    async fn attempt<T, F>(&self, query: impl Fn(Arc<Session>) -> F) -> Result<T, AttemptError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let session = match self.current_session().await {
            Ok(Some(session)) => session,
            Ok(None) => return Err(AttemptError::Final(store_closed())),
            Err(error @ StoreError::Unavailable { .. }) => return Err(AttemptError::Transient(error)),
            Err(error) => return Err(AttemptError::Final(error)),
        };

        // The query runs in a Tokio task of its own, so that its answer is read even if the caller gives up. An answer
        // that nobody reads holds up all those behind it.
        let result = tokio::spawn(query(session)).await.map_err(|error| AttemptError::Final(unavailable(error)))?;
        match result {
            Ok(answer) => Ok(answer),
            Err(error) if is_connection_cut(&error) => {
                self.lost.cancel();
                Err(AttemptError::Transient(self.address.query_error(&error)))
            }
            Err(error) if session::is_store_gone(&error) => Err(AttemptError::Final(self.store_gone_error())),
            Err(error) => Err(AttemptError::Final(self.address.query_error(&error))),
        }
    }

    fn store_gone_error(&self) -> StoreError {
        unavailable(format!(
            "the store in {} was dropped or replaced while this process was using it, so nothing more can be recorded \
             or run; restart melra",
            self.address
        ))
    }

    /// Returns the session, after reconnecting if it was cut. Returns `None` once the store is closed.
    pub(super) async fn current_session(&self) -> Result<Option<Arc<Session>>, StoreError> {
        let mut current = self.session.lock().await;
        if current.as_ref().is_some_and(|session| session.client.is_closed()) {
            self.lost.cancel();
            *current = Some(Arc::new(self.reconnect().await?));
        }
        Ok(current.clone())
    }

    async fn reconnect(&self) -> Result<Session, StoreError> {
        let address = &self.address;
        let client = session::connect(address, self.watchers.clone(), self.lost.clone()).await?;
        if session::read_metadata(&client, address, &self.key).await?.is_none() {
            return Err(StoreError::Damaged { detail: format!("{address} no longer holds a store") });
        }
        session::terminate_previous(&client, self.process).await.map_err(|error| address.query_error(&error))?;
        Session::begin(client, self.process, self.table_id).await.map_err(|error| address.query_error(&error))
    }
}

fn is_connection_cut(error: &Error) -> bool {
    let severity = error.as_db_error().and_then(|server_error| server_error.parsed_severity());
    error.is_closed() || matches!(severity, Some(Severity::Fatal | Severity::Panic))
}
