//! What a fuzzer needs of the private protocol. No build of `melra` uses it.

use super::{
    handshake::{self, Role},
    wire::{self, FromGuest, FromHolder},
};
use crate::{key::HomeKey, os::Stream, request::Request};

/// Decodes a guest's frame and encodes it again. `None` if a holder would hang up on it.
pub fn recode_from_guest(frame: &[u8]) -> Option<Vec<u8>> {
    Some(wire::encode(&wire::decode::<FromGuest<Request>>(frame)?).ok()?.into())
}

/// The same for a holder's frame.
pub fn recode_from_holder(frame: &[u8]) -> Option<Vec<u8>> {
    Some(wire::encode(&wire::decode::<FromHolder>(frame)?).ok()?.into())
}

/// Whether the handshake, made as a guest, succeeded.
pub async fn greet(stream: &mut Stream, key: &HomeKey) -> bool {
    handshake::perform(stream, key, Role::Guest).await.is_ok()
}
