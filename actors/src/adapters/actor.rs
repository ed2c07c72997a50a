//! The actor that owns one adapter. Its calls run concurrently, and a panic in any of them ends the actor.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    request::Plan,
};
use melra_supervision::Parent;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::{sync::oneshot, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use crate::policy_source::CurrentPolicy;

/// How long a dispatch may go on after it is told to stop. After that its future is dropped.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes a new adapter, at the start and after each crash.
pub(crate) type AdapterFactory = Arc<dyn Fn() -> Arc<dyn Adapter> + Send + Sync>;

/// A call to one of the methods of [`Adapter`], with the channel for its result.
pub(super) enum Call {
    Dispatch {
        permit: Permit,
        handle: DispatchHandle,
        reply: oneshot::Sender<Result<Output, Fault>>,
    },
    /// Inspects what the operation would touch, without changing anything.
    Survey {
        plan: Arc<Plan>,
        purpose: SurveyPurpose,
        /// This token is cancelled once the caller has stopped waiting.
        abandoned: CancellationToken,
        reply: oneshot::Sender<Result<Survey, Fault>>,
    },
    Observe {
        probe: Probe,
        reply: oneshot::Sender<Observation>,
    },
    ToolsChanged {
        server: String,
        seen: u64,
        reply: oneshot::Sender<Option<u64>>,
    },
    Close {
        reply: oneshot::Sender<()>,
    },
}

pub(super) enum AdapterMessage {
    /// The call runs in its caller's span, so that what an adapter logs carries the task's id.
    Call(Box<Call>, Span),
    /// A call panicked. The actor then fails, so that its supervisor replaces the adapter.
    CallPanicked,
}

pub(super) struct AdapterActor {
    pub factory: AdapterFactory,
    pub current_policy: Arc<CurrentPolicy>,
}

pub(super) struct AdapterState {
    adapter: Arc<dyn Adapter>,
    /// Dropping this set, which happens when the actor ends, aborts every call in flight.
    calls: JoinSet<()>,
}

impl Actor for AdapterActor {
    type Msg = AdapterMessage;
    type State = AdapterState;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<AdapterMessage>, (): ()) -> Result<AdapterState, ActorProcessingErr> {
        // The adapter's background jobs, browser and upstream servers become children of this actor.
        let adapter = Parent::scope(myself.get_cell(), &*self.factory);
        Ok(AdapterState { adapter, calls: JoinSet::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<AdapterMessage>,
        message: AdapterMessage,
        state: &mut AdapterState,
    ) -> Result<(), ActorProcessingErr> {
        let (call, span) = match message {
            AdapterMessage::Call(call, span) => (call, span),
            AdapterMessage::CallPanicked => return Err("a call panicked".into()),
        };
        // A finished call stays in the set until it is joined.
        while state.calls.try_join_next().is_some() {}

        // This also brings an adapter up to date that has just replaced a crashed one.
        if let Some(policy) = self.current_policy.get_if_changed() {
            state.adapter.set_policy(&policy);
        }

        let running_call = AssertUnwindSafe(run_call(state.adapter.clone(), *call)).catch_unwind();
        state.calls.spawn(async move {
            if running_call.instrument(span).await.is_err() {
                // This fails only if the actor has ended already.
                let _ = myself.send_message(AdapterMessage::CallPanicked);
            }
        });
        Ok(())
    }

    /// Only logs a child's crash. ractor's default would stop this actor whenever one of its children exits.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<AdapterMessage>,
        event: SupervisionEvent,
        _: &mut AdapterState,
    ) -> Result<(), ActorProcessingErr> {
        if matches!(event, SupervisionEvent::ActorFailed(..)) {
            tracing::error!("one of an adapter's own actors crashed; the adapter goes on");
        }
        Ok(())
    }
}

/// Runs `call` and sends its result. A caller that has gone needs none, so a failed send is ignored.
async fn run_call(adapter: Arc<dyn Adapter>, call: Call) {
    match call {
        Call::Dispatch { permit, handle, reply } => {
            let outcome = dispatch(&*adapter, permit, handle).await;
            let _ = reply.send(outcome);
        }
        Call::Survey { plan, purpose, abandoned, reply } => {
            let survey = abandoned.run_until_cancelled(adapter.survey(&plan.request.operation, purpose)).await;
            let _ = reply.send(survey.unwrap_or(Err(Fault::Stopped)));
        }
        Call::Observe { probe, reply } => {
            let _ = reply.send(adapter.observe(&probe).await);
        }
        Call::ToolsChanged { server, seen, reply } => {
            let _ = reply.send(adapter.tools_changed(&server, seen).await);
        }
        Call::Close { reply } => {
            adapter.close().await;
            let _ = reply.send(());
        }
    }
}

/// Dispatches, and gives up on an adapter that does not stop when it is told to.
async fn dispatch(adapter: &dyn Adapter, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
    if handle.is_stopped() {
        return Err(Fault::Stopped);
    }
    let stop_timed_out = async {
        handle.stopped().await;
        tokio::time::sleep(STOP_TIMEOUT).await;
    };
    tokio::select! {
        biased;
        outcome = adapter.dispatch(permit, handle.clone()) => outcome,
        () = stop_timed_out => Err(Fault::Unknown("adapter_did_not_stop".into())),
    }
}
