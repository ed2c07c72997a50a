//! The replies of `melra_capabilities`: an overview of the server and its policy, or the description of one topic.

use std::{borrow::Cow, collections::BTreeMap};

use melra_actors::Kernel;
use melra_core::{
    evidence::Predicate,
    input::full_schema,
    operation::{ActionFields, Kind, Trait},
    policy::{CircuitBreaker, Mode, Mutations, Policy, Popups, Sandbox, UNSAFE_LOCAL_WARNING},
    refusal::Refusal,
    task::approval::Channel,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool_names::{HarnessTool, Tool};

/// The reply to a call that names no topic.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overview<'a> {
    product: &'static str,
    version: &'static str,
    protocol_version: &'static str,
    tools: Vec<&'static str>,
    /// The actions of each kind that has an adapter.
    operations: BTreeMap<Kind, Vec<&'static str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mcp_servers: Vec<&'a String>,
    /// The verifiers that `custom` evidence may name.
    custom_evidence: Vec<String>,
    workflow_nodes: &'static [&'static str],
    policy: PolicySummary<'a>,
}

/// The parts of the policy that an agent may see. Grants are only counted, and credentials only named.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicySummary<'a> {
    version: &'a str,
    digest: &'a str,
    workspace_root: Cow<'a, str>,
    mode: Mode,
    default_posture: &'static str,
    /// Whether unsafe-local mode is on.
    unhinged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unhinged_warning: Option<&'static str>,
    mutations: Mutations,
    shell: bool,
    secrets: &'static str,
    /// How many rules are in force, with the team's.
    rules: usize,
    allowed_commands: &'a [String],
    denied_traits: &'a [Trait],
    capability_grants: usize,
    capability_mode: &'static str,
    /// How many of the grants have a limit on their use.
    metered_grants: usize,
    auto_approve: Vec<&'a str>,
    circuit_breaker: CircuitBreaker,
    allowed_domains: &'a [String],
    allow_localhost: bool,
    credentials: Vec<&'a String>,
    popups: Popups,
    sandbox: Sandbox<'a>,
    /// The channel through which approvals must come.
    approvals: Channel,
    max_pending_approvals: u32,
    pending_approvals: u64,
    max_calls_per_minute: u64,
    telemetry: &'static str,
}

/// The names of the tools that the server offers.
pub(crate) fn tool_names(with_harness_tools: bool) -> Vec<&'static str> {
    let mut names: Vec<_> = Tool::ALL.iter().map(|tool| tool.name()).collect();
    if with_harness_tools {
        names.extend(HarnessTool::ALL.iter().map(|tool| tool.name()));
    }
    names
}

/// Builds the reply to a call that names no topic.
pub(crate) async fn overview(kernel: &Kernel, with_harness_tools: bool) -> Result<Overview<'_>, Refusal> {
    let pending_approvals = kernel.pending_approvals().await?;
    let policy = kernel.policy();
    Ok(Overview {
        product: "MELRA",
        version: melra_core::VERSION,
        protocol_version: melra_core::CONTRACT_VERSION,
        tools: tool_names(with_harness_tools),
        operations: kernel.kinds().into_iter().map(|kind| (kind, kind.actions())).collect(),
        mcp_servers: policy.rules.mcp_servers.keys().collect(),
        custom_evidence: kernel.verifiers(),
        workflow_nodes: melra_workflows::NodeKind::NAMES,
        policy: summarise_policy(policy, pending_approvals),
    })
}

fn summarise_policy(policy: &Policy, pending_approvals: u64) -> PolicySummary<'_> {
    let rules = &policy.rules;
    PolicySummary {
        version: &rules.version,
        digest: &policy.digest,
        workspace_root: policy.workspace.to_string_lossy(),
        mode: rules.mode,
        default_posture: if rules.unhinged { "unhinged" } else { "read-only" },
        unhinged_warning: rules.unhinged.then_some(UNSAFE_LOCAL_WARNING),
        unhinged: rules.unhinged,
        mutations: rules.mutations,
        shell: rules.has_shell(),
        secrets: if rules.protects_secrets() { "protect" } else { "open" },
        rules: rules.own_rules().len() + rules.team_rules().count(),
        allowed_commands: &rules.allowed_commands,
        denied_traits: &rules.denied_traits,
        capability_grants: rules.capabilities.len(),
        capability_mode: if rules.capabilities.is_empty() { "ungranted" } else { "granted-only" },
        metered_grants: rules.capabilities.iter().filter(|grant| grant.is_metered()).count(),
        auto_approve: rules.auto_approve.iter().map(|rule| rule.id.as_str()).collect(),
        circuit_breaker: rules.circuit_breaker(),
        allowed_domains: &rules.allowed_domains,
        allow_localhost: rules.allows_localhost(),
        credentials: rules.credentials.keys().collect(),
        popups: rules.popups,
        sandbox: rules.sandbox(),
        approvals: rules.mode.into(),
        max_pending_approvals: rules.max_pending_approvals,
        pending_approvals,
        max_calls_per_minute: rules.max_calls_per_minute,
        telemetry: "off",
    }
}

/// What a caller can ask to have described. On the wire a topic is its name.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Topic {
    Operation(Kind),
    Evidence,
    Workflow,
}

/// The reply to a call that names a topic.
#[derive(Serialize)]
pub(crate) struct Description {
    /// The name of the topic.
    describe: &'static str,
    schema: Value,
    /// The fields that each action takes, if the topic is a kind of operation.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    actions: BTreeMap<&'static str, Vec<&'static str>>,
    example: Value,
}

impl Topic {
    /// Every topic, in the order in which the tool's schema lists them.
    fn all() -> impl Iterator<Item = Self> {
        let kinds = Kind::IN_SCHEMA_ORDER.iter().copied().map(Self::Operation);
        kinds.chain([Self::Evidence, Self::Workflow])
    }

    fn name(self) -> &'static str {
        match self {
            Self::Operation(kind) => kind.name(),
            Self::Evidence => "evidence",
            Self::Workflow => "workflow",
        }
    }

    pub(crate) fn describe(self) -> Description {
        match self {
            Self::Operation(kind) => Description {
                describe: self.name(),
                schema: kind.schema().clone(),
                actions: fields_by_action(kind),
                example: kind.example().clone(),
            },
            Self::Evidence => Description {
                describe: self.name(),
                schema: full_schema::<Predicate>(),
                actions: BTreeMap::new(),
                example: json!({"type": "file_contains", "path": "notes.md", "text": "Done"}),
            },
            Self::Workflow => Description {
                describe: self.name(),
                schema: melra_workflows::full_definition_schema(),
                actions: BTreeMap::new(),
                example: workflow_example(),
            },
        }
    }
}

impl TryFrom<String> for Topic {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::all().find(|topic| topic.name() == name).ok_or("unknown topic")
    }
}

impl JsonSchema for Topic {
    fn schema_name() -> Cow<'static, str> {
        "Topic".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names: Vec<_> = Self::all().map(Self::name).collect();
        json_schema!({"type": "string", "enum": names})
    }
}

fn fields_by_action(kind: Kind) -> BTreeMap<&'static str, Vec<&'static str>> {
    let actions = kind.actions().into_iter().filter_map(|action| ActionFields::find(kind, action));
    actions.map(|fields| (fields.action, fields.names().collect())).collect()
}

/// A small workflow that shows a parameter, a dependency, a reference to a result and a compensation.
fn workflow_example() -> Value {
    let request = |goal: &str, operation: Value| json!({"goal": goal, "operation": operation});
    let info = request("Look at this machine", json!({"kind": "system", "action": "info"}));
    let content = "Running on ${{ nodes.look.result.platform }}";
    let write = request(
        "Note it",
        json!({"kind": "file", "action": "write", "path": "${{ params.file }}", "content": content}),
    );
    let delete = request("Remove the note", json!({"kind": "file", "action": "delete", "path": "${{ params.file }}"}));
    json!({
        "schemaVersion": "1.2.0",
        "name": "Note the platform",
        "params": {"file": {"default": "platform.txt"}},
        "nodes": [
            {"id": "look", "type": "operation", "request": info},
            {"id": "note", "type": "operation", "dependsOn": ["look"], "request": write},
            {"id": "unnote", "type": "compensation", "forNodeId": "note", "request": delete},
        ],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_lists_the_topics_that_can_be_read() {
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only the schema of this type is used")]
        struct Input {
            describe: Option<Topic>,
        }

        let names: Vec<_> = Topic::all().map(Topic::name).collect();
        assert_eq!(full_schema::<Input>()["properties"]["describe"], json!({"type": "string", "enum": names}));
        for name in names {
            let description = serde_json::from_value::<Topic>(json!(name)).unwrap().describe();
            assert_eq!(description.describe, name);
            assert!(description.schema.is_object(), "{name}");
        }
    }
}
