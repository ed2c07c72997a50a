//! How the kernel waits for another MCP server to announce that its tools have changed.

use crate::adapter::Probe;

/// No server's name holds this character.
const SEPARATOR: char = '@';

/// Answered by [`Observation::Response`](crate::adapter::Observation::Response) with the number of announcements that
/// the server has made, once that differs from `seen`.
///
/// Programs that embed MELRA match on every variant of [`Probe`], so this travels as a [`Probe::Tools`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolWatch {
    pub server: String,
    pub seen: u64,
}

impl ToolWatch {
    pub fn to_probe(&self) -> Probe {
        Probe::Tools { server: format!("{}{SEPARATOR}{}", self.server, self.seen) }
    }

    /// `None` for any other probe.
    pub fn from_probe(probe: &Probe) -> Option<Self> {
        let Probe::Tools { server } = probe else { return None };
        let (server, seen) = server.split_once(SEPARATOR)?;
        Some(Self { server: server.into(), seen: seen.parse().ok()? })
    }
}
