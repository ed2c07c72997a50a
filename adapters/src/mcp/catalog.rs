//! A server's tools as it last listed them. All of it is the server's own text, so all of it is bounded.

use std::{collections::HashSet, sync::Arc};

use melra_core::{
    adapter::Fingerprint,
    display::{shorten, visible, visible_lines},
    policy::upstream::Upstream,
    to_json,
};
use rmcp::model::{JsonObject, Tool};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const MOST_TOOLS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_DESCRIPTION: usize = 8192;
const LONGEST_HINT: usize = 600;

#[derive(Default)]
pub(super) struct Catalog {
    tools: Vec<Tool>,
    names: HashSet<String>,
    bytes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    name: &'a str,
    description: String,
    input_schema: &'a Arc<JsonObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a Arc<JsonObject>>,
    /// By the policy.
    read_only: bool,
}

impl Catalog {
    /// Adds one page. A name that comes twice is an error: nobody could tell which of them a call would reach.
    pub(super) fn extend(&mut self, page: Vec<Tool>) -> Result<(), &'static str> {
        for tool in page {
            self.bytes += to_json(&tool).len();
            if self.tools.len() == MOST_TOOLS || self.bytes > MOST_BYTES {
                return Err("its list is over 1,000 tools or 4 MiB");
            }
            if !self.names.insert(tool.name.to_string()) {
                return Err("it lists a tool twice");
            }
            self.tools.push(tool);
        }
        Ok(())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Of all that tells a person what the tool does, uncut, and whatever the order of its keys.
    pub(super) fn fingerprint(&self, name: &str) -> Option<Fingerprint> {
        let tool = self.tools.iter().find(|tool| tool.name == name)?;
        let mut meaning = json!([tool.description, tool.input_schema, tool.output_schema]);
        meaning.sort_all_objects();
        Some(Fingerprint(hex::encode(Sha256::digest(to_json(&meaning)))))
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
        json!({"success": true, "tools": tools.collect::<Vec<_>>()})
    }
}
