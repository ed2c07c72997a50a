//! This process's session, and the ones that replace it so that work under way can still be recorded.

use std::{sync::Arc, time::Duration};

use melra_core::{id::ProcessId, store::StoreError};
use tokio::sync::Mutex;
use tokio_postgres::{Error, error::Severity, types::Oid};
use tokio_util::sync::CancellationToken;

use super::{
    address::Address,
    session::{self, Session},
};
use crate::{engine::Watchers, error::unavailable, key::HomeKey, patience::within, sharing::closed};

/// How long a call waits for its answer, through any reconnecting.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
const RECONNECT_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Link {
    pub(super) address: Address,
    pub(super) key: Arc<HomeKey>,
    pub(super) process: ProcessId,
    /// Identifies the store that this process opened.
    pub(super) table: Oid,
    pub(super) watchers: Arc<Watchers>,
    /// The first session has ended, so others may have taken this process for dead.
    pub(super) lost: CancellationToken,
    /// `None` once the store is closed.
    pub(super) session: Mutex<Option<Arc<Session>>>,
}

impl Link {
    /// Asks again in a new session if the connection is cut, so `ask` must be safe to repeat.
    pub(super) async fn call<T, F>(&self, ask: impl Fn(Arc<Session>) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let mut trouble = None;
        let attempts = async {
            loop {
                trouble = Some(match self.current().await {
                    // In a task of its own, because an answer that nobody reads holds up all those behind it.
                    Ok(Some(session)) => match tokio::spawn(ask(session)).await.map_err(unavailable)? {
                        Err(error) if is_cut(&error) => {
                            self.lost.cancel();
                            self.address.failure(&error)
                        }
                        Err(error) if session::is_store_gone(&error) => return Err(self.store_gone()),
                        answer => return answer.map_err(|error| self.address.failure(&error)),
                    },
                    Ok(None) => return Err(closed()),
                    Err(error @ StoreError::Unavailable { .. }) => error,
                    Err(error) => return Err(error),
                });
                tokio::time::sleep(RECONNECT_AFTER).await;
            }
        };
        let answer = within(PATIENCE, attempts).await;
        answer.unwrap_or_else(|| Err(trouble.unwrap_or_else(|| self.address.silent())))
    }

    fn store_gone(&self) -> StoreError {
        unavailable(format!(
            "the store in {} was dropped or replaced while this process was using it, so nothing more can be recorded \
             or run; restart melra",
            self.address
        ))
    }

    pub(super) async fn current(&self) -> Result<Option<Arc<Session>>, StoreError> {
        let mut current = self.session.lock().await;
        if current.as_ref().is_some_and(|session| session.client.is_closed()) {
            self.lost.cancel();
            *current = Some(Arc::new(self.reconnect().await?));
        }
        Ok(current.clone())
    }

    async fn reconnect(&self) -> Result<Session, StoreError> {
        let Self { address, process, .. } = self;
        let client = session::connect(address, self.watchers.clone(), self.lost.clone()).await?;
        let gone = || StoreError::Damaged { detail: format!("{address} no longer holds a store") };
        session::enter(&client, address, &self.key).await?.ok_or_else(gone)?;
        session::end_earlier(&client, *process).await.map_err(|error| address.failure(&error))?;
        Session::begin(client, *process, self.table).await.map_err(|error| address.failure(&error))
    }
}

fn is_cut(error: &Error) -> bool {
    let severity = error.as_db_error().and_then(|refusal| refusal.parsed_severity());
    error.is_closed() || matches!(severity, Some(Severity::Fatal | Severity::Panic))
}
