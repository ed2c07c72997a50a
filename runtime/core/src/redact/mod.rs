//! Keeps secrets out of every readable record.
//!
//! A pattern finds what could be a credential. It is left readable only if it is plainly something else, such as a
//! variable, a type or ordinary words. What could be either is masked.
//!
//! The [`Redactor`] walks JSON and text. The other modules each find one sort of secret for it: by a key's name, by a
//! well-known format, as the value of an assignment, or among a command's arguments.

mod arguments;
mod assignments;
mod key_names;
mod known_formats;
mod markers;
mod private_keys;
mod redactor;
mod scripts;
mod secret;
mod words;

pub use markers::{SENSITIVE_FIELD, find_markers, omission_marker};
pub use redactor::{Redacted, Redactor, mask_known_formats, scrub};

pub use crate::compat::redact::*;
