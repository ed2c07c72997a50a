//! Entry points that let a fuzzer reach the private socket protocol and file formats. No build of `melra` uses them.
//!
//! The holder is the one process that has the database open. Every other process is its guest.

use super::{
    handshake::{self, Role},
    wire::{self, GuestMessage, HolderMessage},
};
pub use crate::engine::{WrittenTable, decode_frame, decode_frame_body, encode_frame};
use crate::{key::HomeKey, os::Stream, request::Request};

/// Decodes a guest's frame and encodes it again. Returns `None` if a holder would disconnect on that frame.
pub fn recode_from_guest(frame: &[u8]) -> Option<Vec<u8>> {
    let message: GuestMessage<Request> = wire::decode(frame)?;
    wire::encode(&message).ok().map(Vec::from)
}

/// Decodes a holder's frame and encodes it again. Returns `None` if a guest would disconnect on that frame.
pub fn recode_from_holder(frame: &[u8]) -> Option<Vec<u8>> {
    let message: HolderMessage = wire::decode(frame)?;
    wire::encode(&message).ok().map(Vec::from)
}

/// Performs the handshake as a guest, and returns whether it succeeded.
pub async fn greet(stream: &mut Stream, key: &HomeKey) -> bool {
    handshake::perform(stream, key, Role::Guest).await.is_ok()
}
