//! The policy file: its keys, their defaults, and what makes a file invalid.
//!
//! Doc comments on the types that derive `JsonSchema` become part of the published schema, so those types are explained
//! in plain comments.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    grants::Grant,
    hosts::parse_domain_entry,
    mode::Mode,
    rule::{Rule, RuleSet},
    snapshot_rules::SnapshotRules,
    standing::AutoApproval,
    upstream::Upstream,
};
use crate::{
    input::{Author, InputReader, Problem, Problems, allow_schema_key, parse_operator_document},
    names::named,
    operation::Trait,
    pattern::Pattern,
};

named!(
    /// Whether changes run once they are approved, are all denied, or run unasked if they can be undone.
    Mutations { Confirm = "confirm", Deny = "deny", Auto = "auto" }
);
named!(
    /// Whether reading a secret needs an approval, or is a read like any other.
    Secrets { Protect = "protect", Open = "open" }
);
named!(
    /// Whether a page in the browser may open other windows.
    Popups { Block = "block", Allow = "allow" }
);
named!(
    /// Whether commands are sandboxed where the system can do that, must be sandboxed to run, or are never sandboxed.
    SandboxUse { Auto = "auto", Required = "required", Off = "off" }
);
named!(
    /// Whether every sandboxed command may use the network, or only one that is classified as using it. With `Local`
    /// the others may use loopback.
    SandboxNetwork { Open = "open", Declared = "declared", Local = "local" }
);

/// The default of `allowedCommands`, separated by spaces.
const DEFAULT_COMMANDS: &str = "cat echo findstr git head ls node npm npx pnpm pwd rg tail tasklist wc where";
const MAX_APPROVAL_TTL_MS: i64 = 86_400_000;

// The content of a policy file. A private field depends on the mode, and is read through a method.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = allow_schema_key)]
pub struct Rules {
    // The operator's own name for this revision of the policy. Decisions record it, and a grant can be tied to it.
    #[schemars(length(min = 1, max = 64))]
    pub version: String,
    #[schemars(length(min = 1))]
    pub workspace_root: Option<PathBuf>,
    #[schemars(inner(length(min = 1)))]
    pub allowed_commands: Vec<String>,
    // The environment variables that commands inherit, beyond the usual ones.
    #[schemars(inner(length(min = 1)))]
    pub command_env: Vec<String>,
    #[schemars(inner(length(min = 1)))]
    pub allowed_domains: Vec<String>,
    allow_localhost: Option<bool>,
    pub popups: Popups,
    pub mutations: Mutations,
    #[schemars(length(max = 1000))]
    rules: Vec<Rule>,
    // `rules` compiled, with those of the team's file.
    #[serde(skip)]
    rule_set: RuleSet,
    shell: Option<bool>,
    secrets: Option<Secrets>,
    // Whether the file has `allowedCommands`.
    #[serde(skip)]
    sets_allowed_commands: bool,
    // The folder that `~` stands for.
    #[serde(skip)]
    pub user_home: Option<PathBuf>,
    approval_ttl_ms: Option<i64>,
    #[schemars(range(min = 1))]
    pub max_file_bytes: u64,
    pub memory_retention: MemoryRetention,
    pub denied_traits: Vec<Trait>,
    // The grants. If there are any, every operation needs one.
    pub capabilities: Vec<Grant>,
    pub auto_approve: Vec<AutoApproval>,
    #[schemars(extend("maxProperties" = 64, "propertyNames" = {"minLength": 1, "maxLength": 128}))]
    pub credentials: BTreeMap<String, Credential>,
    // The upstream servers, by name.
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
    // The other keys of `undo`, which `parse` fills in. Other programs build an `UndoRetention`, so it cannot gain
    // them.
    #[serde(skip)]
    pub snapshots: SnapshotRules,
    pub mode: Mode,
    // Turns on unsafe-local mode, in which nothing is asked and nothing is confined.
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
            rules: Vec::new(),
            rule_set: RuleSet::default(),
            shell: None,
            secrets: None,
            sets_allowed_commands: false,
            user_home: std::env::home_dir(),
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
            snapshots: SnapshotRules::default(),
            mode: Mode::Developer,
            unhinged: false,
        }
    }
}

// The limits by which stored memory records are trimmed.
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

// After how many failures in a row a target's circuit opens, and for how long.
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

// How much space undo snapshots may take, and how long they are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = SnapshotRules::extend_schema)]
pub struct UndoRetention {
    pub max_bytes: u64,
    pub max_age_days: u64,
}

impl Default for UndoRetention {
    fn default() -> Self {
        Self { max_bytes: 1 << 30, max_age_days: 14 }
    }
}

// The policy's `sandbox` as it is written, before defaults are filled in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
struct SandboxFields {
    r#use: Option<SandboxUse>,
    #[schemars(inner(length(min = 1)))]
    writable: Vec<PathBuf>,
    network: Option<SandboxNetwork>,
}

/// The policy's `sandbox`, with the defaults of its mode filled in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Sandbox<'a> {
    pub r#use: SandboxUse,
    /// Further paths that commands may write to. Each is absolute, or starts with `~`.
    pub writable: &'a [PathBuf],
    pub network: SandboxNetwork,
}

/// A secret that MELRA adds to requests, so that the agent never holds it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Credential {
    pub source: Source,
    pub inject: Inject,
    // The hosts that the secret may be sent to.
    #[schemars(length(min = 1, max = 64), inner(length(min = 1)))]
    pub hosts: Vec<Pattern>,
    /// Matched against `<capability>:<target>`.
    #[schemars(length(min = 1, max = 512))]
    pub capability: Pattern,
}

// Where a credential's secret is read from: an environment variable, or a file.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Env(#[schemars(length(min = 1, max = 256))] String),
    File(#[schemars(length(min = 1, max = 4096))] PathBuf),
}

// The header that carries a credential's secret.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Inject {
    #[schemars(length(min = 1, max = 256), regex(pattern = "^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"))]
    pub header: String,
    // A word to put before the secret, like `Bearer`.
    #[schemars(length(max = 64), regex(pattern = "^[ -~]*$"))]
    pub scheme: Option<String>,
}

impl Rules {
    /// Reads a policy file that lies in `folder`, against which its relative paths are resolved.
    pub fn parse(bytes: &[u8], folder: &Path) -> Result<Self, Problems> {
        static READER: InputReader<Rules> = InputReader::new(Author::Operator);
        let mut document = parse_operator_document(bytes)?;
        READER.check(&mut document)?;
        let snapshots = SnapshotRules::deserialize(&document["undo"]).unwrap_or_default();
        let sets_allowed_commands = document.get("allowedCommands").is_some();
        let mut rules = Self { snapshots, sets_allowed_commands, ..READER.build(document)? };
        rules.resolve_paths(folder);

        let mut problems = rules.problems();
        match RuleSet::new(&rules.rules) {
            Ok(rule_set) => rules.rule_set = rule_set,
            Err(Problems(found)) => problems.extend(found),
        }
        if problems.is_empty() { Ok(rules) } else { Err(Problems(problems)) }
    }

    fn resolve_paths(&mut self, folder: &Path) {
        if let Some(path) = &mut self.workspace_root {
            *path = folder.join(&path);
        }
        for credential in self.credentials.values_mut() {
            if let Source::File(path) = &mut credential.source {
                *path = folder.join(&path);
            }
        }
        for path in &mut self.sandbox.writable {
            if !path.starts_with("~") {
                *path = folder.join(&path);
            }
        }
        for upstream in self.mcp_servers.values_mut() {
            upstream.resolve_against(folder);
        }
    }

    /// The mistakes in the rules that a JSON Schema cannot express.
    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.approval_ttl_ms.is_some_and(|ttl| !(1..=MAX_APPROVAL_TTL_MS).contains(&ttl)) {
            let reason = format!("policy_approval_ttl_invalid: must be from 1 to {MAX_APPROVAL_TTL_MS}");
            problems.push(Problem::new("approvalTtlMs", reason));
        }
        for (index, name) in self.command_env.iter().enumerate() {
            if self.is_reserved_variable(name) {
                let reason = "commands must not inherit a MELRA_* variable or a credential's source";
                problems.push(Problem::new(format!("commandEnv[{index}]"), reason));
            }
        }
        for (index, domain) in self.allowed_domains.iter().enumerate() {
            if domain != "*" && parse_domain_entry(domain).is_none() {
                let reason =
                    "must be * or a host like example.com, which covers its subdomains; no scheme, port or path";
                problems.push(Problem::new(format!("allowedDomains[{index}]"), reason));
            }
        }
        for (name, upstream) in &self.mcp_servers {
            problems.extend(upstream.problems(name));
        }
        problems.extend(self.snapshots.compile_exclude().err());
        problems
    }

    /// Whether an environment variable is MELRA's own or holds a credential, so that no child process may be given it.
    pub(super) fn is_reserved_variable(&self, name: &str) -> bool {
        let reads_it = |credential: &Credential| matches!(&credential.source, Source::Env(source) if source == name);
        name.to_ascii_uppercase().starts_with("MELRA_") || self.credentials.values().any(reads_it)
    }

    /// The first of `traits` that `deniedTraits` lists.
    pub(super) fn first_denied_trait(&self, traits: &[Trait]) -> Option<Trait> {
        traits.iter().copied().find(|candidate| self.denied_traits.contains(candidate))
    }

    /// The policy file's own `rules`, in their order.
    pub fn own_rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The rules of the team's file that count, each with its name.
    pub fn team_rules(&self) -> impl Iterator<Item = (&str, &Rule)> {
        self.rule_set.team_rules().map(|compiled| (compiled.name.as_str(), &compiled.rule))
    }

    /// Adds the rules that ask or deny from the content of a workspace's `.melra/rules.json`.
    pub fn add_team_rules(&mut self, bytes: &[u8]) -> Result<(), Problems> {
        self.rule_set.add_team_file(bytes)
    }

    pub(super) fn rule_set(&self) -> &RuleSet {
        &self.rule_set
    }

    /// Removes all that lets a change run unasked.
    pub(super) fn remove_advance_approvals(&mut self) {
        self.auto_approve.clear();
        self.rule_set.remove_allow_rules();
        if self.mutations == Mutations::Auto {
            // What `auto` turns on stays on, so that a script is still judged and secrets are still protected.
            self.shell = Some(self.has_shell());
            self.secrets = self.secrets.or(Some(Secrets::Protect));
            self.mutations = Mutations::Confirm;
        }
    }

    /// Whether the workspace is recorded around commands.
    pub fn records_commands(&self) -> bool {
        self.snapshots.commands && self.undo.max_age_days > 0
    }

    /// Whether requests may have scripts. By default they may under `auto`.
    pub fn has_shell(&self) -> bool {
        self.shell.unwrap_or(self.mutations == Mutations::Auto)
    }

    /// Whether reading a secret needs an approval. By default it does under `auto`, and it never does in unsafe-local
    /// mode.
    pub fn protects_secrets(&self) -> bool {
        let default = if self.mutations == Mutations::Auto { Secrets::Protect } else { Secrets::Open };
        !self.unhinged && self.secrets.unwrap_or(default) == Secrets::Protect
    }

    /// Whether only the programs of `allowedCommands` may run. Under `auto` that is so only if the policy sets the list.
    pub fn limits_commands(&self) -> bool {
        let has_default_list = self.allowed_commands.iter().map(String::as_str).eq(DEFAULT_COMMANDS.split(' '));
        self.mutations != Mutations::Auto || self.sets_allowed_commands || !has_default_list
    }

    /// The `allowedCommands` that the policy file itself gives.
    pub(super) fn listed_commands(&self) -> Option<&[String]> {
        self.sets_allowed_commands.then_some(&self.allowed_commands)
    }

    /// Whether decisions depend on what the words of a command mean, and not only on its program.
    #[doc(hidden)]
    pub fn reads_command_lines(&self) -> bool {
        self.has_shell() || self.mutations == Mutations::Auto
    }

    /// Whether decisions need the [findings](super::findings) of a survey.
    #[doc(hidden)]
    pub fn needs_findings(&self) -> bool {
        !self.unhinged && (self.reads_command_lines() || self.protects_secrets() || !self.rule_set.is_empty())
    }

    /// How long a request for approval, an operator's approval or a question to a judge stays valid.
    pub fn approval_ttl_ms(&self) -> u64 {
        let default = match self.mode {
            Mode::Developer => 300_000,
            Mode::Enforced => 1_800_000,
        };
        // The field is signed only so that `problems` can report a negative value. A valid policy has a positive one.
        self.approval_ttl_ms.map_or(default, i64::unsigned_abs)
    }

    /// Whether requests may go to this machine's loopback interface. By default only developer mode allows that.
    pub fn allows_localhost(&self) -> bool {
        self.allow_localhost.unwrap_or(self.mode == Mode::Developer)
    }

    /// The sandbox settings in effect. Unsafe-local mode turns the sandbox off.
    pub fn sandbox(&self) -> Sandbox<'_> {
        let writable = &self.sandbox.writable;
        let defaults = match self.mode {
            Mode::Developer => Sandbox { r#use: SandboxUse::Auto, writable, network: SandboxNetwork::Open },
            Mode::Enforced => Sandbox { r#use: SandboxUse::Required, writable, network: SandboxNetwork::Declared },
        };
        let is_local = self.mutations == Mutations::Auto && defaults.network == SandboxNetwork::Declared;
        let network = self.sandbox.network.unwrap_or(if is_local { SandboxNetwork::Local } else { defaults.network });
        let r#use = if self.unhinged { SandboxUse::Off } else { self.sandbox.r#use.unwrap_or(defaults.r#use) };
        Sandbox { r#use, writable, network }
    }

    /// The circuit breaker's settings in effect. Unsafe-local mode turns the breaker off.
    pub fn circuit_breaker(&self) -> CircuitBreaker {
        if self.unhinged { CircuitBreaker { threshold: 0, ..self.circuit_breaker } } else { self.circuit_breaker }
    }
}
