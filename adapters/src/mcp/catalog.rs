//! The tools of an upstream server, as it last listed them. The server controls all of this text, so every part has a
//! size limit.

use std::collections::{BTreeSet, HashSet};

use melra_core::{
    adapter::Fingerprint,
    display::{escape_hidden, escape_hidden_keeping_lines, shorten},
    policy::upstream::Upstream,
    to_json,
};
use rmcp::model::JsonObject;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::tool_page::{Tool, ToolPage};

const MAX_TOOLS: usize = 1000;
const MAX_CATALOG_BYTES: usize = 4 << 20;
const MAX_DESCRIPTION_CHARS: usize = 8192;
const MAX_NAMES_CHARS: usize = 600;

/// The tools from all the pages of one listing.
#[derive(Default)]
pub(super) struct Catalog {
    tools: Vec<Tool>,
    /// Further, different definitions of names that are already in `tools`.
    redefinitions: Vec<Tool>,
    names: HashSet<String>,
    /// The size of all the definitions as JSON.
    bytes: usize,
    warnings: BTreeSet<CatalogWarning>,
}

/// Why a catalog may lack something that the server meant to list.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum CatalogWarning {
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

/// One tool in the result of the `list` action.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedTool<'a> {
    name: &'a str,
    description: String,
    input_schema: &'a JsonObject,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a JsonObject>,
    /// Whether the policy says that the tool only reads. The server's own hints are not trusted for this.
    read_only: bool,
}

impl Catalog {
    /// Adds one page. After an error, no further page is worth asking for.
    pub(super) fn extend(&mut self, page: ToolPage) -> Result<(), CatalogWarning> {
        if page.unnamed_count > 0 {
            self.warnings.insert(CatalogWarning::Unnamed);
        }
        let is_repeat = !page.tools.is_empty() && page.tools.iter().all(|tool| self.has_tool(&tool.name));
        for tool in page.tools {
            if self.definitions(&tool.name).any(|known| *known == tool) {
                continue;
            }
            self.bytes += to_json(&tool).len();
            if self.tools.len() + self.redefinitions.len() == MAX_TOOLS || self.bytes > MAX_CATALOG_BYTES {
                return Err(CatalogWarning::TooLong);
            }
            if self.names.insert(tool.name.clone()) {
                self.tools.push(tool);
            } else {
                self.warnings.insert(CatalogWarning::Redefined);
                self.redefinitions.push(tool);
            }
        }
        if is_repeat { Err(CatalogWarning::PagesRepeat) } else { Ok(()) }
    }

    pub(super) fn with_warning(mut self, warning: CatalogWarning) -> Self {
        self.warnings.insert(warning);
        self
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Hashes the tool's full description and schemas, regardless of the order of their keys.
    ///
    /// The hash covers every definition under the name, since nobody can tell which of them a call reaches.
    pub(super) fn fingerprint(&self, name: &str) -> Option<Fingerprint> {
        let mut hash = Sha256::new();
        for tool in self.definitions(name) {
            let mut definition = json!([tool.description, tool.input_schema, tool.output_schema]);
            definition.sort_all_objects();
            hash.update(to_json(&definition));
        }
        self.has_tool(name).then(|| Fingerprint(hex::encode(hash.finalize())))
    }

    fn definitions(&self, name: &str) -> impl Iterator<Item = &Tool> {
        self.tools.iter().chain(&self.redefinitions).filter(move |tool| tool.name == name)
    }

    /// Lists the tools' names in a form that is short and safe enough for an error message.
    pub(super) fn names_for_error(&self) -> String {
        let names: Vec<_> = self.tools.iter().map(|tool| &*tool.name).collect();
        if names.is_empty() { "no tools".into() } else { escape_hidden(&shorten(&names.join(", "), MAX_NAMES_CHARS)) }
    }

    /// Builds the result of the `list` action.
    pub(super) fn to_list_result(&self, upstream: &Upstream) -> Value {
        let tools = self.tools.iter().map(|tool| ListedTool {
            name: &tool.name,
            // Invisible characters are made visible, since a model would read what no person is shown.
            description: escape_hidden_keeping_lines(&shorten(
                tool.description.as_deref().unwrap_or_default(),
                MAX_DESCRIPTION_CHARS,
            )),
            input_schema: &tool.input_schema,
            output_schema: tool.output_schema.as_ref(),
            read_only: upstream.only_reads(&tool.name),
        });
        let mut listing = json!({"success": true, "tools": tools.collect::<Vec<_>>()});
        if !self.warnings.is_empty() {
            listing["warnings"] = self.warnings.iter().map(CatalogWarning::to_string).collect();
        }
        listing
    }
}
