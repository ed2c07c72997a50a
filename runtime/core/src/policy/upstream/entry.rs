//! One entry of the policy's `mcpServers`: how to reach an upstream server, and which of its tools only read.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{input::Problem, policy::hosts::parse_web_url};

/// The text between a server's name and a tool's name, in the name under which MELRA shows that tool to an agent.
pub const TOOL_NAME_SEPARATOR: &str = "__";

// The settings of one upstream server, which MELRA either starts as a command or reaches at a URL.
/// In a policy that has been read, it has either a `command` or a `url`.
#[derive(Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Upstream {
    #[schemars(length(min = 1, max = 4096))]
    pub command: Option<String>,
    #[schemars(length(max = 256))]
    pub args: Vec<String>,
    #[schemars(extend("maxProperties" = 256, "propertyNames" = {"minLength": 1, "pattern": "^[^=]+$"}))]
    pub env: BTreeMap<String, String>,
    #[schemars(length(min = 1, max = 4096))]
    pub url: Option<String>,
    // The tools that the operator declares to be reads, which need no approval.
    #[schemars(length(max = 1000), inner(length(min = 1, max = 256)))]
    read_tools: Vec<String>,
    /// The policy's folder, if `command` has references and so cannot be resolved until it is expanded.
    #[serde(skip)]
    pub(super) folder: PathBuf,
}

impl Upstream {
    /// Whether the operator has declared `tool` to be a read. What a server says about its own tools does not count.
    pub fn only_reads(&self, tool: &str) -> bool {
        self.read_tools.iter().any(|listed| listed == tool)
    }

    /// Whether the two entries start or reach the same server, whichever of its tools they declare to be reads.
    pub fn is_same_server(&self, other: &Self) -> bool {
        *self == Self { read_tools: self.read_tools.clone(), ..other.clone() }
    }

    /// Resolves a relative `command` against the policy's `folder`. If the command has references such as `${VAR}`, the
    /// folder is kept until those are expanded.
    pub(in crate::policy) fn resolve_against(&mut self, folder: &Path) {
        match &mut self.command {
            Some(command) if has_references(command) => self.folder = folder.into(),
            Some(command) => *command = resolve_command(command, folder),
            None => {}
        }
    }

    /// The mistakes in the entry called `name`. No problem quotes a value, since values may be secret.
    pub(in crate::policy) fn problems(&self, name: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut report =
            |key: &str, reason: &str| problems.push(Problem::new(format!("mcpServers.{name}{key}"), reason));

        let has_plain_characters = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !has_plain_characters || name.contains(TOOL_NAME_SEPARATOR) || name.ends_with('_') {
            report("", "a name is letters, digits, - and _, with no __ and no _ at its end");
        }
        if self.command.is_some() == self.url.is_some() {
            report("", "needs either command or url");
        }
        if let Some(url) = &self.url {
            // A URL with references is checked once they are expanded.
            if !url.contains("${") && parse_web_url(url).is_none() {
                report(".url", "must be an http or https URL");
            }
            if !self.args.is_empty() {
                report(".args", "goes with command, not url");
            }
            if !self.env.is_empty() {
                report(".env", "goes with command, not url");
            }
        }
        let mut texts = self.command.iter().chain(&self.args).chain(self.env.keys()).chain(self.env.values());
        if texts.any(|text| text.contains('\0')) {
            report("", "command, args and env must hold no NUL character");
        }
        problems
    }
}

/// Whether `text` holds a `${...}` or begins with `~/`, so that expanding it could change it.
fn has_references(text: &str) -> bool {
    text.contains("${") || text.starts_with("~/")
}

/// Joins a command that is a path to `folder`. A bare name is left as it is, to be looked up in `PATH`.
pub(super) fn resolve_command(command: &str, folder: &Path) -> String {
    if command.contains('/') { folder.join(command).to_string_lossy().into() } else { command.into() }
}

/// Shows only the command, because the arguments, the variables and the URL may hold secrets.
impl fmt::Debug for Upstream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Upstream").field("command", &self.command).finish_non_exhaustive()
    }
}
