//! Streams a run's events to a client as they happen, as server-sent events.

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

use super::runs::read_event_batch;
use crate::web::{
    kernel_source::KernelSource,
    response::{HttpResponse, with_header},
};

/// The stream polls the store rather than watching it, because the console may not keep the store open in between.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const POLLS_BETWEEN_KEEP_ALIVES: usize = 8;
const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

/// Returns a response that streams the events after the sequence number `after`, until `closing` is cancelled.
/// Nothing is read ahead of the client, so a slow client costs no memory.
pub(super) fn open(source: KernelSource, run: RunId, after: u64, closing: CancellationToken) -> HttpResponse {
    let chunks = stream::unfold((source, after), move |(source, after)| async move {
        let (chunk, after) = next_chunk(&source, run, after).await?;
        Some((Ok::<_, Infallible>(Frame::data(chunk)), (source, after)))
    });
    let body = StreamBody::new(chunks.take_until(closing.cancelled_owned()));
    with_header(Response::new(body.boxed_unsync()), header::CONTENT_TYPE, "text/event-stream")
}

/// Returns the next events, or a keep-alive if none come for a while, with the sequence number to go on from.
/// Returns `None` if the run cannot be read, and a client that then resumes the stream is told why.
async fn next_chunk(source: &KernelSource, run: RunId, after: u64) -> Option<(Bytes, u64)> {
    for _ in 0..POLLS_BETWEEN_KEEP_ALIVES {
        // A lease on the kernel keeps the store open. The read runs in a Tokio task of its own, so that the lease ends
        // even if the client stalls and this future is not polled.
        let source = source.clone();
        let poll = async move {
            let lease = source.lease().await.ok()?;
            read_event_batch(lease.kernel().ledger(), run, after).await.ok()
        };
        let events = tokio::spawn(poll).await.ok()??;

        if let Some(last) = events.last() {
            let encoded: Vec<_> = events.iter().map(encode_event).collect();
            return Some((encoded.concat().into(), last.sequence));
        }
        sleep(POLL_INTERVAL).await;
    }
    Some((KEEP_ALIVE.into(), after))
}

fn encode_event(event: &Event) -> Vec<u8> {
    [format!("id: {}\ndata: ", event.sequence).as_bytes(), &to_json(event), b"\n\n"].concat()
}
