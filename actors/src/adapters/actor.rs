//! One adapter instance. Each call runs beside the others, and a panic in any of them ends the instance.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    request::Plan,
};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{sync::oneshot, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{Listing, Presence};

/// How long an adapter may take to stop, once told to, before its work is dropped.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub(super) enum Call {
    Dispatch(Permit, DispatchHandle, oneshot::Sender<Result<Output, Fault>>),
    /// The token is cancelled once the caller has stopped waiting.
    Survey(Arc<Plan>, SurveyPurpose, CancellationToken, oneshot::Sender<Result<Survey, Fault>>),
    Observe(Probe, oneshot::Sender<Observation>),
    ToolsChanged {
        server: String,
        seen: u64,
        reply: oneshot::Sender<Option<u64>>,
    },
    Close(oneshot::Sender<()>),
}

pub(super) enum Message {
    Call(Box<Call>),
    Panicked,
}

pub(super) struct AdapterActor(pub Listing);

pub(super) struct Instance {
    adapter: Arc<dyn Adapter>,
    /// Dropped with the instance, which aborts every call in flight.
    calls: JoinSet<()>,
}

impl Actor for AdapterActor {
    type Msg = Message;
    type State = Instance;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<Instance, ActorProcessingErr> {
        Ok(Instance { adapter: (self.0.factory)(), calls: JoinSet::new() })
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        state: &mut Instance,
    ) -> Result<(), ActorProcessingErr> {
        let Message::Call(call) = message else { return Err("a call panicked".into()) };
        while state.calls.try_join_next().is_some() {}
        let adapter = state.adapter.clone();
        match *call {
            Call::Dispatch(permit, leash, reply) => {
                self.run(me, state, reply, async move { dispatch(&*adapter, permit, leash).await })
            }
            Call::Survey(plan, purpose, abandoned, reply) => self.run(me, state, reply, async move {
                let survey = adapter.survey(&plan.request.operation, purpose);
                abandoned.run_until_cancelled(survey).await.unwrap_or(Err(Fault::Stopped))
            }),
            Call::Observe(probe, reply) => self.run(me, state, reply, async move { adapter.observe(&probe).await }),
            Call::ToolsChanged { server, seen, reply } => {
                self.run(me, state, reply, async move { adapter.tools_changed(&server, seen).await })
            }
            Call::Close(reply) => self.run(me, state, reply, async move { adapter.close().await }),
        }
        Ok(())
    }
}

impl AdapterActor {
    fn run<T: Send + 'static>(
        &self,
        me: ActorRef<Message>,
        state: &mut Instance,
        reply: oneshot::Sender<T>,
        work: impl Future<Output = T> + Send + 'static,
    ) {
        let presence = self.0.presence.clone();
        state.calls.spawn(async move {
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(answer) => drop(reply.send(answer)),
                Err(_) => {
                    // Unlisted before the caller hears of it, so that its next call waits for the replacement.
                    presence.send_modify(|presence| {
                        if matches!(presence, Presence::Up(listed) if listed.get_id() == me.get_id()) {
                            *presence = Presence::Starting;
                        }
                    });
                    let _ = me.send_message(Message::Panicked);
                }
            }
        });
    }
}

async fn dispatch(adapter: &dyn Adapter, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
    if leash.is_stopped() {
        return Err(Fault::Stopped);
    }
    let overdue = async {
        leash.stopped().await;
        tokio::time::sleep(TIME_TO_STOP).await;
    };
    tokio::select! {
        biased;
        outcome = adapter.dispatch(permit, leash.clone()) => outcome,
        () = overdue => Err(Fault::Unknown("adapter_did_not_stop".into())),
    }
}
