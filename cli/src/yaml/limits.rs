//! Measures what a YAML text would expand to, without building it.

use std::collections::HashMap;

use melra_core::input::{MAX_DEPTH, OverLimit, RESERVED_KEY, Size};

use super::events::{Event, Events};

/// As much as a JSON file can hold.
const MAX_TEXT_BYTES: usize = melra_server::LONGEST_LINE;
/// The parser compares each tag and each directive with every directive.
const MAX_TAG_DIRECTIVES: usize = 100;
/// A few lines can ask for this much, so it is far less than a file may spell out.
const MAX_VALUES_FROM_ALIASES: usize = 1_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum YamlLimit {
    #[error("by line {line}, with its aliases expanded, the YAML {limit}")]
    Size { line: u64, limit: OverLimit },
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

/// A node with its aliases expanded.
#[derive(Clone, Copy)]
struct Node {
    size: Size,
    /// How many lists and objects nest in it, itself included.
    depth: usize,
}

#[derive(Default)]
struct Meter {
    total: Size,
    values_from_aliases: usize,
    /// The collections that have not ended, each with its anchor.
    open: Vec<(Node, Option<Vec<u8>>)>,
    /// `None` until the anchor's node has ended.
    anchors: HashMap<Vec<u8>, Option<Node>>,
    /// The line on which an anchor's name was first used again.
    reused_on: Option<u64>,
}

/// To be called before yaml_serde sees `text`. A syntax error is left for that to report.
pub(crate) fn check_limits(text: &str) -> Result<(), YamlLimit> {
    let directives = text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).filter(|line| line.starts_with("%TAG"));
    if directives.count() > MAX_TAG_DIRECTIVES {
        return Err(YamlLimit::TagDirectives);
    }
    let mut meter = Meter::default();
    Events::new(text).try_for_each(|(event, line)| meter.read(event, line))
}

impl Meter {
    fn read(&mut self, event: Event, line: u64) -> Result<(), YamlLimit> {
        match event {
            Event::Scalar { anchor, text, tag_bytes } => {
                if text == RESERVED_KEY.as_bytes() {
                    return Err(YamlLimit::Size { line, limit: OverLimit::ReservedKey });
                }
                let text_bytes = text.len() + tag_bytes;
                let node = Node { size: Size { values: 1, collections: 0, text_bytes }, depth: 0 };
                self.declare(anchor.as_deref(), line)?;
                self.count(node, line)?;
                self.finish(node, anchor);
            }
            Event::CollectionStart { anchor, tag_bytes } => {
                let node = Node { size: Size { values: 1, collections: 1, text_bytes: tag_bytes }, depth: 1 };
                self.declare(anchor.as_deref(), line)?;
                self.count(node, line)?;
                self.open.push((node, anchor));
            }
            Event::CollectionEnd => {
                if let Some((node, anchor)) = self.open.pop() {
                    self.finish(node, anchor);
                }
            }
            Event::Alias { anchor } => {
                // yaml_serde reports an unknown anchor, and reads no further.
                let Some(node) = self.anchors.get(&anchor) else { return Ok(()) };
                let node = node.ok_or(YamlLimit::Recursive { line })?;
                self.values_from_aliases += node.size.values;
                if self.values_from_aliases > MAX_VALUES_FROM_ALIASES {
                    return Err(YamlLimit::Aliases { line });
                }
                self.count(node, line)?;
                self.finish(node, None);
            }
            Event::Other => {}
        }
        Ok(())
    }

    /// yaml_serde numbers an anchor by how many names it knows. So the anchor that follows a reused name gets the same
    /// number as that one, and their aliases are mixed up.
    fn declare(&mut self, anchor: Option<&[u8]>, line: u64) -> Result<(), YamlLimit> {
        let Some(anchor) = anchor else { return Ok(()) };
        if let Some(line) = self.reused_on {
            return Err(YamlLimit::AnchorReused { line });
        }
        if self.anchors.insert(anchor.to_vec(), None).is_some() {
            // An unfinished node of that name must not overwrite this one when it ends.
            if self.open.iter().any(|(_, open)| open.as_deref() == Some(anchor)) {
                return Err(YamlLimit::AnchorReused { line });
            }
            self.reused_on = Some(line);
        }
        Ok(())
    }

    fn count(&mut self, node: Node, line: u64) -> Result<(), YamlLimit> {
        if self.open.len() + node.depth > MAX_DEPTH {
            return Err(YamlLimit::Size { line, limit: OverLimit::Depth });
        }
        self.total += node.size;
        if self.total.text_bytes > MAX_TEXT_BYTES {
            return Err(YamlLimit::Text { line });
        }
        self.total.check().map_err(|limit| YamlLimit::Size { line, limit })
    }

    fn finish(&mut self, node: Node, anchor: Option<Vec<u8>>) {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, Some(node));
        }
        if let Some((parent, _)) = self.open.last_mut() {
            parent.size += node.size;
            parent.depth = parent.depth.max(node.depth + 1);
        }
    }
}
