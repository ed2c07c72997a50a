//! The holder's side of the socket, which accepts guests and answers their requests.
//!
//! The holder is the one process that has the database open. Every other process is its guest.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt};
use tokio::task::{AbortHandle, JoinSet};

use super::{
    context::HomeContext,
    handshake::{self, Role},
    unresponsive::TimeoutMark,
    wire::{self, GuestMessage, HolderMessage},
};
use crate::{
    engine::Engine,
    os::{Listener, Stream},
    request::Request,
    timeouts::with_timeout,
};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves each guest that connects in a Tokio task of its own. This never returns.
pub(super) async fn accept_guests(listener: Listener, engine: Arc<Engine>, context: Arc<HomeContext>) {
    let timeout_mark = TimeoutMark::of(&context.layout);
    loop {
        // This holder has just started or has just admitted a guest, so it answers.
        timeout_mark.clear();
        match listener.accept().await {
            Ok((stream, _address)) => {
                tokio::spawn(serve_guest(stream, engine.clone(), context.clone()));
            }
            Err(error) => {
                // The process is most likely out of descriptors. The guest stays in the backlog.
                tracing::warn!(%error, "cannot admit a guest to the store");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Answers one guest's requests concurrently. Any failure ends the connection, and the result is always `None`: the
/// `Option` is there only so that `?` can end the function.
///
/// A guest that stops reading is no longer read from, and delays nobody else.
async fn serve_guest(mut stream: Stream, engine: Arc<Engine>, context: Arc<HomeContext>) -> Option<()> {
    // If only the `store` folder was replaced, this guest belongs to the new store. A failed check also makes this
    // holder close the database.
    context.removal.check_all_files().ok()?;
    let handshake = handshake::perform(&mut stream, &context.key, Role::Holder);
    with_timeout(context.timeout(), handshake).await?.ok()?;

    let (mut incoming, mut outgoing) = wire::framed(&mut stream);
    let mut request_tasks = JoinSet::<HolderMessage>::new();
    let mut abort_handles = HashMap::<u64, AbortHandle>::new();
    loop {
        tokio::select! {
            biased;
            Some(finished) = request_tasks.join_next() => match finished {
                Ok(message) => {
                    abort_handles.remove(&message.request_id);
                    outgoing.send(wire::encode(&message).ok()?).await.ok()?;
                }
                Err(error) if error.is_cancelled() => {}
                Err(_panic) => return None,
            },
            frame = incoming.next() => match wire::decode::<GuestMessage<Request>>(&frame?.ok()?)? {
                GuestMessage::Request { request_id, request } => {
                    let task = request_tasks.spawn(answer_request(engine.clone(), request_id, request));
                    abort_handles.insert(request_id, task);
                }
                GuestMessage::Cancel { request_id } => {
                    if let Some(task) = abort_handles.remove(&request_id) {
                        task.abort();
                    }
                }
            },
        }
    }
}

async fn answer_request(engine: Arc<Engine>, request_id: u64, request: Request) -> HolderMessage {
    HolderMessage { request_id, result: engine.handle_request(&request).await }
}
