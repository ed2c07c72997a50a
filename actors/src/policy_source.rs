//! The policy that is in force in a kernel, and how it follows a [`PolicySource`].

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use melra_core::{location::Host, policy::Policy};
use serde::{Deserialize, Serialize};

/// How long a call waits for the source. The files may be on a disk that has stopped answering.
const LOAD_TIMEOUT: Duration = Duration::from_secs(2);
/// A policy that was loaded this recently is taken to be that of the present moment.
const RECENT_LOAD: Duration = Duration::from_millis(10);

/// Where a running kernel gets its policy from. See [`Builder::policy_source`](crate::Builder::policy_source).
pub trait PolicySource: Send + Sync {
    /// Returns the policy to apply from now on. It must keep the workspace, and its mode must be no looser.
    ///
    /// This runs on a thread that may block. While nothing has changed it should be cheap, and return the same `Arc`.
    fn load(&self) -> Arc<LoadedPolicy>;

    /// Whether [`Self::load`] would return what it last did, which spares a call the move to another thread.
    ///
    /// This runs for every call, on the runtime's own thread, so it must not block.
    fn is_surely_unchanged(&self) -> bool {
        false
    }
}

/// A policy to apply, and how it differs from what the operator has written.
#[derive(Debug, Clone)]
pub struct LoadedPolicy {
    pub policy: Arc<Policy>,
    pub notices: PolicyNotices,
}

/// Why the policy in force is not what its files say now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyNotices {
    /// What is wrong with a file. Its last good content stays in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_error: Option<String>,
    /// The edits that apply only after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_needs_restart: Option<String>,
}

impl PolicyNotices {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The policy in force, shared by a kernel's actors.
pub(crate) struct CurrentPolicy {
    host: Option<Host>,
    state: Mutex<State>,
    /// Held during a load, so that a disk which hangs takes up one thread and no more.
    loading: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    policy: Arc<Policy>,
    /// Whether `policy` has ever been replaced.
    has_changed: bool,
    source: Option<Arc<dyn PolicySource>>,
    last_loaded: Option<Arc<LoadedPolicy>>,
    last_load_started: Instant,
}

impl CurrentPolicy {
    pub(crate) fn new(policy: Arc<Policy>) -> Self {
        let host = policy.host.clone();
        let state =
            State { policy, has_changed: false, source: None, last_loaded: None, last_load_started: Instant::now() };
        Self { host, state: Mutex::new(state), loading: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn set_source(&self, source: Arc<dyn PolicySource>) {
        self.state().source = Some(source);
    }

    pub(crate) fn has_source(&self) -> bool {
        self.state().source.is_some()
    }

    /// The policy as it was last loaded.
    pub(crate) fn get(&self) -> Arc<Policy> {
        self.state().policy.clone()
    }

    /// Like [`Self::get`], but `None` for as long as the kernel has the policy that it started with.
    pub(crate) fn get_if_changed(&self) -> Option<Arc<Policy>> {
        let state = self.state();
        state.has_changed.then(|| state.policy.clone())
    }

    pub(crate) fn notices(&self) -> PolicyNotices {
        let mut notices = self.state().last_loaded.as_ref().map(|loaded| loaded.notices.clone()).unwrap_or_default();
        if self.is_load_overdue() {
            let error = "policy_unreadable: reading the policy's files takes too long, so the last good policy stays";
            notices.policy_error = Some(error.into());
        }
        notices
    }

    /// Takes up whatever was edited before this call.
    pub(crate) async fn reload(self: &Arc<Self>) {
        self.reload_unless_loaded_within(Duration::ZERO).await;
    }

    /// Reloads, unless that has just been done. It is for the later stages of a call, which may have waited long.
    pub(crate) async fn reload_if_stale(self: &Arc<Self>) {
        self.reload_unless_loaded_within(RECENT_LOAD).await;
    }

    async fn reload_unless_loaded_within(self: &Arc<Self>, max_age: Duration) {
        let asked_at = Instant::now();
        let is_fresh = || self.state().last_load_started + max_age > asked_at;
        let Some(source) = self.state().source.clone() else { return };
        if is_fresh() || self.is_load_overdue() || self.is_up_to_date_with(&*source) {
            return;
        }

        let load = async {
            let loading = self.loading.clone().lock_owned().await;
            // A load that began while this call waited has seen all that this one would.
            if is_fresh() {
                return;
            }
            self.state().last_load_started = Instant::now();
            let current = self.clone();
            let loaded = tokio::task::spawn_blocking(move || {
                current.apply(source.load());
                // The caller releases the lock, so that calls go on in the order in which they came.
                loading
            });
            if loaded.await.is_err() {
                tracing::error!("the policy could not be loaded, so the last good one stays");
            }
        };
        // After a timeout the load goes on, and `notices` reports it until it ends.
        let _ = Box::pin(tokio::time::timeout(LOAD_TIMEOUT, load)).await;
    }

    fn is_up_to_date_with(&self, source: &dyn PolicySource) -> bool {
        // During a load the source may have a policy that is not applied here yet.
        let Ok(_not_loading) = self.loading.try_lock() else { return false };
        let checked_at = Instant::now();
        let mut state = self.state();
        let is_up_to_date = state.last_loaded.is_some() && source.is_surely_unchanged();
        if is_up_to_date {
            state.last_load_started = checked_at;
        }
        is_up_to_date
    }

    fn is_load_overdue(&self) -> bool {
        self.state().last_load_started.elapsed() >= LOAD_TIMEOUT && self.loading.try_lock().is_err()
    }

    fn apply(&self, loaded: Arc<LoadedPolicy>) {
        let mut state = self.state();
        if state.last_loaded.as_ref().is_some_and(|last| Arc::ptr_eq(last, &loaded)) {
            return;
        }
        let policy = loaded.policy.clone().with_host(self.host.as_ref());
        if policy != state.policy {
            state.policy = policy;
            state.has_changed = true;
        }
        state.last_loaded = Some(loaded);
    }
}
