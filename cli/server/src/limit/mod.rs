//! Fits a reply within what an agent app passes on to its model.
//!
//! The first item stays JSON and keeps the status. Long texts follow it as plain items, with real line ends. Whatever
//! is left out is named in the JSON's `omitted`.

mod shrink;
mod subject;
mod text;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use shrink::{Omitted, json_len};
pub(crate) use subject::Subject;
use text::{Room, cut_middle};

/// A text that is no longer than this stays in the JSON.
const LONGEST_INLINE_TEXT: usize = 2000;
const TEXT_FIELDS: &[&str] = &["content", "stdout", "stderr", "screen", "text", "html"];
const MOST_TEXT_ITEMS: usize = 8;
/// Kept free for what a cut adds to the JSON, such as `nextOffset`, and for a line end between items.
const RESERVE: usize = 200;
const RESERVE_A_TEXT: usize = 10;
/// Apps limit lines as well as size: OpenCode passes on 2,000. A limit of 30,000 allows 1,875.
const BYTES_A_LINE: usize = 16;
const LEAST_LINES: usize = 1000;

/// The most characters in all the texts of one reply. They are counted as UTF-8 bytes, as some apps count them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReplyLimit(usize);

/// A long text that was taken out of the JSON.
struct TextItem {
    /// Where it stood, such as `result.stdout`.
    field: String,
    text: String,
}

#[derive(Serialize)]
struct TextItemEntry<'a> {
    field: &'a str,
    lines: usize,
}

impl ReplyLimit {
    /// Anything less could not hold a status and its advice.
    pub const LEAST: usize = 1000;

    pub fn new(characters: usize) -> Option<Self> {
        (characters >= Self::LEAST).then_some(Self(characters))
    }

    pub(crate) fn fit_refusal(self, refusal: &str) -> String {
        cut_middle(refusal, self.room()).into_owned()
    }

    fn room(self) -> Room {
        Room { bytes: self.0, lines: (self.0 / BYTES_A_LINE).max(LEAST_LINES) }
    }

    /// The text items of a reply whose JSON is `json`.
    pub(crate) fn fit(self, json: String, subject: Subject) -> Vec<String> {
        let longest_inline = LONGEST_INLINE_TEXT.min(self.0 / 4);
        if json.len() <= longest_inline {
            return vec![json];
        }
        let mut omitted = Omitted::default();
        let mut reply = parse(&json, &mut omitted);
        let mut texts = take_texts(&mut reply, longest_inline, (self.0 / Self::LEAST).min(MOST_TEXT_ITEMS));
        let index = json_len(&index_of(&texts));
        let available = self.0.saturating_sub(RESERVE + index + RESERVE_A_TEXT * texts.len());

        // Long texts may take up to half of the room from the JSON.
        let text_bytes: usize = texts.iter().map(|item| item.text.len()).sum();
        let json_room = available.saturating_sub(text_bytes).max(available / 2).max(available.min(Self::LEAST / 2));
        if json_len(&reply) > json_room {
            subject.put_least_useful_last(&mut reply, &mut omitted);
        }
        let mut reply = shrink::within(reply, omitted, json_room);

        let text_room = Room { bytes: available.saturating_sub(json_len(&reply)), ..self.room() };
        let room = text_room.shared_among(&texts.iter().map(|item| Room::of(&item.text)).collect::<Vec<_>>());
        let mut omitted_paths = reply.get("omitted").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let mut is_cut = omitted_paths.any(|path| path.split('.').next() == Some(result_name(&reply)));
        for item in &mut texts {
            if !room.holds(&item.text) {
                item.text = subject.cut(&item.text, room, result_in(&mut reply));
                is_cut = true;
            }
        }
        if let (true, Some(result)) = (is_cut, result_in(&mut reply)) {
            result.insert("truncated".into(), true.into());
        }
        if texts.is_empty() {
            return vec![Value::from(reply).to_string()];
        }
        reply.insert("textItems".into(), index_of(&texts));
        // Some apps join the items with nothing between them.
        let json = format!("{}\n", Value::from(reply));
        std::iter::once(json).chain(texts.into_iter().map(|item| item.text)).collect()
    }
}

/// A member that is nested too deeply for the parser is left out.
fn parse(json: &str, omitted: &mut Omitted) -> Map<String, Value> {
    if let Ok(reply) = serde_json::from_str(json) {
        return reply;
    }
    let mut reply = Map::new();
    for (name, raw) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default() {
        match serde_json::from_str(raw.get()) {
            Ok(value) => drop(reply.insert(name, value)),
            Err(_) => omitted.add(&name, 1),
        }
    }
    reply
}

/// The name of the task's result in the reply. A harness tool calls it `result`, and the other tools `output`.
fn result_name(reply: &Map<String, Value>) -> &'static str {
    if reply.contains_key("output") { "output" } else { "result" }
}

fn result_in(reply: &mut Map<String, Value>) -> Option<&mut Map<String, Value>> {
    reply.get_mut(result_name(reply))?.as_object_mut()
}

fn take_texts(reply: &mut Map<String, Value>, longest_inline: usize, most: usize) -> Vec<TextItem> {
    let root = result_name(reply);
    let mut texts = Vec::new();
    let mut take = |members: &mut Map<String, Value>, name: &str, parent: &str| {
        let is_long = members.get(name).and_then(Value::as_str).is_some_and(|text| text.len() > longest_inline);
        if is_long
            && texts.len() < most
            && let Some(Value::String(text)) = members.shift_remove(name)
        {
            texts.push(TextItem { field: format!("{parent}.{name}"), text });
        }
    };
    let Some(result) = result_in(reply) else { return Vec::new() };
    for name in TEXT_FIELDS {
        take(result, name, root);
    }
    // Another server's result has a list of items.
    for (at, item) in result.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
        if let Value::Object(item) = item {
            take(item, "text", &format!("{root}.content.{at}"));
        }
    }
    texts
}

/// Says which field each following item stands for. Apps join the items, so the counts of lines tell them apart.
fn index_of(texts: &[TextItem]) -> Value {
    let entries = texts.iter().map(|item| TextItemEntry { field: &item.field, lines: Room::of(&item.text).lines });
    json!(entries.collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(depth: usize, width: usize) -> Value {
        match depth {
            0 => "é\"\n".repeat(50).into(),
            _ => (0..width).map(|at| (format!("key {at}"), nested(depth - 1, width))).collect(),
        }
    }

    #[test]
    fn every_shape_of_result_fits_every_limit_and_keeps_its_status() {
        let item = json!({"type": "text", "text": "日本語\n".repeat(3000)});
        let results = [
            json!({"stdout": "x\n".repeat(50_000), "stderr": "🦀".repeat(50_000), "screen": "\u{1}".repeat(1999)}),
            json!({"content": vec![item; 30], "structuredContent": nested(4, 5)}),
            json!({"content": "y".repeat(100_000), "encoding": "utf8", "path": "p".repeat(4000)}),
            json!({"k".repeat(50_000): 1, "list": vec![vec![0; 300]; 300]}),
            (0..5000).map(|at| (at.to_string(), Value::from(at))).collect(),
            (0..200).fold(json!("deep".repeat(9000)), |inner, _| json!([inner])),
            "not an object ".repeat(9000).into(),
        ];
        for (case, result) in results.iter().enumerate() {
            let reply = json!({"status": "failed", "taskId": "t", "result": result, "error": "e".repeat(10_000)});
            for limit in [1000, 1001, 2500, 8000, 30_000] {
                for subject in [Subject::FileRead, Subject::Other] {
                    let items = ReplyLimit(limit).fit(reply.to_string(), subject);
                    assert!(items.join("\n").len() <= limit, "case {case} at {limit}");
                    assert!(items.join("\n").lines().count() < 2000, "case {case} at {limit}");
                    let first: Value = serde_json::from_str(&items[0]).unwrap();
                    assert_eq!((&first["status"], &first["taskId"]), (&json!("failed"), &json!("t")));
                    assert!(first["omitted"].is_object() || first["result"]["truncated"] == true, "{first}");
                    assert_eq!(first["textItems"].as_array().map_or(0, Vec::len), items.len() - 1);
                }
            }
        }
    }
}
