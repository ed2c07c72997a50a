//! What travels between guest and holder: postcard in frames that start with their length.

use melra_core::store::StoreError;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::{
    bytes::Bytes,
    codec::{FramedRead, FramedWrite, LengthDelimitedCodec},
};

use crate::{
    error::unavailable,
    request::{Fault, MAX_TRANSFER_BYTES, Reply},
};

/// Generic so that a guest can send a borrowed request, and keep it for the next holder.
#[derive(Serialize, Deserialize)]
pub(super) enum FromGuest<R> {
    Ask {
        ticket: u64,
        request: R,
    },
    /// Nobody waits for this answer any more. A commit may land all the same.
    Forget {
        ticket: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct FromHolder {
    pub(super) ticket: u64,
    pub(super) answer: Result<Reply, Fault>,
}

pub(super) fn frames<R: AsyncRead, W: AsyncWrite>(
    (reading, writing): (R, W),
) -> (FramedRead<R, LengthDelimitedCodec>, FramedWrite<W, LengthDelimitedCodec>) {
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_TRANSFER_BYTES + 4096).new_codec();
    (FramedRead::new(reading, codec.clone()), FramedWrite::new(writing, codec))
}

pub(super) fn encode(message: &impl Serialize) -> Result<Bytes, StoreError> {
    postcard::to_stdvec(message).map(Bytes::from).map_err(unavailable)
}

pub(super) fn decode<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    postcard::from_bytes(frame).ok()
}
