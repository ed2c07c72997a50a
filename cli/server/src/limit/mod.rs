//! Fits a reply within the size that an agent app passes on to its model.
//!
//! The first text item of a reply stays JSON and keeps the status. Long texts follow it as plain items, with real line
//! ends. Whatever is left out is named in the JSON's `omitted`.

mod reply_kind;
mod shrink;
mod task_result;
mod text;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

pub(crate) use reply_kind::ReplyKind;
use shrink::{Omitted, json_len};
use task_result::{result_key, result_mut};
use text::{TextSize, cut_middle};

/// A text that is no longer than this stays in the JSON.
const MAX_INLINE_TEXT_BYTES: usize = 2000;
/// The fields of a result that move out of the JSON when they are long.
const TEXT_FIELDS: &[&str] = &["content", "stdout", "stderr", "screen", "text", "html"];
const MAX_TEXT_ITEMS: usize = 8;
/// The room that is kept free for what a cut adds to the JSON, such as `nextOffset`.
const RESERVED_BYTES: usize = 200;
/// The room that is kept free for each text item, such as for the line end that an app puts between items.
const RESERVED_BYTES_PER_TEXT: usize = 10;
/// A reply may have one line for each this many bytes of its limit, so a limit of 30,000 allows 1,875 lines. Apps limit
/// lines as well as size: OpenCode passes on 2,000.
const BYTES_PER_LINE: usize = 16;
/// A notice about the policy may take this share of a reply.
const NOTICE_SHARE_DIVISOR: usize = 6;
/// The number of lines that even the smallest limit allows.
const MIN_LINE_LIMIT: usize = 1000;

/// The most characters in all the texts of one reply. They are counted as UTF-8 bytes, as some apps count them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReplyLimit(usize);

/// A long text that was taken out of the JSON, to follow it as an item of its own.
struct TextItem {
    /// The path at which the text stood, such as `result.stdout`.
    field: String,
    text: String,
}

/// An entry of the JSON's `textItems`, which describes one [`TextItem`].
#[derive(Serialize)]
struct TextItemEntry<'a> {
    field: &'a str,
    lines: usize,
}

impl ReplyLimit {
    /// The smallest limit. Anything less could not hold a status and its advice.
    pub const MIN_CHARS: usize = 1000;

    /// Returns `None` if `characters` is below the smallest limit.
    pub fn new(characters: usize) -> Option<Self> {
        if characters >= Self::MIN_CHARS { Some(Self(characters)) } else { None }
    }

    /// Cuts the middle out of an error text that is too long.
    pub(crate) fn fit_refusal(self, refusal: &str) -> String {
        cut_middle(refusal, self.text_limit()).into_owned()
    }

    /// Shortens a notice about the policy, which every reply carries, so that it leaves room for the reply itself.
    pub(crate) fn fit_notice(self, notice: &str) -> String {
        cut_middle(notice, TextSize { bytes: self.0 / NOTICE_SHARE_DIVISOR, ..self.text_limit() }).into_owned()
    }

    /// Turns the JSON of a reply into text items that together fit the limit, with `spare_bytes` left over.
    pub(crate) fn fit(self, json: String, kind: ReplyKind, spare_bytes: usize) -> Vec<String> {
        // Under a small limit, no text inside the JSON may take more than a quarter of the reply.
        let max_inline_bytes = MAX_INLINE_TEXT_BYTES.min(self.0 / 4);
        if json.len() <= max_inline_bytes {
            return vec![json];
        }

        let mut omitted = Omitted::default();
        let mut reply = parse_reply(&json, &mut omitted);
        // A small limit allows fewer text items, so that each has room to say something.
        let max_texts = (self.0 / Self::MIN_CHARS).min(MAX_TEXT_ITEMS);
        let mut texts = take_long_texts(&mut reply, max_inline_bytes, max_texts);
        let overhead = RESERVED_BYTES + json_len(&describe_texts(&texts)) + RESERVED_BYTES_PER_TEXT * texts.len();
        let available = self.0.saturating_sub(overhead + spare_bytes);

        // The JSON gets the room that the texts do not need, but at least half, and at least enough for a status.
        let text_bytes: usize = texts.iter().map(|item| item.text.len()).sum();
        let min_json_bytes = (available / 2).max(available.min(Self::MIN_CHARS / 2));
        let max_json_bytes = available.saturating_sub(text_bytes).max(min_json_bytes);
        if json_len(&reply) > max_json_bytes {
            kind.put_least_useful_last(&mut reply, &mut omitted);
        }
        let mut reply = shrink::shrink_to_fit(reply, omitted, max_json_bytes);

        let text_limit = TextSize { bytes: available.saturating_sub(json_len(&reply)), ..self.text_limit() };
        cut_texts(&mut texts, text_limit, kind, &mut reply);
        into_items(reply, texts)
    }

    fn text_limit(self) -> TextSize {
        TextSize { bytes: self.0, lines: (self.0 / BYTES_PER_LINE).max(MIN_LINE_LIMIT) }
    }
}

/// Parses the JSON of a reply. A member that is nested too deeply for the parser is left out.
fn parse_reply(json: &str, omitted: &mut Omitted) -> Map<String, Value> {
    if let Ok(reply) = serde_json::from_str(json) {
        return reply;
    }

    let mut reply = Map::new();
    for (name, raw) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default() {
        match serde_json::from_str(raw.get()) {
            Ok(value) => {
                reply.insert(name, value);
            }
            Err(_) => omitted.add(&name, 1),
        }
    }
    reply
}

/// Removes up to `max_texts` texts that are longer than `max_inline_bytes` from the task's result.
fn take_long_texts(reply: &mut Map<String, Value>, max_inline_bytes: usize, max_texts: usize) -> Vec<TextItem> {
    let result_path = result_key(reply);
    let Some(result) = result_mut(reply) else { return Vec::new() };

    let mut texts = Vec::new();
    let mut take_if_long = |members: &mut Map<String, Value>, name: &str, parent_path: &str| {
        let is_long = members.get(name).and_then(Value::as_str).is_some_and(|text| text.len() > max_inline_bytes);
        if is_long
            && texts.len() < max_texts
            && let Some(Value::String(text)) = members.shift_remove(name)
        {
            texts.push(TextItem { field: format!("{parent_path}.{name}"), text });
        }
    };
    for name in TEXT_FIELDS {
        take_if_long(result, name, result_path);
    }
    // In the result of an upstream server, `content` is a list of items.
    if let Some(Value::Array(items)) = result.get_mut("content") {
        for (index, item) in items.iter_mut().enumerate() {
            if let Value::Object(item) = item {
                take_if_long(item, "text", &format!("{result_path}.content.{index}"));
            }
        }
    }
    texts
}

/// Cuts the texts so that together they fit `total_limit`, and marks the result as truncated if any of it is missing.
fn cut_texts(texts: &mut [TextItem], total_limit: TextSize, kind: ReplyKind, reply: &mut Map<String, Value>) {
    let sizes: Vec<_> = texts.iter().map(|item| TextSize::of(&item.text)).collect();
    let limit = total_limit.share_among(&sizes);

    let mut is_truncated = has_omissions_in_result(reply);
    for item in texts {
        if !limit.can_hold(&item.text) {
            item.text = kind.cut_text(&item.text, limit, result_mut(reply));
            is_truncated = true;
        }
    }
    if is_truncated && let Some(result) = result_mut(reply) {
        result.insert("truncated".into(), true.into());
    }
}

fn has_omissions_in_result(reply: &Map<String, Value>) -> bool {
    let Some(Value::Object(omitted)) = reply.get("omitted") else { return false };
    omitted.keys().any(|path| path.split('.').next() == Some(result_key(reply)))
}

/// Returns the JSON as the first item, followed by the texts.
fn into_items(mut reply: Map<String, Value>, texts: Vec<TextItem>) -> Vec<String> {
    if texts.is_empty() {
        return vec![Value::from(reply).to_string()];
    }
    reply.insert("textItems".into(), describe_texts(&texts));

    // The JSON ends with a line end, because some apps join the items with nothing between them.
    let mut items = vec![format!("{}\n", Value::from(reply))];
    items.extend(texts.into_iter().map(|item| item.text));
    items
}

/// Builds `textItems`, which says which field each following item stands for. Apps join the items, so a reader tells
/// them apart by their counts of lines.
fn describe_texts(texts: &[TextItem]) -> Value {
    let entries = texts.iter().map(|item| TextItemEntry { field: &item.field, lines: TextSize::of(&item.text).lines });
    json!(entries.collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested_object(depth: usize, width: usize) -> Value {
        match depth {
            0 => "é\"\n".repeat(50).into(),
            _ => (0..width).map(|index| (format!("key {index}"), nested_object(depth - 1, width))).collect(),
        }
    }

    #[test]
    fn every_shape_of_result_fits_every_limit_and_keeps_its_status() {
        let item = json!({"type": "text", "text": "日本語\n".repeat(3000)});
        let results = [
            json!({"stdout": "x\n".repeat(50_000), "stderr": "🦀".repeat(50_000), "screen": "\u{1}".repeat(1999)}),
            json!({"content": vec![item; 30], "structuredContent": nested_object(4, 5)}),
            json!({"content": "y".repeat(100_000), "encoding": "utf8", "path": "p".repeat(4000)}),
            json!({"k".repeat(50_000): 1, "list": vec![vec![0; 300]; 300]}),
            (0..5000).map(|index| (index.to_string(), Value::from(index))).collect(),
            (0..200).fold(json!("deep".repeat(9000)), |inner, _| json!([inner])),
            "not an object ".repeat(9000).into(),
        ];
        for (case, result) in results.iter().enumerate() {
            let reply = json!({"status": "failed", "taskId": "t", "result": result, "error": "e".repeat(10_000)});
            for limit in [1000, 1001, 2500, 8000, 30_000] {
                for kind in [ReplyKind::FileRead, ReplyKind::Other] {
                    let items = ReplyLimit(limit).fit(reply.to_string(), kind, 0);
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
