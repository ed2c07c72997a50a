//! Replaces an adapter that crashes, after a pause that grows.

use std::{collections::HashMap, time::Instant};

use melra_core::operation::Kind;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::{Directory, Presence, actor::AdapterActor};
use crate::restarts::Restarts;

pub(crate) struct AdapterSupervisor(pub Directory);

/// Start the adapter of this kind.
pub(crate) struct Start(Kind);

#[derive(Default)]
pub(crate) struct Children {
    kinds: HashMap<ActorId, Kind>,
    restarts: HashMap<Kind, Restarts>,
}

impl Actor for AdapterSupervisor {
    type Msg = Start;
    type State = Children;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<Start>, (): ()) -> Result<Children, ActorProcessingErr> {
        self.0.kinds().try_for_each(|kind| me.send_message(Start(kind)))?;
        Ok(Children::default())
    }

    async fn handle(
        &self,
        me: ActorRef<Start>,
        Start(kind): Start,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        let Some(listing) = self.0.0.get(&kind) else { return Ok(()) };
        match Actor::spawn_linked(None, AdapterActor(listing.clone()), (), me.get_cell()).await {
            Ok((actor, _)) => {
                children.kinds.insert(actor.get_id(), kind);
                listing.presence.send_replace(Presence::Up(actor));
            }
            Err(_) => self.crashed(&me, kind, children),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<Start>,
        event: SupervisionEvent,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(child, _) | SupervisionEvent::ActorTerminated(child, ..) = event
            && let Some(kind) = children.kinds.remove(&child.get_id())
        {
            self.crashed(&me, kind, children);
        }
        Ok(())
    }
}

impl AdapterSupervisor {
    fn crashed(&self, me: &ActorRef<Start>, kind: Kind, children: &mut Children) {
        let pause = children.restarts.entry(kind).or_default().after_crash(Instant::now());
        tracing::error!("the {kind} adapter crashed; replacing it in {:?}", pause.length);
        if let Some(listing) = self.0.0.get(&kind) {
            listing.presence.send_replace(if pause.spent { Presence::Down } else { Presence::Starting });
        }
        me.send_after(pause.length, move || Start(kind));
    }
}
