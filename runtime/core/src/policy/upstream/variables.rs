//! Expands `${VAR}` and `~/` in a server's entry, as the agent apps that such entries come from do.
//!
//! The policy keeps only the references. The values exist from a server's start, and no error here quotes one.

use std::{collections::BTreeMap, ffi::OsString};

use super::{Upstream, is_web_url, resolve_command};
use crate::policy::{Policy, Source};

/// An entry with its references expanded. It has no `Debug`, because any part may be secret.
#[non_exhaustive]
pub struct ExpandedUpstream {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    /// What was taken from the environment, so that it can be masked.
    pub values: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("its {key} {cause}")]
pub struct ExpansionError {
    /// Such as `env.TOKEN` or `args[2]`.
    key: String,
    cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Cause {
    #[error("needs the variable {0}, which is not set; set it where MELRA starts, or write ${{{0}:-default}}")]
    Unset(String),
    #[error("needs the variable {0}, whose value is not UTF-8")]
    NotUtf8(String),
    #[error("refers to {0}, and no server is given a MELRA_* variable or a credential's source; use another variable")]
    Reserved(String),
    #[error("has a ${{...}} that is neither ${{NAME}} nor ${{NAME:-default}}; write $${{ to pass it on as text")]
    Unsupported,
    #[error("is not an http or https URL once its variables are expanded")]
    NotWebUrl,
}

/// What stands between `${` and `}`.
struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// An argument may be a script for a shell or for Node, where `${...}` also has a meaning.
    Argument,
    /// An argument with several statements, the first of which may set a variable for the rest.
    Script,
    Other,
}

struct Expander<'a> {
    policy: &'a Policy,
    environment: &'a dyn Fn(&str) -> Option<OsString>,
    /// The entry's own `env`, once it is expanded. It comes before the environment.
    own: BTreeMap<String, String>,
    values: Vec<String>,
}

impl Upstream {
    /// `environment` gives the value of one of MELRA's variables.
    pub fn expand(
        &self,
        policy: &Policy,
        environment: &dyn Fn(&str) -> Option<OsString>,
    ) -> Result<ExpandedUpstream, ExpansionError> {
        let mut expander = Expander { policy, environment, own: BTreeMap::new(), values: Vec::new() };
        let mut env = BTreeMap::new();
        for (name, value) in &self.env {
            env.insert(name.clone(), expander.field(format!("env.{name}"), value, Place::Other)?);
        }
        expander.own = env;
        let mut args = Vec::new();
        for (index, arg) in self.args.iter().enumerate() {
            let place = if arg.contains([';', '\n']) || arg.contains("&&") { Place::Script } else { Place::Argument };
            args.push(expander.field(format!("args[{index}]"), arg, place)?);
        }
        let command = match &self.command {
            Some(command) => {
                Some(resolve_command(&expander.field("command".into(), command, Place::Other)?, &self.folder))
            }
            None => None,
        };
        let url = match &self.url {
            Some(url) => Some(expander.field("url".into(), url, Place::Other)?),
            None => None,
        };
        if url.as_deref().is_some_and(|url| !is_web_url(url)) {
            return Err(ExpansionError { key: "url".into(), cause: Cause::NotWebUrl });
        }
        Ok(ExpandedUpstream { command, args, env: expander.own, url, values: expander.values })
    }
}

/// Whether expanding could change the text.
pub(super) fn has_references(text: &str) -> bool {
    text.contains("${") || text.starts_with("~/")
}

impl Expander<'_> {
    fn field(&mut self, key: String, text: &str, place: Place) -> Result<String, ExpansionError> {
        self.expand(text, place).map_err(|cause| ExpansionError { key, cause })
    }

    /// A value is inserted once, and is never itself read for references.
    fn expand(&mut self, text: &str, place: Place) -> Result<String, Cause> {
        let mut expanded = String::new();
        let mut rest = text;
        if text == "~" || text.starts_with("~/") {
            expanded = self.home()?;
            rest = &text[1..];
        }
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            rest = after;
            if before.ends_with('$') {
                expanded.push('{');
            } else if let Some((inner, after)) = rest.split_once('}') {
                expanded += &self.replacement(inner, place)?;
                rest = after;
            } else {
                expanded += "${";
                break;
            }
        }
        Ok(expanded + rest)
    }

    fn replacement(&mut self, inner: &str, place: Place) -> Result<String, Cause> {
        match inner {
            "workspaceFolder" => return Ok(self.policy.workspace.to_string_lossy().into()),
            "userHome" => return self.home(),
            // VS Code asks the person for these, which MELRA cannot do.
            _ if inner.starts_with("input:") => return Err(Cause::Unsupported),
            _ => {}
        }
        let prefixed = inner.strip_prefix("env:").filter(|name| !name.starts_with('-'));
        let may_be_script = place != Place::Other && prefixed.is_none();
        let as_written = || Ok(format!("${{{inner}}}"));
        let Some(Reference { name, default }) = Reference::parse(prefixed.unwrap_or(inner)) else {
            return if may_be_script { as_written() } else { Err(Cause::Unsupported) };
        };
        match (self.variable(name)?, default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default.into()),
            (Some(value), _) => Ok(value),
            // By convention the environment's names are in capitals, and a script's own are not.
            (None, _) if may_be_script && name.contains(char::is_lowercase) => as_written(),
            (None, Some(default)) => Ok(default.into()),
            (None, None) if may_be_script && place == Place::Script => as_written(),
            (None, None) => Err(Cause::Unset(name.into())),
        }
    }

    fn variable(&mut self, name: &str) -> Result<Option<String>, Cause> {
        if let Some(value) = self.own.get(name) {
            return Ok(Some(value.clone()));
        }
        let value = self.inherited(name)?;
        self.values.extend(value.clone());
        Ok(value)
    }

    fn home(&self) -> Result<String, Cause> {
        self.inherited("HOME")?.ok_or_else(|| Cause::Unset("HOME".into()))
    }

    fn inherited(&self, name: &str) -> Result<Option<String>, Cause> {
        let source = Source::Env(name.into());
        let is_source = self.policy.rules.credentials.values().any(|credential| credential.source == source);
        if is_source || name.to_ascii_uppercase().starts_with("MELRA_") {
            return Err(Cause::Reserved(name.into()));
        }
        let value = (self.environment)(name).map(OsString::into_string);
        value.transpose().map_err(|_| Cause::NotUtf8(name.into()))
    }
}

impl<'a> Reference<'a> {
    fn parse(inner: &'a str) -> Option<Self> {
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inner, None),
        };
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_nested = default.is_some_and(|default| default.contains("${"));
        (is_name && !is_nested).then_some(Self { name, default })
    }
}
