//! Making JSON of any shape smaller, by shortening its longest lists and texts.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use super::text::{Room, cut_middle};

/// Texts up to this length, such as advice, stay whole for as long as possible.
const SHORT_TEXT: usize = 400;
/// An object with no more members than this is taken for a record, whose fields all matter.
const RECORD_MEMBERS: usize = 32;
/// How much longer the texts may be for each item more that the lists keep.
const TEXT_AN_ITEM: usize = 50;
const MOST_PATHS_NAMED: usize = 8;
/// What the next call needs, and where that stands.
const ESSENTIAL: &[&str] = &["status", "id", "taskId", "phrase", "approvalId", "approval", "task", "run"];

/// How many items, members or characters are missing at each path.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Omitted(BTreeMap<String, usize>);

impl Omitted {
    pub(super) fn add(&mut self, path: &str, count: usize) {
        let path = format!("{path:.60}");
        let is_named = self.0.len() < MOST_PATHS_NAMED || self.0.contains_key(&path);
        *self.0.entry(if is_named { path } else { "elsewhere".into() }).or_default() += count;
    }
}

pub(super) fn json_len(value: &impl Serialize) -> usize {
    melra_core::to_json(value).len()
}

#[derive(Clone, Copy)]
struct Bounds {
    items: usize,
    depth: usize,
}

/// The largest form of `reply` that takes at most `room` bytes, with `omitted` among its members.
pub(super) fn within(reply: Map<String, Value>, omitted: Omitted, room: usize) -> Map<String, Value> {
    if json_len(&reply) + json_len(&omitted) + r#","omitted":"#.len() <= room {
        return naming(reply, &omitted);
    }
    let fitting = |bounds| {
        let mut omitted = omitted.clone();
        let smaller = naming(object(&reply, "", bounds, &mut omitted), &omitted);
        (json_len(&smaller) <= room).then_some(smaller)
    };
    for depth in [usize::MAX, 3, 2] {
        let Some(mut best) = fitting(Bounds { items: 0, depth }) else { continue };
        let mut fits = 0;
        let mut too_many = room;
        while fits + 1 < too_many {
            let items = fits.midpoint(too_many);
            match fitting(Bounds { items, depth }) {
                Some(larger) => (best, fits) = (larger, items),
                None => too_many = items,
            }
        }
        return best;
    }
    let mut omitted = Omitted::default();
    let kept = essentials(&reply);
    omitted.add("elsewhere", reply.len() - kept.len());
    naming(kept, &omitted)
}

fn naming(mut reply: Map<String, Value>, omitted: &Omitted) -> Map<String, Value> {
    if !omitted.0.is_empty() {
        reply.insert("omitted".into(), serde_json::json!(omitted));
    }
    reply
}

fn essentials(members: &Map<String, Value>) -> Map<String, Value> {
    let kept = members.iter().filter(|(name, _)| ESSENTIAL.contains(&name.as_str()));
    let inner = |value: &Value| value.as_object().map_or_else(|| value.clone(), |members| essentials(members).into());
    kept.map(|(name, value)| (name.clone(), inner(value))).collect()
}

fn object(members: &Map<String, Value>, path: &str, bounds: Bounds, omitted: &mut Omitted) -> Map<String, Value> {
    let most = match bounds.depth {
        0 => 0,
        _ if members.len() <= RECORD_MEMBERS => members.len(),
        _ => bounds.items,
    };
    if members.len() > most {
        omitted.add(path, members.len() - most);
    }
    let inside = Bounds { depth: bounds.depth.saturating_sub(1), ..bounds };
    let mut kept = Map::new();
    for (name, member) in members.iter().take(most) {
        let path = match path {
            "" => name.clone(),
            _ if members.len() > RECORD_MEMBERS => format!("{path}.*"),
            _ => format!("{path}.{name}"),
        };
        kept.insert(name.clone(), value(member, &path, inside, omitted));
    }
    kept
}

fn value(whole: &Value, path: &str, bounds: Bounds, omitted: &mut Omitted) -> Value {
    match whole {
        Value::Object(members) => object(members, path, bounds, omitted).into(),
        Value::Array(items) => {
            let most = if bounds.depth == 0 { 0 } else { bounds.items };
            if items.len() > most {
                omitted.add(path, items.len() - most);
            }
            let inside = Bounds { depth: bounds.depth.saturating_sub(1), ..bounds };
            let path = format!("{path}.*");
            items.iter().take(most).map(|item| value(item, &path, inside, omitted)).collect()
        }
        Value::String(text) => {
            let bytes = SHORT_TEXT.max(bounds.items.saturating_mul(TEXT_AN_ITEM));
            let kept = cut_middle(text, Room { bytes, lines: usize::MAX });
            if kept.len() < text.len() {
                omitted.add(path, text.chars().count().saturating_sub(kept.chars().count()));
            }
            kept.into()
        }
        scalar => scalar.clone(),
    }
}
