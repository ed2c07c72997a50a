//! Tells a front end when to list another MCP server's tools again.

use melra_core::{adapter::Observation, tool_watch::ToolWatch};

use super::Kernel;

impl Kernel {
    /// Waits until the number of times that `server` has announced new tools differs from `seen`, which is 0 at first,
    /// and returns that number. It starts no server. `None` if the adapter has stopped.
    pub async fn upstream_tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        match self.context.adapters.observe(ToolWatch { server: server.into(), seen }.to_probe()).await {
            Observation::Response(announcements) => announcements.as_u64(),
            _ => None,
        }
    }
}
