//! The [`Kernel`] type, and what it tells about itself: its policy, store, adapters and verifiers.

use std::sync::Arc;

use melra_core::{
    adapter::{Observation, Probe},
    identity::Principal,
    operation::Kind,
    policy::Policy,
    snapshot::recorder::SnapshotProgress,
    task::session::Session,
};
use ractor::ActorRef;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{
    ledger::Ledger, policy_source::PolicyNotices, root::RootMessage, task_service::TaskService,
    workflow::RunSupervisorHandle,
};

/// A handle on a running supervision tree, through which tasks and workflows are planned, approved and executed.
///
/// It is cheap to clone. Dropping a call's future never abandons a change that was dispatched: the change still gets
/// its receipt.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) service: TaskService,
    pub(crate) runs: RunSupervisorHandle,
    /// Limits how many calls to advance a run may be queued at the runs' supervisor.
    pub(crate) advance_slots: Arc<Semaphore>,
    pub(super) root: ActorRef<RootMessage>,
    /// Cancelled once the whole tree has stopped.
    pub(super) stopped: CancellationToken,
}

impl Kernel {
    /// The policy as it was when this handle was made. See [`Self::with_current_policy`].
    pub fn policy(&self) -> &Policy {
        self.service.policy()
    }

    /// A handle that plans under the policy which the kernel's source has now. A server makes one for each call.
    pub async fn with_current_policy(&self) -> Self {
        let mut kernel = self.clone();
        kernel.service.reload_policy().await;
        kernel
    }

    /// A handle that plans under the policy which was last loaded, for a caller that cannot wait for the source.
    pub fn with_last_loaded_policy(&self) -> Self {
        Self { service: self.service.with_last_loaded_policy(), ..self.clone() }
    }

    /// Whether the kernel has a [`PolicySource`](crate::PolicySource).
    pub fn follows_policy_source(&self) -> bool {
        self.service.context.current_policy.has_source()
    }

    /// Why the policy that was last loaded is not what its files say.
    pub fn policy_notices(&self) -> PolicyNotices {
        self.service.context.current_policy.notices()
    }

    /// Read access to all records of the home, whichever client they belong to.
    pub fn ledger(&self) -> &Ledger {
        self.service.ledger()
    }

    /// A handle for an authenticated client. Every request that the handle plans names the client first in its
    /// identity, and the handle reaches only that client's tasks and runs.
    pub fn for_client(&self, client: Principal) -> Self {
        let mut kernel = self.clone();
        kernel.service.client = Some(client);
        kernel
    }

    /// A handle whose tasks are in `session`. It can undo the commands of no other session.
    pub fn for_session(&self, session: Session) -> Self {
        let mut kernel = self.clone();
        kernel.service.session = Some(Arc::new(session));
        kernel
    }

    /// The session that [`Self::for_session`] gave this handle.
    pub fn session(&self) -> Option<&Session> {
        self.service.session.as_deref()
    }

    /// How far a snapshot of the workspace has got, while one is taking long.
    pub fn snapshot_progress(&self) -> Option<SnapshotProgress> {
        self.service.context.recorder.as_ref()?.progress()
    }

    /// The kinds of operation that have an adapter.
    pub fn kinds(&self) -> Vec<Kind> {
        self.service.context.adapters.kinds().collect()
    }

    /// The names that `custom` evidence may use.
    pub fn verifiers(&self) -> Vec<String> {
        self.service.verifier_names()
    }

    /// Lists an upstream server's tools as an mcp `list` would, for a front end's own list of tools.
    /// This calls no tool, and creates no task.
    pub async fn upstream_tools(&self, server: &str) -> Option<serde_json::Value> {
        match self.service.context.adapters.observe(Probe::Tools { server: server.into() }).await {
            Observation::Response(listing) => Some(listing),
            _ => None,
        }
    }

    /// See [`Adapter::tools_changed`](melra_core::adapter::Adapter::tools_changed).
    pub async fn upstream_tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        self.service.context.adapters.tools_changed(server, seen).await
    }
}
