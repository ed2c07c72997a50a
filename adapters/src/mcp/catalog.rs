//! A server's tools as it last listed them. All of it is the server's own text, so all of it is bounded.

use std::collections::{BTreeSet, HashSet};

use melra_core::{
    adapter::Fingerprint,
    display::{shorten, visible, visible_lines},
    policy::upstream::Upstream,
    to_json,
};
use rmcp::model::JsonObject;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::page::{Page, Tool};

const MOST_TOOLS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_DESCRIPTION: usize = 8192;
const LONGEST_HINT: usize = 600;

#[derive(Default)]
pub(super) struct Catalog {
    tools: Vec<Tool>,
    /// Other definitions under a name that `tools` has.
    redefinitions: Vec<Tool>,
    names: HashSet<String>,
    bytes: usize,
    warnings: BTreeSet<Warning>,
}

/// Why a catalog may lack something that the server meant to list.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum Warning {
    #[error("mcp_tool_unnamed: entries with no name of 1 to 256 characters are left out")]
    Unnamed,
    #[error("mcp_tool_repeated: a name has more than one definition, and the first is shown")]
    Redefined,
    #[error("mcp_list_too_long: only the first 1,000 tools, 4 MiB or 100 pages are used")]
    TooLong,
    #[error("mcp_list_repeats: the list is used up to where its pages repeat")]
    PagesRepeat,
    #[error("mcp_list_incomplete: the list is used up to a page that could not be read")]
    PageUnreadable,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    name: &'a str,
    description: String,
    input_schema: &'a JsonObject,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a JsonObject>,
    /// By the policy.
    read_only: bool,
}

impl Catalog {
    /// Adds one page. After an error, no further page is worth asking for.
    pub(super) fn extend(&mut self, page: Page) -> Result<(), Warning> {
        if page.unnamed > 0 {
            self.warnings.insert(Warning::Unnamed);
        }
        let is_repeat = !page.tools.is_empty() && page.tools.iter().all(|tool| self.has(&tool.name));
        for tool in page.tools {
            if self.definitions(&tool.name).any(|known| *known == tool) {
                continue;
            }
            self.bytes += to_json(&tool).len();
            if self.tools.len() + self.redefinitions.len() == MOST_TOOLS || self.bytes > MOST_BYTES {
                return Err(Warning::TooLong);
            }
            if self.names.insert(tool.name.clone()) {
                self.tools.push(tool);
            } else {
                self.warnings.insert(Warning::Redefined);
                self.redefinitions.push(tool);
            }
        }
        if is_repeat { Err(Warning::PagesRepeat) } else { Ok(()) }
    }

    pub(super) fn with_warning(mut self, warning: Warning) -> Self {
        self.warnings.insert(warning);
        self
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Of all that tells a person what the tool does, uncut, and whatever the order of its keys. It covers every
    /// definition under the name, since nobody can tell which of them a call reaches.
    pub(super) fn fingerprint(&self, name: &str) -> Option<Fingerprint> {
        let mut hash = Sha256::new();
        for tool in self.definitions(name) {
            let mut meaning = json!([tool.description, tool.input_schema, tool.output_schema]);
            meaning.sort_all_objects();
            hash.update(to_json(&meaning));
        }
        self.has(name).then(|| Fingerprint(hex::encode(hash.finalize())))
    }

    fn definitions(&self, name: &str) -> impl Iterator<Item = &Tool> {
        self.tools.iter().chain(&self.redefinitions).filter(move |tool| tool.name == name)
    }

    /// The names, for an error.
    pub(super) fn hint(&self) -> String {
        let names: Vec<_> = self.tools.iter().map(|tool| &*tool.name).collect();
        if names.is_empty() { "no tools".into() } else { visible(&shorten(&names.join(", "), LONGEST_HINT)) }
    }

    /// The result of `list`.
    pub(super) fn listing(&self, upstream: &Upstream) -> Value {
        let tools = self.tools.iter().map(|tool| Listed {
            name: &tool.name,
            // A model would read characters that no person is shown.
            description: visible_lines(&shorten(tool.description.as_deref().unwrap_or_default(), LONGEST_DESCRIPTION)),
            input_schema: &tool.input_schema,
            output_schema: tool.output_schema.as_ref(),
            read_only: upstream.only_reads(&tool.name),
        });
        let mut listing = json!({"success": true, "tools": tools.collect::<Vec<_>>()});
        if !self.warnings.is_empty() {
            listing["warnings"] = self.warnings.iter().map(Warning::to_string).collect();
        }
        listing
    }
}
