//! Tracks whom each MCP session belongs to, and which sessions may be ended to make room for new ones.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use rmcp::model::RequestId;

const MAX_SESSIONS: usize = 256;

/// The id of the OAuth client that began a session, or `None` for the operator.
pub(super) type SessionOwner = Option<String>;

/// The open sessions, by their ids. Clones share one table.
#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Mutex<HashMap<String, Session>>>);

struct Session {
    owner: SessionOwner,
    last_used: Instant,
    /// How many requests and streams are open. A session with none may be evicted.
    open_uses: usize,
    /// The ids of the requests that are yet to be answered.
    open_requests: HashSet<RequestId>,
}

/// A guard for a request or a stream that is open on a session. It keeps the session from being evicted.
pub(super) struct SessionUse {
    sessions: Sessions,
    session: String,
    request: Option<RequestId>,
}

/// Why a request may not use the session that it names.
pub(super) enum SessionRefusal {
    Unknown,
    OwnedByAnotherClient,
    RequestIdInUse,
}

impl Sessions {
    /// Adds a session. Returns the ids of the idle sessions, least recently used first, that were evicted to make room.
    pub(super) fn insert(&self, id: &str, owner: SessionOwner) -> Vec<String> {
        let mut sessions = self.lock();
        let mut idle: Vec<_> = sessions.iter().filter(|(_, session)| session.open_uses == 0).collect();
        idle.sort_unstable_by_key(|(_, session)| session.last_used);
        let excess = (sessions.len() + 1).saturating_sub(MAX_SESSIONS);
        let evicted: Vec<_> = idle.into_iter().take(excess).map(|(id, _)| id.clone()).collect();
        sessions.retain(|id, _| !evicted.contains(id));

        sessions.insert(
            id.into(),
            Session { owner, last_used: Instant::now(), open_uses: 0, open_requests: HashSet::new() },
        );
        evicted
    }

    /// Opens a request or a stream on the session `id`, if that session belongs to `caller`.
    pub(super) fn begin_use(
        &self,
        id: &str,
        caller: &SessionOwner,
        request: Option<RequestId>,
    ) -> Result<SessionUse, SessionRefusal> {
        let mut sessions = self.lock();
        let session = sessions.get_mut(id).ok_or(SessionRefusal::Unknown)?;
        if session.owner != *caller {
            return Err(SessionRefusal::OwnedByAnotherClient);
        }
        if let Some(request) = &request {
            // rmcp would run two requests with one id, and give the answer of one to the other.
            let is_new = session.open_requests.insert(request.clone());
            if !is_new {
                return Err(SessionRefusal::RequestIdInUse);
            }
        }

        session.open_uses += 1;
        Ok(SessionUse { sessions: self.clone(), session: id.into(), request })
    }

    pub(super) fn remove(&self, id: &str) {
        self.lock().remove(id);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for SessionUse {
    fn drop(&mut self) {
        if let Some(session) = self.sessions.lock().get_mut(&self.session) {
            session.open_uses -= 1;
            session.last_used = Instant::now();
            if let Some(request) = &self.request {
                session.open_requests.remove(request);
            }
        }
    }
}
