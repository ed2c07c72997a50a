//! The tools of other MCP servers.

use async_trait::async_trait;
use melra_core::adapter::{Adapter, Fault, Leash, Output, Permit};

use crate::{Guard, Surroundings};

pub struct McpAdapter;

impl McpAdapter {
    pub fn new(_surroundings: Surroundings, _guard: Guard) -> Self {
        Self
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    async fn dispatch(&self, _permit: Permit, _leash: Leash) -> Result<Output, Fault> {
        Err(Fault::Refused("operation_capability_unavailable:mcp".into()))
    }
}
