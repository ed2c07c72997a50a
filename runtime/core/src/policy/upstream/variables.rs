//! Expands `${VAR}` and `~/` in an upstream server's entry, as the agent apps that such entries are copied from do.
//!
//! The policy keeps only the references. Their values are looked up when a server starts, and no error quotes one.

use std::{collections::BTreeMap, ffi::OsString};

use super::entry::{Upstream, resolve_command};
use crate::policy::{Policy, hosts::parse_web_url};

/// An entry with its references expanded. It has no `Debug`, because any part may be secret.
#[non_exhaustive]
pub struct ExpandedUpstream {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    /// The values that were taken from MELRA's environment, so that they can be masked in what the server prints.
    pub values: Vec<String>,
}

/// Why an entry could not be expanded. The text is written to follow the server's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("its {key} {cause}")]
pub struct ExpansionError {
    /// The part of the entry that is at fault, such as `env.TOKEN` or `args[2]`.
    key: String,
    cause: Cause,
}

/// What is wrong with one part of an entry.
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

/// A parsed `${NAME}` or `${NAME:-default}`.
struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
}

/// The sort of text that is being expanded, which decides whether a `${...}` in it may be meant for someone else.
#[derive(Clone, Copy, PartialEq)]
enum TextKind {
    /// An argument, which may be a script for a shell or for Node, where `${...}` also has a meaning.
    Argument,
    /// An argument with several statements, the first of which may set a variable for the rest.
    Script,
    /// The command, the URL or a variable's value, where every `${...}` is meant for MELRA.
    Setting,
}

impl TextKind {
    fn of_argument(argument: &str) -> Self {
        let has_several_statements = argument.contains([';', '\n']) || argument.contains("&&");
        if has_several_statements { Self::Script } else { Self::Argument }
    }
}

/// The state of expanding one entry.
struct Expander<'a> {
    policy: &'a Policy,
    /// Looks up a variable in MELRA's own environment.
    environment: &'a dyn Fn(&str) -> Option<OsString>,
    /// The entry's own `env`, once that is expanded. It takes precedence over MELRA's environment.
    entry_env: BTreeMap<String, String>,
    /// The values that have been taken from MELRA's environment so far.
    inherited_values: Vec<String>,
}

impl Upstream {
    /// Expands every reference in the entry. `environment` looks up a variable in MELRA's own environment.
    pub fn expand(
        &self,
        policy: &Policy,
        environment: &dyn Fn(&str) -> Option<OsString>,
    ) -> Result<ExpandedUpstream, ExpansionError> {
        let mut expander = Expander { policy, environment, entry_env: BTreeMap::new(), inherited_values: Vec::new() };

        // The entry's variables cannot refer to each other, but everything after them can refer to them.
        let mut env = BTreeMap::new();
        for (name, value) in &self.env {
            env.insert(name.clone(), expander.expand_field(format!("env.{name}"), value, TextKind::Setting)?);
        }
        expander.entry_env = env;

        let mut args = Vec::new();
        for (index, arg) in self.args.iter().enumerate() {
            args.push(expander.expand_field(format!("args[{index}]"), arg, TextKind::of_argument(arg))?);
        }

        let mut command = None;
        if let Some(written) = &self.command {
            let expanded = expander.expand_field("command".into(), written, TextKind::Setting)?;
            command = Some(resolve_command(&expanded, &self.folder));
        }

        let mut url = None;
        if let Some(written) = &self.url {
            let expanded = expander.expand_field("url".into(), written, TextKind::Setting)?;
            if parse_web_url(&expanded).is_none() {
                return Err(ExpansionError { key: "url".into(), cause: Cause::NotWebUrl });
            }
            url = Some(expanded);
        }

        Ok(ExpandedUpstream { command, args, env: expander.entry_env, url, values: expander.inherited_values })
    }
}

impl Expander<'_> {
    /// Expands the part of the entry that an error would call `key`.
    fn expand_field(&mut self, key: String, text: &str, kind: TextKind) -> Result<String, ExpansionError> {
        self.expand_text(text, kind).map_err(|cause| ExpansionError { key, cause })
    }

    /// Expands `text` in one pass, so a value that is inserted is never itself searched for references.
    fn expand_text(&mut self, text: &str, kind: TextKind) -> Result<String, Cause> {
        let mut expanded = String::new();
        let mut rest = text;
        if text == "~" || text.starts_with("~/") {
            expanded = self.home_folder()?;
            rest = &text[1..];
        }

        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            rest = after;
            if before.ends_with('$') {
                // `$${` stands for a literal `${`.
                expanded.push('{');
            } else if let Some((inner, after)) = rest.split_once('}') {
                expanded += &self.replacement_for(inner, kind)?;
                rest = after;
            } else {
                // A `${` that is never closed is ordinary text.
                expanded += "${";
                break;
            }
        }
        Ok(expanded + rest)
    }

    /// The text that replaces `${inner}`. A reference that seems to be meant for a script is left as it is written.
    fn replacement_for(&mut self, inner: &str, kind: TextKind) -> Result<String, Cause> {
        match inner {
            "workspaceFolder" => return Ok(self.policy.workspace.to_string_lossy().into()),
            "userHome" => return self.home_folder(),
            // VS Code asks the person for these, which MELRA cannot do.
            _ if inner.starts_with("input:") => return Err(Cause::Unsupported),
            _ => {}
        }

        // `${env:NAME}` is VS Code's spelling, whereas `${env:-x}` is a variable called `env` with a default.
        let after_env_prefix = inner.strip_prefix("env:").filter(|name| !name.starts_with('-'));
        let may_belong_to_script = kind != TextKind::Setting && after_env_prefix.is_none();
        let as_written = || format!("${{{inner}}}");
        let Some(Reference { name, default }) = Reference::parse(after_env_prefix.unwrap_or(inner)) else {
            return if may_belong_to_script { Ok(as_written()) } else { Err(Cause::Unsupported) };
        };

        if let Some(value) = self.look_up(name)? {
            return Ok(match default {
                Some(default) if value.is_empty() => default.into(),
                _ => value,
            });
        }
        // By convention the environment's names are in capitals, and a script's own are not.
        if may_belong_to_script && name.contains(char::is_lowercase) {
            return Ok(as_written());
        }
        if let Some(default) = default {
            return Ok(default.into());
        }
        if may_belong_to_script && kind == TextKind::Script {
            return Ok(as_written());
        }
        Err(Cause::Unset(name.into()))
    }

    /// The value of a variable, from the entry's own `env` or else from MELRA's environment.
    fn look_up(&mut self, name: &str) -> Result<Option<String>, Cause> {
        if let Some(value) = self.entry_env.get(name) {
            return Ok(Some(value.clone()));
        }
        let value = self.read_environment(name)?;
        self.inherited_values.extend(value.clone());
        Ok(value)
    }

    fn home_folder(&self) -> Result<String, Cause> {
        self.read_environment("HOME")?.ok_or_else(|| Cause::Unset("HOME".into()))
    }

    /// Reads a variable of MELRA's environment, unless it is one that no server may be given.
    fn read_environment(&self, name: &str) -> Result<Option<String>, Cause> {
        if self.policy.rules.is_reserved_variable(name) {
            return Err(Cause::Reserved(name.into()));
        }
        let Some(value) = (self.environment)(name) else { return Ok(None) };
        match value.into_string() {
            Ok(value) => Ok(Some(value)),
            Err(_) => Err(Cause::NotUtf8(name.into())),
        }
    }
}

impl<'a> Reference<'a> {
    /// Parses the text between `${` and `}`. `None` if the name is not a variable's, or the default holds a reference.
    fn parse(inner: &'a str) -> Option<Self> {
        let reference = match inner.split_once(":-") {
            Some((name, default)) => Self { name, default: Some(default) },
            None => Self { name: inner, default: None },
        };
        let is_variable_name = reference.name.starts_with(|first: char| !first.is_ascii_digit())
            && reference.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_nested = reference.default.is_some_and(|default| default.contains("${"));
        if is_variable_name && !is_nested { Some(reference) } else { None }
    }
}
