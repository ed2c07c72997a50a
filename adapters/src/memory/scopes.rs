//! The state that this process keeps for each memory scope.

use std::sync::{Arc, OnceLock};

use melra_core::{
    operation::memory::Scope,
    policy::{MemoryRetention, Policy},
    store::Records,
    time::Timestamp,
};
use tokio::sync::Mutex;

use super::{index::SearchIndex, scope_store::ScopeStore, sharing};
use crate::replaceable::Replaceable;

/// All the scopes that this workspace can see. Each is opened on first use.
pub(super) struct Scopes {
    pub policy: Replaceable<Policy>,
    records: Records,
    /// The states, in the order of [`Scope::ALL`].
    states: [OnceLock<ScopeState>; Scope::ALL.len()],
}

/// What this process holds of one scope.
pub(super) struct ScopeState {
    pub store: ScopeStore,
    /// Makes this process's changes wait for each other. That only saves work, as the store would refuse all but one.
    pub write_lock: Mutex<()>,
    live_index: Mutex<SearchIndex>,
    index_with_superseded: Mutex<SearchIndex>,
}

impl Scopes {
    pub(super) fn new(policy: Arc<Policy>, records: Records) -> Self {
        Self { policy: Replaceable::new(policy), records, states: Default::default() }
    }

    pub(super) fn get(&self, scope: Scope) -> &ScopeState {
        self.states[scope as usize].get_or_init(|| {
            let policy = self.policy.get();
            let owner = sharing::scope_owner(scope, &policy.workspace);
            let owner = sharing::qualify_by_host(owner, policy.host.as_ref());
            ScopeState {
                store: ScopeStore::new(self.records.clone(), scope, &owner),
                write_lock: Mutex::new(()),
                live_index: Mutex::new(SearchIndex::new(false)),
                index_with_superseded: Mutex::new(SearchIndex::new(true)),
            }
        })
    }

    /// The policy's limits on how many records are kept, and for how long.
    pub(super) fn retention(&self) -> MemoryRetention {
        self.policy.get().rules.memory_retention
    }
}

impl ScopeState {
    /// The index for a search that does, or does not, include superseded records.
    pub(super) fn search_index(&self, include_superseded: bool) -> &Mutex<SearchIndex> {
        if include_superseded { &self.index_with_superseded } else { &self.live_index }
    }
}

/// The present time, against which records expire.
pub(super) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}
