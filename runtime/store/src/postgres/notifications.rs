//! The payload of the `NOTIFY` by which a commit wakes watchers on every machine that shares the database.
//!
//! The payload is a short tag for each key that the commit may have changed. Tags can collide, so a watcher that is
//! woken reads the key's version for itself.

use crate::watchers::Watchers;

/// A tag is the CRC-32 of a key, as hex digits.
const TAG_BYTES: usize = 8;
/// The most tags that fit a notification, which holds under 8,000 bytes.
const MAX_TAGS: usize = 990;
/// The payload that stands for too many keys to list, and wakes every watcher.
const ALL_KEYS: &str = "*";

pub(super) fn tag_of(key: &str) -> String {
    hex::encode(crc32fast::hash(key.as_bytes()).to_be_bytes())
}

pub(super) fn encode_payload<'a>(changed_keys: impl Iterator<Item = &'a str>) -> String {
    // One tag more than fits is taken, which is enough to tell that there are too many.
    let tags: String = changed_keys.take(MAX_TAGS + 1).map(tag_of).collect();
    if tags.len() > MAX_TAGS * TAG_BYTES { ALL_KEYS.into() } else { tags }
}

/// Wakes the watchers of the tags in a received `payload`.
pub(super) fn wake_watchers(payload: &str, watchers: &Watchers) {
    if payload == ALL_KEYS {
        watchers.wake_all();
        return;
    }
    let tags = payload.as_bytes().chunks(TAG_BYTES).filter_map(|tag| str::from_utf8(tag).ok());
    watchers.wake(tags);
}
