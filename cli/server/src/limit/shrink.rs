//! Makes JSON of any shape smaller, by shortening its longest lists and texts.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use super::text::{TextSize, cut_middle};

/// Texts up to this length, such as advice, stay whole for as long as possible.
const SHORT_TEXT_BYTES: usize = 400;
/// An object with no more members than this is taken for a record, whose fields all matter. A larger one is a map.
const MAX_RECORD_MEMBERS: usize = 32;
/// How many bytes each text may have for each item that the lists may keep.
const TEXT_BYTES_PER_ITEM: usize = 50;
/// The most paths that `omitted` names. Omissions at further paths are summed under `elsewhere`.
const MAX_OMITTED_PATHS: usize = 8;
/// The keys that the next call needs, and the keys of the objects that hold them.
const ESSENTIAL_KEYS: &[&str] = &["status", "id", "taskId", "phrase", "approvalId", "approval", "task", "run"];

/// How many items, members or characters are missing at each path of a reply.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Omitted(BTreeMap<String, usize>);

impl Omitted {
    pub(super) fn add(&mut self, path: &str, count: usize) {
        // A path is made of the reply's own keys, which may be of any length, so it is cut short.
        let path = format!("{path:.60}");
        let can_be_named = self.0.len() < MAX_OMITTED_PATHS || self.0.contains_key(&path);
        let key = if can_be_named { path } else { "elsewhere".into() };
        *self.0.entry(key).or_default() += count;
    }
}

pub(super) fn json_len(value: &impl Serialize) -> usize {
    melra_core::to_json(value).len()
}

/// How far one attempt shrinks a value.
#[derive(Clone, Copy)]
struct ShrinkLimits {
    /// The most items that a list, or members that a map, keeps.
    items: usize,
    /// How many more levels of lists and objects keep any content.
    depth: usize,
}

impl ShrinkLimits {
    fn one_level_down(self) -> Self {
        Self { depth: self.depth.saturating_sub(1), ..self }
    }
}

/// Returns the largest form of `reply` that takes at most `max_bytes`, counting its member `omitted`.
pub(super) fn shrink_to_fit(reply: Map<String, Value>, omitted: Omitted, max_bytes: usize) -> Map<String, Value> {
    if json_len(&reply) + json_len(&omitted) + r#","omitted":"#.len() <= max_bytes {
        return with_omitted(reply, &omitted);
    }

    let try_limits = |limits| {
        let mut omitted = omitted.clone();
        let smaller = shrink_object(&reply, "", limits, &mut omitted);
        let smaller = with_omitted(smaller, &omitted);
        if json_len(&smaller) <= max_bytes { Some(smaller) } else { None }
    };
    // Depth is given up only if even empty lists do not fit. At each depth, bisection finds the most items that do.
    for depth in [usize::MAX, 3, 2] {
        let Some(mut best) = try_limits(ShrinkLimits { items: 0, depth }) else { continue };
        let mut fitting_items = 0;
        let mut too_many_items = max_bytes;
        while fitting_items + 1 < too_many_items {
            let items = fitting_items.midpoint(too_many_items);
            match try_limits(ShrinkLimits { items, depth }) {
                Some(larger) => {
                    best = larger;
                    fitting_items = items;
                }
                None => too_many_items = items,
            }
        }
        return best;
    }

    // Not even two levels fit, so only what the next call needs is kept.
    let essentials = keep_essentials(&reply);
    let mut omitted = Omitted::default();
    omitted.add("elsewhere", reply.len() - essentials.len());
    with_omitted(essentials, &omitted)
}

/// Adds the member `omitted` to `reply`, unless nothing is omitted.
fn with_omitted(mut reply: Map<String, Value>, omitted: &Omitted) -> Map<String, Value> {
    if !omitted.0.is_empty() {
        reply.insert("omitted".into(), serde_json::json!(omitted));
    }
    reply
}

/// Copies only the members with essential keys, at every level.
fn keep_essentials(members: &Map<String, Value>) -> Map<String, Value> {
    let mut kept = Map::new();
    for (name, value) in members {
        if !ESSENTIAL_KEYS.contains(&name.as_str()) {
            continue;
        }
        let value = match value {
            Value::Object(inner) => keep_essentials(inner).into(),
            other => other.clone(),
        };
        kept.insert(name.clone(), value);
    }
    kept
}

/// Copies the object at `path` within `limits`, and notes in `omitted` what is left out.
fn shrink_object(
    members: &Map<String, Value>,
    path: &str,
    limits: ShrinkLimits,
    omitted: &mut Omitted,
) -> Map<String, Value> {
    let is_record = members.len() <= MAX_RECORD_MEMBERS;
    let max_members = if limits.depth == 0 {
        0
    } else if is_record {
        members.len()
    } else {
        limits.items
    };
    if members.len() > max_members {
        omitted.add(path, members.len() - max_members);
    }

    let mut kept = Map::new();
    for (name, member) in members.iter().take(max_members) {
        let member_path = if path.is_empty() {
            name.clone()
        } else if is_record {
            format!("{path}.{name}")
        } else {
            format!("{path}.*")
        };
        kept.insert(name.clone(), shrink_value(member, &member_path, limits.one_level_down(), omitted));
    }
    kept
}

/// Copies the value at `path` within `limits`, and notes in `omitted` what is left out.
fn shrink_value(value: &Value, path: &str, limits: ShrinkLimits, omitted: &mut Omitted) -> Value {
    match value {
        Value::Object(members) => shrink_object(members, path, limits, omitted).into(),
        Value::Array(items) => {
            let max_items = if limits.depth == 0 { 0 } else { limits.items };
            if items.len() > max_items {
                omitted.add(path, items.len() - max_items);
            }
            let item_path = format!("{path}.*");
            let mut kept = Vec::with_capacity(items.len().min(max_items));
            for item in items.iter().take(max_items) {
                kept.push(shrink_value(item, &item_path, limits.one_level_down(), omitted));
            }
            kept.into()
        }
        Value::String(text) => {
            let bytes = SHORT_TEXT_BYTES.max(limits.items.saturating_mul(TEXT_BYTES_PER_ITEM));
            let kept = cut_middle(text, TextSize { bytes, lines: usize::MAX });
            if kept.len() < text.len() {
                omitted.add(path, text.chars().count().saturating_sub(kept.chars().count()));
            }
            kept.into()
        }
        scalar => scalar.clone(),
    }
}
