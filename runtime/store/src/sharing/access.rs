//! The two ways in which a process reaches the database: directly as its holder, which has it open, or over the
//! holder's socket as a guest.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{guest::Guest, holder::Holder};
use crate::request::{Reply, Request, RequestError};

/// This process's way to the database. It works until the current holder stops serving.
#[derive(Clone)]
pub(crate) enum DatabaseAccess {
    Holder(Arc<Holder>),
    Guest(Arc<Guest>),
}

impl DatabaseAccess {
    pub(super) async fn call(&self, request: &Request) -> Result<Reply, RequestError> {
        match self {
            Self::Holder(holder) => holder.engine.handle_request(request).await,
            Self::Guest(guest) => guest.call(request).await,
        }
    }

    /// Returns the token that is cancelled once this access no longer works.
    pub(super) fn lost(&self) -> &CancellationToken {
        match self {
            Self::Holder(holder) => &holder.engine.stopped,
            Self::Guest(guest) => &guest.disconnected,
        }
    }

    /// Gives the access up: a holder closes the database and frees the lock, and a guest disconnects.
    pub(super) async fn release(&self) {
        match self {
            Self::Holder(holder) => holder.step_down().await,
            Self::Guest(guest) => guest.disconnected.cancel(),
        }
    }
}
