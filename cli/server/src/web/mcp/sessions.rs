//! Who each MCP session belongs to, and which may end to make room.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use rmcp::model::RequestId;

const MOST_SESSIONS: usize = 256;

/// A client's id, or `None` for the operator.
pub(super) type Owner = Option<String>;

#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Mutex<HashMap<String, Session>>>);

struct Session {
    owner: Owner,
    last_used: Instant,
    visits: usize,
    unanswered: HashSet<RequestId>,
}

/// A request or a stream that is open on a session.
pub(super) struct Visit {
    sessions: Sessions,
    session: String,
    request: Option<RequestId>,
}

pub(super) enum Turnaway {
    Unknown,
    AnotherClients,
    RepeatedId,
}

impl Sessions {
    /// Returns the sessions that are forgotten to make room.
    pub(super) fn begin(&self, id: &str, owner: Owner) -> Vec<String> {
        let mut sessions = self.lock();
        let mut idle: Vec<_> = sessions.iter().filter(|(_, session)| session.visits == 0).collect();
        idle.sort_unstable_by_key(|(_, session)| session.last_used);
        let excess = (sessions.len() + 1).saturating_sub(MOST_SESSIONS);
        let ended: Vec<_> = idle.into_iter().take(excess).map(|(id, _)| id.clone()).collect();
        sessions.retain(|id, _| !ended.contains(id));
        sessions.insert(id.into(), Session { owner, last_used: Instant::now(), visits: 0, unanswered: HashSet::new() });
        ended
    }

    pub(super) fn visit(&self, id: &str, caller: &Owner, request: Option<RequestId>) -> Result<Visit, Turnaway> {
        let mut sessions = self.lock();
        let session = sessions.get_mut(id).ok_or(Turnaway::Unknown)?;
        if session.owner != *caller {
            return Err(Turnaway::AnotherClients);
        }
        // rmcp would run both, and give one's answer to the other.
        if request.clone().is_some_and(|request| !session.unanswered.insert(request)) {
            return Err(Turnaway::RepeatedId);
        }
        session.visits += 1;
        Ok(Visit { sessions: self.clone(), session: id.into(), request })
    }

    pub(super) fn forget(&self, id: &str) {
        self.lock().remove(id);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Some(session) = self.sessions.lock().get_mut(&self.session) {
            (session.visits, session.last_used) = (session.visits - 1, Instant::now());
            self.request.as_ref().map(|request| session.unanswered.remove(request));
        }
    }
}
