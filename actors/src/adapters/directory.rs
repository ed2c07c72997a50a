//! Routes each call to the actor that serves its kind of operation, and turns a crash of that actor into a fault.

use std::{collections::BTreeMap, sync::Arc};

use melra_core::{
    adapter::{DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    operation::Kind,
    request::Plan,
};
use melra_supervision::{Backoff, CallError, ChildSpec, Parent, StartMode, Supervised};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::actor::{AdapterActor, AdapterFactory, AdapterMessage, Call};
use crate::policy_source::CurrentPolicy;

/// The adapters of one kernel, by the kind of operation that each serves.
#[derive(Clone, Default)]
pub(crate) struct AdapterDirectory {
    adapters: BTreeMap<Kind, Arc<Supervised<AdapterMessage>>>,
}

/// Why a call to an adapter has no result.
enum AdapterCallError {
    /// The kernel was built without an adapter for this kind.
    NotRegistered(Kind),
    /// No adapter received the call, because it keeps crashing or the kernel has stopped.
    Unavailable(Kind),
    /// The adapter crashed after it may have received the call.
    Crashed(Kind),
}

impl AdapterCallError {
    /// The fault for a call that changes nothing, so that even after a crash nothing can have happened.
    fn into_read_fault(self) -> Fault {
        match self {
            Self::NotRegistered(kind) => Fault::Refused(format!("operation_capability_unavailable:{kind}")),
            Self::Unavailable(kind) => Fault::Unreachable(format!("adapter_unavailable:{kind}")),
            Self::Crashed(kind) => Fault::Unreachable(format!("adapter_crashed:{kind}")),
        }
    }

    /// The fault for a dispatch, whose outcome a crash leaves unknown.
    fn into_dispatch_fault(self) -> Fault {
        match self {
            Self::Crashed(kind) => Fault::Unknown(format!("adapter_crashed:{kind}")),
            Self::NotRegistered(_) | Self::Unavailable(_) => self.into_read_fault(),
        }
    }
}

impl AdapterDirectory {
    /// Registers the adapter for `kind`, in place of any earlier one.
    pub(crate) fn add(&mut self, kind: Kind, factory: AdapterFactory, current_policy: Arc<CurrentPolicy>) {
        let spec =
            ChildSpec { name: format!("the {kind} adapter"), start: StartMode::Always, backoff: Backoff::INTERNAL };
        let make_actor = move || AdapterActor { factory: factory.clone(), current_policy: current_policy.clone() };
        self.adapters.insert(kind, Arc::new(Supervised::new(Parent::default(), spec, make_actor)));
    }

    /// Starts every adapter, each with its own supervisor under `parent`.
    pub(super) async fn start_under(&self, parent: &Parent) {
        for adapter in self.adapters.values() {
            adapter.start_under(parent).await;
        }
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.adapters.keys().copied()
    }

    pub(crate) async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let kind = permit.operation().kind();
        let outcome = self.call(kind, |reply| Call::Dispatch { permit, handle, reply }).await;
        outcome.map_err(AdapterCallError::into_dispatch_fault)?
    }

    /// Asks the adapter what the plan's operation would touch. Dropping the returned future stops that work.
    pub(crate) async fn survey(&self, plan: &Arc<Plan>, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let kind = plan.request.operation.kind();
        let abandoned = CancellationToken::new();
        let _cancel_on_drop = abandoned.clone().drop_guard();
        let survey = self.call(kind, |reply| Call::Survey { plan: plan.clone(), purpose, abandoned, reply }).await;
        survey.map_err(AdapterCallError::into_read_fault)?
    }

    /// Has an adapter answer a probe, which is a read that checks evidence. A failed call counts as no answer.
    pub(crate) async fn observe(&self, probe: Probe) -> Observation {
        let observation = self.call(probe.kind(), |reply| Call::Observe { probe, reply }).await;
        observation.unwrap_or_else(|error| Observation::Silent(error.into_read_fault().to_string()))
    }

    /// See [`Adapter::tools_changed`](melra_core::adapter::Adapter::tools_changed).
    pub(crate) async fn tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        self.call(Kind::Mcp, |reply| Call::ToolsChanged { server: server.into(), seen, reply }).await.ok()?
    }

    /// Has every adapter end what outlives a call, such as background jobs, and waits until they have.
    pub(crate) async fn close(&self) {
        let closing = self.kinds().map(|kind| self.call(kind, |reply| Call::Close { reply }));
        futures::future::join_all(closing).await;
    }

    /// Refuses every call from now on. The root calls this when the tree stops.
    pub(crate) fn refuse_calls(&self) {
        for adapter in self.adapters.values() {
            adapter.refuse_calls();
        }
    }

    async fn call<T>(
        &self,
        kind: Kind,
        make_call: impl FnOnce(oneshot::Sender<T>) -> Call,
    ) -> Result<T, AdapterCallError> {
        let adapter = self.adapters.get(&kind).ok_or(AdapterCallError::NotRegistered(kind))?;
        let result = adapter.call(|reply| AdapterMessage::Call(Box::new(make_call(reply)), Span::current())).await;
        result.map_err(|error| match error {
            CallError::Paused { .. } | CallError::Closed => AdapterCallError::Unavailable(kind),
            CallError::Unanswered(_) => AdapterCallError::Crashed(kind),
        })
    }
}
