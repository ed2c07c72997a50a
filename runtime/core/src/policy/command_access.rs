//! What policy lets one command reach, which its sandbox then enforces.

use std::path::PathBuf;

use super::{commands, effective::Policy, path_pattern::PathPattern, rules::SandboxNetwork};
use crate::operation::{Trait, terminal::Invocation};

/// The limits of one command. Policy decides them at the claim.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct CommandAccess {
    /// Whether the command is a read, which may write nothing but its temporary folder.
    pub only_reads: bool,
    pub network: NetworkAccess,
    /// Whether the command was allowed only because it is confined. It must not start without the whole sandbox, and
    /// it is kept from what git or an agent app would run later.
    pub relies_on_sandbox: bool,
    /// The credentials that the command cannot read, as paths from the user's home.
    pub hidden_credentials: Vec<&'static str>,
    /// Whether the command cannot read the secret files in the workspace either.
    pub hides_workspace_secrets: bool,
    /// What rules keep the command from reading or changing.
    pub hidden_paths: Vec<PathPattern>,
    /// What rules keep the command from changing.
    pub read_only_paths: Vec<PathPattern>,
    /// The absolute paths outside the workspace that the command was approved to change. They need not exist.
    pub approved_paths: Vec<PathBuf>,
    /// The programs that the command line names, whose download caches must exist.
    pub programs: Vec<String>,
}

/// Which network sockets a command may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[doc(hidden)]
pub enum NetworkAccess {
    None,
    /// It may listen on loopback and connect to loopback.
    Local,
    Open,
}

impl Policy {
    /// The limits of `invocation`.
    #[doc(hidden)]
    pub fn command_access(&self, Invocation { command, args, .. }: &Invocation) -> CommandAccess {
        let network = match self.rules.sandbox().network {
            _ if commands::traits(command, args).contains(&Trait::Network) => NetworkAccess::Open,
            SandboxNetwork::Open => NetworkAccess::Open,
            SandboxNetwork::Local => NetworkAccess::Local,
            SandboxNetwork::Declared => NetworkAccess::None,
        };
        CommandAccess {
            only_reads: commands::only_reads(command, args),
            network,
            relies_on_sandbox: false,
            hidden_credentials: Vec::new(),
            hides_workspace_secrets: false,
            hidden_paths: Vec::new(),
            read_only_paths: Vec::new(),
            approved_paths: Vec::new(),
            programs: vec![commands::program_name(command)],
        }
    }
}
