//! The adapters' branch of the tree, and the way to reach whichever actor now serves a kind.

mod actor;
mod supervisor;

use std::{collections::BTreeMap, sync::Arc};

use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    operation::Kind,
    request::Plan,
};
use ractor::{ActorRef, MessagingErr};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use actor::{Call, Message};
pub(crate) use supervisor::AdapterSupervisor;

/// Makes a fresh adapter, at the start and after each crash.
pub(crate) type Factory = Arc<dyn Fn() -> Arc<dyn Adapter> + Send + Sync>;

#[derive(Clone, Default)]
enum Presence {
    #[default]
    Starting,
    Up(ActorRef<Message>),
    Down,
}

#[derive(Clone)]
struct Listing {
    factory: Factory,
    presence: watch::Sender<Presence>,
}

#[derive(Clone, Default)]
pub(crate) struct Directory(BTreeMap<Kind, Listing>);

impl Directory {
    pub(crate) fn add(&mut self, kind: Kind, factory: Factory) {
        self.0.insert(kind, Listing { factory, presence: watch::Sender::default() });
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.keys().copied()
    }

    pub(crate) async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let kind = permit.operation().kind();
        let outcome = self.call(kind, |reply| Call::Dispatch(permit, leash, reply)).await?;
        outcome.unwrap_or_else(|| Err(Fault::Unknown(format!("adapter_crashed:{kind}"))))
    }

    pub(crate) async fn survey(&self, plan: &Arc<Plan>, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let kind = plan.request.operation.kind();
        let abandoned = CancellationToken::new();
        let _waiting = abandoned.clone().drop_guard();
        let survey = self.call(kind, |reply| Call::Survey(plan.clone(), purpose, abandoned, reply)).await?;
        survey.unwrap_or_else(|| Err(Fault::Unreachable(format!("adapter_crashed:{kind}"))))
    }

    pub(crate) async fn observe(&self, probe: Probe) -> Observation {
        let kind = match probe {
            Probe::Entry { .. } | Probe::Sha256 { .. } | Probe::Contains { .. } => Kind::File,
            Probe::Http(_) => Kind::Http,
            Probe::Memory { .. } => Kind::Memory,
            Probe::Tools { .. } => Kind::Mcp,
        };
        match self.call(kind, |reply| Call::Observe(probe, reply)).await {
            Ok(Some(observation)) => observation,
            Ok(None) => Observation::Silent(format!("adapter_crashed:{kind}")),
            Err(fault) => Observation::Silent(fault.to_string()),
        }
    }

    pub(crate) async fn tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        self.call(Kind::Mcp, |reply| Call::ToolsChanged { server: server.into(), seen, reply }).await.ok()??
    }

    /// Ends background jobs and the like.
    pub(crate) async fn close(&self) {
        futures::future::join_all(self.kinds().map(|kind| self.call(kind, Call::Close))).await;
    }

    /// Turns callers away once the tree has stopped.
    pub(crate) fn shut(&self) {
        self.0.values().for_each(|listing| drop(listing.presence.send_replace(Presence::Down)));
    }

    /// An error if no adapter got the call, and `None` if the one that got it crashed.
    async fn call<T>(&self, kind: Kind, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> Result<Option<T>, Fault> {
        let listing =
            self.0.get(&kind).ok_or_else(|| Fault::Refused(format!("operation_capability_unavailable:{kind}")))?;
        let down = || Fault::Unreachable(format!("adapter_unavailable:{kind}"));
        let (reply, answer) = oneshot::channel();
        let mut message = Message::Call(Box::new(call(reply)));
        let mut presence = listing.presence.subscribe();
        loop {
            let seen = presence.borrow_and_update().clone();
            match seen {
                Presence::Up(actor) => match actor.send_message(message) {
                    Ok(()) => return Ok(answer.await.ok()),
                    Err(MessagingErr::SendErr(unsent)) => message = unsent,
                    Err(_) => return Err(down()),
                },
                Presence::Starting => {}
                Presence::Down => return Err(down()),
            }
            presence.changed().await.map_err(|_| down())?;
        }
    }
}
