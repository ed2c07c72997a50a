//! The policy's `mcpServers`: the upstream MCP servers whose tools MELRA governs.

mod entry;
mod variables;

pub use entry::{TOOL_NAME_SEPARATOR, Upstream};
pub use variables::{ExpandedUpstream, ExpansionError};

pub use crate::compat::policy_upstream::*;
