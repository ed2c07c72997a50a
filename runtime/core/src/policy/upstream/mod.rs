//! The policy's `mcpServers`.

mod variables;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::input::Problem;
use variables::has_references;
pub use variables::{ExpandedUpstream, ExpansionError};

/// Stands between a server's name and a tool's in the name of a harness tool.
pub const SEPARATOR: &str = "__";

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
    #[schemars(length(max = 1000), inner(length(min = 1, max = 256)))]
    read_tools: Vec<String>,
    /// The policy's folder, if `command` has references and so cannot be resolved until it is expanded.
    #[serde(skip)]
    folder: PathBuf,
}

impl Upstream {
    /// On the operator's word alone. What a server says about its own tools counts for nothing.
    pub fn only_reads(&self, tool: &str) -> bool {
        self.read_tools.iter().any(|listed| listed == tool)
    }

    pub(super) fn resolve_against(&mut self, folder: &Path) {
        match &mut self.command {
            Some(command) if has_references(command) => self.folder = folder.into(),
            Some(command) => *command = resolve_command(command, folder),
            None => {}
        }
    }

    /// No text here quotes a value, which may be secret.
    pub(super) fn problems(&self, name: &str) -> impl Iterator<Item = Problem> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let is_web = |url: &String| url.contains("${") || is_web_url(url);
        let mut texts = self.command.iter().chain(&self.args).chain(self.env.keys()).chain(self.env.values());
        let checks = [
            (
                !is_plain || name.contains(SEPARATOR) || name.ends_with('_'),
                "",
                "a name is letters, digits, - and _, with no __ and no _ at its end",
            ),
            (self.command.is_some() == self.url.is_some(), "", "needs either command or url"),
            (!self.url.iter().all(is_web), ".url", "must be an http or https URL"),
            (self.url.is_some() && !self.args.is_empty(), ".args", "goes with command, not url"),
            (self.url.is_some() && !self.env.is_empty(), ".env", "goes with command, not url"),
            (texts.any(|text| text.contains('\0')), "", "command, args and env must hold no NUL character"),
        ];
        let failed = checks.into_iter().filter(|(wrong, ..)| *wrong);
        failed.map(move |(_, key, why)| Problem::new(format!("mcpServers.{name}{key}"), why))
    }
}

fn is_web_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// A bare name is left to be looked up in `PATH`.
fn resolve_command(command: &str, folder: &Path) -> String {
    if command.contains('/') { folder.join(command).to_string_lossy().into() } else { command.into() }
}

/// Its arguments, variables and URL may hold secrets.
impl fmt::Debug for Upstream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Upstream").field("command", &self.command).finish_non_exhaustive()
    }
}
