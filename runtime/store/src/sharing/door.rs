//! The holder's side of the socket: admits guests and answers their requests.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt};
use tokio::task::{AbortHandle, JoinSet};

use super::{
    Setting,
    handshake::{self, Role},
    wire::{self, FromGuest, FromHolder},
};
use crate::{
    engine::Engine,
    os::{Listener, Stream},
    patience::within,
    request::Request,
};

pub(super) async fn admit(listener: Listener, engine: Arc<Engine>, setting: Arc<Setting>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(stream, engine.clone(), setting.clone()))),
            Err(error) => {
                // Out of descriptors, most likely. The guest stays in the backlog.
                tracing::warn!(%error, "cannot admit a guest to the store");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// A guest that stops reading is no longer read from, and delays nobody else.
async fn serve(mut stream: Stream, engine: Arc<Engine>, setting: Arc<Setting>) -> Option<()> {
    // If only `store` was replaced, this guest belongs to the new one. Noticing that makes this holder step down.
    setting.presence.require_all().ok()?;
    within(setting.tuning.patience, handshake::perform(&mut stream, &setting.key, Role::Holder)).await?.ok()?;
    let (mut incoming, mut sink) = wire::frames(stream.split());
    let mut answering = JoinSet::new();
    let mut open = HashMap::<u64, AbortHandle>::new();
    loop {
        tokio::select! {
            biased;
            Some(done) = answering.join_next() => match done {
                Ok(message @ FromHolder { ticket, .. }) => {
                    open.remove(&ticket);
                    sink.send(wire::encode(&message).ok()?).await.ok()?;
                }
                Err(ended) if ended.is_cancelled() => {}
                Err(_) => return None,
            },
            frame = incoming.next() => match wire::decode::<FromGuest<Request>>(&frame?.ok()?)? {
                FromGuest::Ask { ticket, request } => {
                    let engine = engine.clone();
                    let answer = async move { FromHolder { ticket, answer: engine.answer(&request).await } };
                    open.insert(ticket, answering.spawn(answer));
                }
                FromGuest::Forget { ticket } => open.remove(&ticket).iter().for_each(AbortHandle::abort),
            },
        }
    }
}
