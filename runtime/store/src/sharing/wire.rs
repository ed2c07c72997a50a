//! The messages between guest and holder. Each is encoded with postcard, in a frame that starts with its length.
//!
//! The holder is the one process that has the database open. Every other process is its guest.

use melra_core::store::StoreError;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::{
    bytes::Bytes,
    codec::{FramedRead, FramedWrite, LengthDelimitedCodec},
};

use crate::{
    error::unavailable,
    os::Stream,
    request::{MAX_TRANSFER_BYTES, Reply, RequestError},
};

/// A frame has room for the largest transfer and the message around it.
const MAX_FRAME_BYTES: usize = MAX_TRANSFER_BYTES + 4096;

/// A message from a guest to the holder.
///
/// The request's type is generic so that a guest can send a borrowed request, and keep it for the next holder.
#[derive(Serialize, Deserialize)]
pub(super) enum GuestMessage<R> {
    Request {
        /// A number that is unique on this connection, and that the answer repeats.
        request_id: u64,
        request: R,
    },
    /// Nobody waits for the answer to this request any more. A commit may be applied all the same.
    Cancel { request_id: u64 },
}

/// The holder's answer to one request. Answers may come in any order.
#[derive(Serialize, Deserialize)]
pub(super) struct HolderMessage {
    pub(super) request_id: u64,
    pub(super) result: Result<Reply, RequestError>,
}

/// Splits a connection into a stream of incoming frames and a sink for outgoing ones.
pub(super) fn framed(
    stream: &mut Stream,
) -> (FramedRead<impl AsyncRead, LengthDelimitedCodec>, FramedWrite<impl AsyncWrite, LengthDelimitedCodec>) {
    let (reader, writer) = stream.split();
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
    (FramedRead::new(reader, codec.clone()), FramedWrite::new(writer, codec))
}

pub(super) fn encode(message: &impl Serialize) -> Result<Bytes, StoreError> {
    postcard::to_stdvec(message).map(Bytes::from).map_err(unavailable)
}

/// Returns `None` if the frame is malformed.
pub(super) fn decode<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    postcard::from_bytes(frame).ok()
}
