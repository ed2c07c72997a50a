//! What a commit tells the fleet: a short tag for each key that it may have changed. A watcher then looks for itself.

use crate::engine::Watchers;

const TAG_BYTES: usize = 8;
/// A notification holds under 8,000 bytes.
const MOST_TAGS: usize = 990;
const EVERYTHING: &str = "*";

pub(super) fn tag(key: &str) -> String {
    hex::encode(crc32fast::hash(key.as_bytes()).to_be_bytes())
}

pub(super) fn of<'a>(keys: impl Iterator<Item = &'a str>) -> String {
    let tags: String = keys.take(MOST_TAGS + 1).map(tag).collect();
    if tags.len() > MOST_TAGS * TAG_BYTES { EVERYTHING.into() } else { tags }
}

pub(super) fn spread(news: &str, watchers: &Watchers) {
    if news == EVERYTHING {
        return watchers.wake_all();
    }
    watchers.wake(news.as_bytes().chunks(TAG_BYTES).filter_map(|tag| str::from_utf8(tag).ok()));
}
