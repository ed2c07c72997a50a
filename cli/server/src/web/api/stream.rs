//! A run's events as they happen.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use melra_core::{id::RunId, to_json};
use melra_workflows::Event;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::runs::shown_events;
use crate::web::{
    loan::Source,
    reply::{Reply, with},
};

/// It looks rather than watches, because the console may not hold the store in between.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOKS_BETWEEN_KEEP_ALIVES: usize = 8;
const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

/// Nothing is read ahead of the client, so one that is slow costs no memory.
pub(super) fn open(source: Source, run: RunId, after: u64, closing: CancellationToken) -> Reply {
    let pieces = stream::unfold((source, after), move |(source, after)| async move {
        let (piece, after) = next_piece(&source, run, after).await?;
        Some((Ok::<_, Infallible>(Frame::data(piece)), (source, after)))
    });
    let body = StreamBody::new(pieces.take_until(closing.cancelled_owned()));
    with(Response::new(body.boxed_unsync()), header::CONTENT_TYPE, "text/event-stream")
}

/// `None` if the run cannot be read. A client that resumes the stream is then told why.
async fn next_piece(source: &Source, run: RunId, after: u64) -> Option<(Bytes, u64)> {
    for _ in 0..LOOKS_BETWEEN_KEEP_ALIVES {
        // A task of its own gives the loan back even if the client stalls, and this future with it.
        let source = source.clone();
        let look = async move { shown_events(source.loan().await.ok()?.kernel().ledger(), run, after).await.ok() };
        let events = tokio::spawn(look).await.ok()??;
        if let Some(last) = events.last() {
            return Some((events.iter().map(frame).collect::<Vec<_>>().concat().into(), last.sequence));
        }
        sleep(LOOK_EVERY).await;
    }
    Some((KEEP_ALIVE.into(), after))
}

fn frame(event: &Event) -> Vec<u8> {
    [format!("id: {}\ndata: ", event.sequence).as_bytes(), &to_json(event), b"\n\n"].concat()
}
