//! The kinds of reply that are shortened in a special way, because some parts of them matter more than others.

use std::{collections::HashSet, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use melra_core::{
    operation::{
        Kind,
        file::{Encoding, FileAction},
    },
    task::Task,
};
use melra_workflows::NodeStatus;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    shrink::Omitted,
    task_result::{result_key, result_mut},
    text::{TextSize, cut_middle, first_lines},
};

/// How many of its latest task ids, and of its first failed items, a node keeps in a run that is too large.
const MAX_LISTED_PER_NODE: usize = 3;

/// What a reply holds, as far as that decides which part of it to leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplyKind {
    /// A file's content, which is cut at a line so that the caller can read on from there.
    FileRead,
    /// A folder's entries, of which those inside ignored folders are left out first.
    FileList,
    /// A workflow run, of which the finished nodes are left out first.
    Run,
    Other,
}

impl ReplyKind {
    /// Returns the kind of a reply that holds this task's result.
    pub(crate) fn of_task(task: &Task) -> Self {
        if task.is_action(Kind::File, FileAction::Read) {
            Self::FileRead
        } else if task.is_action(Kind::File, FileAction::List) {
            Self::FileList
        } else {
            Self::Other
        }
    }

    /// Prepares a reply that is too large and whose lists are about to lose their ends. What matters least is moved to
    /// the end of its list, or removed at once and counted in `omitted`.
    pub(super) fn put_least_useful_last(self, reply: &mut Map<String, Value>, omitted: &mut Omitted) {
        match self {
            Self::FileList => remove_ignored_entries(reply, omitted),
            Self::Run => match reply.get_mut("run").and_then(Value::as_object_mut) {
                Some(run) => sort_and_trim_nodes(run, "run.nodes", omitted),
                None => sort_and_trim_nodes(reply, "nodes", omitted),
            },
            Self::FileRead | Self::Other => {}
        }
    }

    /// Returns the part of a long text that fits. A file's content is cut at a line, and `result` is updated to say
    /// where to read on.
    pub(super) fn cut_text(self, text: &str, limit: TextSize, result: Option<&mut Map<String, Value>>) -> String {
        if self == Self::FileRead
            && let Some(result) = result
        {
            return match result.get("encoding").map(Encoding::deserialize) {
                Some(Ok(Encoding::Base64)) => cut_base64_content(text, limit, result),
                _ => cut_text_content(text, limit, result),
            };
        }
        cut_middle(text, limit).into_owned()
    }
}

fn cut_text_content(content: &str, limit: TextSize, result: &mut Map<String, Value>) -> String {
    let lines_read = TextSize::of(content).lines as u64;
    let whole_lines = first_lines(content, limit);
    if whole_lines.is_empty() {
        // A line that is longer than a whole reply loses its middle, or reading could never get past it.
        let first_line = content.split_inclusive('\n').next().unwrap_or_default();
        record_lines_kept(result, lines_read, 1);
        return cut_middle(first_line, limit).into_owned();
    }
    record_lines_kept(result, lines_read, TextSize::of(whole_lines).lines as u64);
    whole_lines.to_owned()
}

/// Cuts base64 content at a line end of the decoded bytes, so that the pieces of a file can be decoded one by one and
/// joined.
fn cut_base64_content(content: &str, limit: TextSize, result: &mut Map<String, Value>) -> String {
    let bytes = BASE64_STANDARD.decode(content).unwrap_or_default();
    let count_lines = |bytes: &[u8]| bytes.split_inclusive(|byte| *byte == b'\n').count() as u64;
    // Base64 takes four characters for every three bytes.
    let fitting = &bytes[..bytes.len().min(limit.bytes / 4 * 3)];
    let Some(last_line_end) = fitting.iter().rposition(|byte| *byte == b'\n') else {
        return cut_middle(content, limit).into_owned();
    };
    let kept = &fitting[..=last_line_end];
    record_lines_kept(result, count_lines(&bytes), count_lines(kept));
    BASE64_STANDARD.encode(kept)
}

/// Updates the line numbers in the result of a file read, of whose lines only the first `lines_kept` remain.
fn record_lines_kept(result: &mut Map<String, Value>, lines_read: u64, lines_kept: u64) {
    if !result.contains_key("startLine") {
        result.insert("startLine".into(), 1.into());
        result.insert("totalLines".into(), lines_read.into());
    }
    let next_offset = result["startLine"].as_u64().unwrap_or(1) + lines_kept;
    result.insert("endLine".into(), (next_offset - 1).into());
    if lines_kept < lines_read {
        result.insert("nextOffset".into(), next_offset.into());
    }
}

/// Removes the entries of a folder's listing that lie inside one of its `ignoredFolders`.
fn remove_ignored_entries(reply: &mut Map<String, Value>, omitted: &mut Omitted) {
    let path = format!("{}.entries", result_key(reply));
    let Some(list) = result_mut(reply) else { return };
    let Some(Value::Array(folders)) = list.get("ignoredFolders").cloned() else { return };
    let Some(Value::Array(entries)) = list.get_mut("entries") else { return };
    let folders: HashSet<_> = folders.iter().filter_map(Value::as_str).map(Path::new).collect();
    let count_before = entries.len();
    entries.retain(|entry| {
        let name = Path::new(entry["name"].as_str().unwrap_or_default());
        !name.ancestors().skip(1).any(|parent| folders.contains(parent))
    });
    omitted.add(&path, count_before - entries.len());
}

/// Puts first the nodes that need attention, and keeps only a few task ids and failed items of each node.
fn sort_and_trim_nodes(run: &mut Map<String, Value>, path: &str, omitted: &mut Omitted) {
    let Some(Value::Object(nodes)) = run.get_mut("nodes") else { return };
    let mut ordered: Vec<_> = std::mem::take(nodes).into_iter().collect();
    ordered.sort_by_cached_key(|(_, node)| attention_rank(node));
    for (_, node) in &mut ordered {
        if let Some(Value::Array(task_ids)) = node.get_mut("taskIds")
            && task_ids.len() > MAX_LISTED_PER_NODE
        {
            let earlier = task_ids.drain(..task_ids.len() - MAX_LISTED_PER_NODE);
            omitted.add(&format!("{path}.*.taskIds"), earlier.len());
        }
        if let Some(Value::Array(failed_items)) = node.get_mut("failedItems")
            && failed_items.len() > MAX_LISTED_PER_NODE
        {
            omitted.add(&format!("{path}.*.failedItems"), failed_items.drain(MAX_LISTED_PER_NODE..).len());
        }
    }
    nodes.extend(ordered);
}

/// Ranks a node by how urgently it needs attention. The lowest rank is the most urgent.
fn attention_rank(node: &Value) -> u8 {
    match NodeStatus::deserialize(&node["status"]) {
        Ok(NodeStatus::Failed | NodeStatus::RecoveryRequired) => 0,
        Ok(status) if status.is_waiting() => 1,
        Ok(status) if !status.is_done() => 2,
        _ => 3,
    }
}
