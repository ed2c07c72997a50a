//! What a reply is about, where that decides which part of it to leave out.

use std::{collections::HashSet, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use melra_core::operation::file::Encoding;
use melra_workflows::NodeStatus;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    result_in, result_name,
    shrink::Omitted,
    text::{Room, cut_middle, first_lines},
};

const TASK_IDS_A_NODE: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    FileRead,
    FileList,
    Run,
    Other,
}

impl Subject {
    pub(crate) fn of_capability(capability: &str) -> Self {
        match capability {
            "file.read" => Self::FileRead,
            "file.list" => Self::FileList,
            _ => Self::Other,
        }
    }

    /// Prepares JSON that is too large, and whose lists will lose their ends.
    pub(super) fn put_least_useful_last(self, reply: &mut Map<String, Value>, omitted: &mut Omitted) {
        match self {
            Self::FileList => drop_ignored_entries(reply, omitted),
            Self::Run => match reply.get_mut("run").and_then(Value::as_object_mut) {
                Some(run) => order_nodes(run, "run.nodes", omitted),
                None => order_nodes(reply, "nodes", omitted),
            },
            Self::FileRead | Self::Other => {}
        }
    }

    /// The part of a long text that fits. A file's text is cut at a line, and its result says where to go on.
    pub(super) fn cut(self, text: &str, room: Room, result: Option<&mut Map<String, Value>>) -> String {
        match result {
            Some(read) if self == Self::FileRead => match read.get("encoding").map(Encoding::deserialize) {
                Some(Ok(Encoding::Base64)) => cut_base64_read(text, room, read),
                _ => cut_text_read(text, room, read),
            },
            _ => cut_middle(text, room).into_owned(),
        }
    }
}

fn cut_text_read(content: &str, room: Room, read: &mut Map<String, Value>) -> String {
    let (kept, lines_kept) = match first_lines(content, room) {
        // A line that is longer than a whole reply loses its middle, or reading could never get past it.
        "" => (cut_middle(content.split_inclusive('\n').next().unwrap_or_default(), room).into_owned(), 1),
        lines => (lines.to_owned(), Room::of(lines).lines as u64),
    };
    note_lines(read, Room::of(content).lines as u64, lines_kept);
    kept
}

/// Bytes are read by the line too, so the pieces of a file can be decoded one by one and joined.
fn cut_base64_read(content: &str, room: Room, read: &mut Map<String, Value>) -> String {
    let bytes = BASE64_STANDARD.decode(content).unwrap_or_default();
    let count_lines = |bytes: &[u8]| bytes.split_inclusive(|byte| *byte == b'\n').count() as u64;
    let fitting = &bytes[..bytes.len().min(room.bytes / 4 * 3)];
    let Some(last_line_end) = fitting.iter().rposition(|byte| *byte == b'\n') else {
        return cut_middle(content, room).into_owned();
    };
    let kept = &fitting[..=last_line_end];
    note_lines(read, count_lines(&bytes), count_lines(kept));
    BASE64_STANDARD.encode(kept)
}

fn note_lines(read: &mut Map<String, Value>, lines_read: u64, lines_kept: u64) {
    if !read.contains_key("startLine") {
        read.insert("startLine".into(), 1.into());
        read.insert("totalLines".into(), lines_read.into());
    }
    let next_offset = read["startLine"].as_u64().unwrap_or(1) + lines_kept;
    read.insert("endLine".into(), (next_offset - 1).into());
    if lines_kept < lines_read {
        read.insert("nextOffset".into(), next_offset.into());
    }
}

fn drop_ignored_entries(reply: &mut Map<String, Value>, omitted: &mut Omitted) {
    let path = format!("{}.entries", result_name(reply));
    let Some(list) = result_in(reply) else { return };
    let Some(Value::Array(folders)) = list.get("ignoredFolders").cloned() else { return };
    let Some(Value::Array(entries)) = list.get_mut("entries") else { return };
    let folders: HashSet<_> = folders.iter().filter_map(Value::as_str).map(Path::new).collect();
    let before = entries.len();
    entries.retain(|entry| {
        let name = Path::new(entry["name"].as_str().unwrap_or_default());
        !name.ancestors().skip(1).any(|parent| folders.contains(parent))
    });
    omitted.add(&path, before - entries.len());
}

/// Puts first the nodes that need somebody, and keeps only the last few tasks of each.
fn order_nodes(run: &mut Map<String, Value>, path: &str, omitted: &mut Omitted) {
    let Some(Value::Object(nodes)) = run.get_mut("nodes") else { return };
    let mut ordered: Vec<_> = std::mem::take(nodes).into_iter().collect();
    ordered.sort_by_cached_key(|(_, node)| match NodeStatus::deserialize(&node["status"]) {
        Ok(NodeStatus::Failed | NodeStatus::RecoveryRequired) => 0,
        Ok(status) if status.is_waiting() => 1,
        Ok(status) if !status.is_done() => 2,
        _ => 3,
    });
    for (_, node) in &mut ordered {
        if let Some(Value::Array(task_ids)) = node.get_mut("taskIds")
            && task_ids.len() > TASK_IDS_A_NODE
        {
            let earlier = task_ids.drain(..task_ids.len() - TASK_IDS_A_NODE);
            omitted.add(&format!("{path}.*.taskIds"), earlier.len());
        }
    }
    nodes.extend(ordered);
}
