//! Measures what a YAML text would expand to, without building it.

use std::collections::HashMap;

use melra_core::input::{JsonLimitError, JsonSize, MAX_DEPTH, RESERVED_KEY};

use super::events::{Event, Events};

/// The expanded text may be as long as a JSON request may be.
const MAX_TEXT_BYTES: usize = melra_server::MAX_MESSAGE_BYTES;
/// Directives are limited because the parser compares each tag and each directive with every directive.
const MAX_TAG_DIRECTIVES: usize = 100;
/// A few lines of aliases can ask for this many values, so the limit is far below what a file may spell out.
const MAX_VALUES_FROM_ALIASES: usize = 1_000_000;

/// The limit that a YAML text exceeds.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum YamlLimitError {
    #[error("by line {line}, with its aliases expanded, the YAML {limit}")]
    Size { line: u64, limit: JsonLimitError },
    #[error("by line {line}, with its aliases expanded, the YAML has over 32 MiB of text")]
    Text { line: u64 },
    #[error("by line {line}, the YAML's aliases stand for over {MAX_VALUES_FROM_ALIASES} values and keys")]
    Aliases { line: u64 },
    #[error("the alias on line {line} is inside its own anchor")]
    Recursive { line: u64 },
    #[error("the anchor on line {line} has the name of an earlier one; give each anchor its own name")]
    AnchorReused { line: u64 },
    #[error("the YAML has over {MAX_TAG_DIRECTIVES} %TAG directives")]
    TagDirectives,
}

/// The measurements of a YAML node with its aliases expanded.
#[derive(Clone, Copy)]
struct ExpandedNode {
    size: JsonSize,
    /// The number of levels of lists and mappings in the node, the node itself included.
    depth: usize,
}

/// A list or a mapping whose end has not been reached.
struct OpenCollection {
    node: ExpandedNode,
    anchor: Option<Vec<u8>>,
}

/// Adds up the expanded size of a document, one event at a time.
#[derive(Default)]
struct ExpansionCounter {
    total: JsonSize,
    values_from_aliases: usize,
    /// The collections around the current position, outermost first.
    open_collections: Vec<OpenCollection>,
    /// The node that each anchor names. It is `None` until that node has ended.
    anchors: HashMap<Vec<u8>, Option<ExpandedNode>>,
    /// The line on which an anchor's name was first used again.
    reused_anchor_line: Option<u64>,
}

/// Refuses a text that would expand past the limits. Call this before yaml_serde sees `text`; a syntax error is left
/// for yaml_serde to report.
pub(crate) fn check_limits(text: &str) -> Result<(), YamlLimitError> {
    let directives = text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).filter(|line| line.starts_with("%TAG"));
    if directives.count() > MAX_TAG_DIRECTIVES {
        return Err(YamlLimitError::TagDirectives);
    }

    let mut counter = ExpansionCounter::default();
    for (event, line) in Events::new(text) {
        counter.handle_event(event, line)?;
    }
    Ok(())
}

impl ExpansionCounter {
    fn handle_event(&mut self, event: Event, line: u64) -> Result<(), YamlLimitError> {
        match event {
            Event::Scalar { anchor, text, tag_bytes } => {
                if text == RESERVED_KEY.as_bytes() {
                    return Err(YamlLimitError::Size { line, limit: JsonLimitError::ReservedKey });
                }
                let text_bytes = text.len() + tag_bytes;
                let node = ExpandedNode { size: JsonSize { values: 1, collections: 0, text_bytes }, depth: 0 };
                self.declare_anchor(anchor.as_deref(), line)?;
                self.add_to_total(node, line)?;
                self.finish_node(node, anchor);
            }
            Event::CollectionStart { anchor, tag_bytes, .. } => {
                let node =
                    ExpandedNode { size: JsonSize { values: 1, collections: 1, text_bytes: tag_bytes }, depth: 1 };
                self.declare_anchor(anchor.as_deref(), line)?;
                self.add_to_total(node, line)?;
                self.open_collections.push(OpenCollection { node, anchor });
            }
            Event::CollectionEnd => {
                if let Some(OpenCollection { node, anchor }) = self.open_collections.pop() {
                    self.finish_node(node, anchor);
                }
            }
            Event::Alias { anchor } => {
                // yaml_serde reports an unknown anchor, and reads no further.
                let Some(node) = self.anchors.get(&anchor) else { return Ok(()) };
                let node = node.ok_or(YamlLimitError::Recursive { line })?;
                self.values_from_aliases += node.size.values;
                if self.values_from_aliases > MAX_VALUES_FROM_ALIASES {
                    return Err(YamlLimitError::Aliases { line });
                }
                self.add_to_total(node, line)?;
                self.finish_node(node, None);
            }
            Event::Other => {}
        }
        Ok(())
    }

    /// Records a node's anchor, if it has one, and refuses a reuse of a name that yaml_serde would misread.
    ///
    /// yaml_serde numbers an anchor by how many names it knows. So the anchor that follows a reused name gets the same
    /// number as that one, and their aliases are mixed up.
    fn declare_anchor(&mut self, anchor: Option<&[u8]>, line: u64) -> Result<(), YamlLimitError> {
        let Some(anchor) = anchor else { return Ok(()) };
        if let Some(line) = self.reused_anchor_line {
            return Err(YamlLimitError::AnchorReused { line });
        }
        if self.anchors.insert(anchor.to_vec(), None).is_some() {
            // An unfinished node of that name must not overwrite this one when it ends.
            if self.open_collections.iter().any(|collection| collection.anchor.as_deref() == Some(anchor)) {
                return Err(YamlLimitError::AnchorReused { line });
            }
            self.reused_anchor_line = Some(line);
        }
        Ok(())
    }

    /// Adds a node to the document's size, and checks the limits.
    fn add_to_total(&mut self, node: ExpandedNode, line: u64) -> Result<(), YamlLimitError> {
        if self.open_collections.len() + node.depth > MAX_DEPTH {
            return Err(YamlLimitError::Size { line, limit: JsonLimitError::Depth });
        }
        self.total += node.size;
        if self.total.text_bytes > MAX_TEXT_BYTES {
            return Err(YamlLimitError::Text { line });
        }
        self.total.check().map_err(|limit| YamlLimitError::Size { line, limit })
    }

    /// Records a complete node under its anchor, and adds it to the collection around it.
    fn finish_node(&mut self, node: ExpandedNode, anchor: Option<Vec<u8>>) {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, Some(node));
        }
        if let Some(OpenCollection { node: parent, .. }) = self.open_collections.last_mut() {
            parent.size += node.size;
            parent.depth = parent.depth.max(node.depth + 1);
        }
    }
}
