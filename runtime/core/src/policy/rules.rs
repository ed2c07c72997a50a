//! The policy file: its keys, their defaults, and what makes one invalid.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{grants::Grant, standing::AutoApproval, upstream::Upstream};
use crate::{
    input::{Author, Form, Problem, Problems, parse_document},
    names::named,
    operation::Trait,
    pattern::Pattern,
};

named!(
    /// The stricter is the greater.
    #[derive(Default)]
    Mode {
        #[default]
        Developer = "developer",
        Enforced = "enforced",
    }
);
named!(Mutations { Confirm = "confirm", Deny = "deny" });
named!(Popups { Block = "block", Allow = "allow" });
named!(SandboxUse { Auto = "auto", Required = "required", Off = "off" });
named!(SandboxNetwork { Open = "open", Declared = "declared" });

const DEFAULT_COMMANDS: &str = "cat echo findstr git head ls node npm npx pnpm pwd rg tail tasklist wc where";
const LONGEST_APPROVAL_MS: i64 = 86_400_000;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    #[schemars(length(min = 1, max = 64))]
    pub version: String,
    #[schemars(length(min = 1))]
    pub workspace_root: Option<PathBuf>,
    #[schemars(inner(length(min = 1)))]
    pub allowed_commands: Vec<String>,
    #[schemars(inner(length(min = 1)))]
    pub command_env: Vec<String>,
    #[schemars(inner(length(min = 1)))]
    pub allowed_domains: Vec<String>,
    allow_localhost: Option<bool>,
    pub popups: Popups,
    pub mutations: Mutations,
    approval_ttl_ms: Option<i64>,
    #[schemars(range(min = 1))]
    pub max_file_bytes: u64,
    pub memory_retention: MemoryRetention,
    pub denied_traits: Vec<Trait>,
    pub capabilities: Vec<Grant>,
    pub auto_approve: Vec<AutoApproval>,
    #[schemars(extend("maxProperties" = 64, "propertyNames" = {"minLength": 1, "maxLength": 128}))]
    pub credentials: BTreeMap<String, Credential>,
    #[schemars(extend("maxProperties" = 64, "propertyNames" = {"minLength": 1, "maxLength": 64}))]
    pub mcp_servers: BTreeMap<String, Upstream>,
    circuit_breaker: CircuitBreaker,
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_pending_approvals: u32,
    #[schemars(range(min = 1, max = 100_000))]
    pub max_concurrent_tasks: usize,
    #[schemars(range(min = 1))]
    pub max_calls_per_minute: u64,
    sandbox: SandboxFields,
    pub undo: UndoRetention,
    pub mode: Mode,
    pub unhinged: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            version: "1".into(),
            workspace_root: None,
            allowed_commands: DEFAULT_COMMANDS.split(' ').map(str::to_owned).collect(),
            command_env: Vec::new(),
            allowed_domains: vec!["*".into()],
            allow_localhost: None,
            popups: Popups::Block,
            mutations: Mutations::Confirm,
            approval_ttl_ms: None,
            max_file_bytes: 10_485_760,
            memory_retention: MemoryRetention::default(),
            denied_traits: Vec::new(),
            capabilities: Vec::new(),
            auto_approve: Vec::new(),
            credentials: BTreeMap::new(),
            mcp_servers: BTreeMap::new(),
            circuit_breaker: CircuitBreaker::default(),
            max_pending_approvals: 256,
            max_concurrent_tasks: 64,
            max_calls_per_minute: 60_000,
            sandbox: SandboxFields::default(),
            undo: UndoRetention::default(),
            mode: Mode::Developer,
            unhinged: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MemoryRetention {
    pub max_age_days: u64,
    pub max_per_scope: u64,
}

impl Default for MemoryRetention {
    fn default() -> Self {
        Self { max_age_days: 30, max_per_scope: 0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CircuitBreaker {
    /// 0 turns the breaker off.
    pub threshold: u64,
    pub cooldown_ms: u64,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self { threshold: 3, cooldown_ms: 60_000 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UndoRetention {
    pub max_bytes: u64,
    pub max_age_days: u64,
}

impl Default for UndoRetention {
    fn default() -> Self {
        Self { max_bytes: 1 << 30, max_age_days: 14 }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
struct SandboxFields {
    r#use: Option<SandboxUse>,
    #[schemars(inner(length(min = 1)))]
    writable: Vec<PathBuf>,
    network: Option<SandboxNetwork>,
}

/// The policy's `sandbox`, with the defaults of its mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Sandbox<'a> {
    pub r#use: SandboxUse,
    /// Each is absolute, or starts with `~`.
    pub writable: &'a [PathBuf],
    pub network: SandboxNetwork,
}

/// A secret that MELRA adds to requests, so that the agent never holds it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Credential {
    pub source: Source,
    pub inject: Inject,
    #[schemars(length(min = 1, max = 64), inner(length(min = 1)))]
    pub hosts: Vec<Pattern>,
    /// Matched against `<capability>:<target>`.
    #[schemars(length(min = 1, max = 512))]
    pub capability: Pattern,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Env(#[schemars(length(min = 1, max = 256))] String),
    File(#[schemars(length(min = 1, max = 4096))] PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Inject {
    #[schemars(length(min = 1, max = 256), regex(pattern = "^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"))]
    pub header: String,
    #[schemars(length(max = 64), regex(pattern = "^[ -~]*$"))]
    pub scheme: Option<String>,
}

impl Rules {
    /// Reads a policy file that lies in `folder`, against which its relative paths are resolved.
    pub fn parse(bytes: &[u8], folder: &std::path::Path) -> Result<Self, Problems> {
        static FORM: Form<Rules> = Form::new(Author::Operator);
        let mut rules = FORM.read(parse_document(bytes)?)?;
        let files = rules.credentials.values_mut().filter_map(|credential| match &mut credential.source {
            Source::File(path) => Some(path),
            Source::Env(_) => None,
        });
        for path in files.chain(&mut rules.workspace_root) {
            *path = folder.join(&path);
        }
        for path in rules.sandbox.writable.iter_mut().filter(|path| !path.starts_with("~")) {
            *path = folder.join(&path);
        }
        rules.mcp_servers.values_mut().for_each(|upstream| upstream.resolve_against(folder));
        let problems = rules.problems();
        if problems.is_empty() { Ok(rules) } else { Err(Problems(problems)) }
    }

    pub fn approval_ttl_ms(&self) -> u64 {
        self.approval_ttl_ms.map_or(self.by_mode(300_000, 1_800_000), i64::unsigned_abs)
    }

    pub fn allows_localhost(&self) -> bool {
        self.allow_localhost.unwrap_or(self.by_mode(true, false))
    }

    pub fn sandbox(&self) -> Sandbox<'_> {
        let SandboxFields { r#use, writable, network } = &self.sandbox;
        Sandbox {
            r#use: if self.unhinged {
                SandboxUse::Off
            } else {
                r#use.unwrap_or(self.by_mode(SandboxUse::Auto, SandboxUse::Required))
            },
            writable,
            network: network.unwrap_or(self.by_mode(SandboxNetwork::Open, SandboxNetwork::Declared)),
        }
    }

    pub fn circuit_breaker(&self) -> CircuitBreaker {
        if self.unhinged { CircuitBreaker { threshold: 0, ..self.circuit_breaker } } else { self.circuit_breaker }
    }

    fn by_mode<T>(&self, developer: T, enforced: T) -> T {
        if self.mode == Mode::Enforced { enforced } else { developer }
    }

    /// What a schema cannot say.
    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.approval_ttl_ms.is_some_and(|ttl| !(1..=LONGEST_APPROVAL_MS).contains(&ttl)) {
            let why = format!("policy_approval_ttl_invalid: must be from 1 to {LONGEST_APPROVAL_MS}");
            problems.push(Problem::new("approvalTtlMs", why));
        }
        for (at, name) in self.command_env.iter().enumerate() {
            let is_source =
                |credential: &Credential| matches!(&credential.source, Source::Env(source) if source == name);
            if name.to_ascii_uppercase().starts_with("MELRA_") || self.credentials.values().any(is_source) {
                let why = "commands must not inherit a MELRA_* variable or a credential's source";
                problems.push(Problem::new(format!("commandEnv[{at}]"), why));
            }
        }
        for (at, domain) in self.allowed_domains.iter().enumerate() {
            if domain != "*" && super::network::listed_host(domain).is_none() {
                let why = "must be * or a host like example.com, which covers its subdomains; no scheme, port or path";
                problems.push(Problem::new(format!("allowedDomains[{at}]"), why));
            }
        }
        problems.extend(self.mcp_servers.iter().flat_map(|(name, upstream)| upstream.problems(name)));
        problems
    }
}
