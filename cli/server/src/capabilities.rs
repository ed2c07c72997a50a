//! What `melra_capabilities` says.

use std::collections::BTreeMap;

use melra_actors::Kernel;
use melra_core::{
    evidence::Predicate,
    input::full_schema,
    operation::{ActionFields, Kind, OperationFields, Trait},
    policy::{CircuitBreaker, Mode, Mutations, Popups, Sandbox, UNSAFE_LOCAL_WARNING},
    refusal::Refusal,
    task::approval::Channel,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{harness::HarnessTool, tools::Tool};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overview<'a> {
    product: &'static str,
    version: &'static str,
    protocol_version: &'static str,
    tools: Vec<&'static str>,
    operations: BTreeMap<Kind, Vec<&'static str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mcp_servers: Vec<&'a String>,
    custom_evidence: Vec<String>,
    workflow_nodes: &'static [&'static str],
    policy: PolicySummary<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicySummary<'a> {
    version: &'a str,
    digest: &'a str,
    workspace_root: std::borrow::Cow<'a, str>,
    mode: Mode,
    default_posture: &'static str,
    unhinged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unhinged_warning: Option<&'static str>,
    mutations: Mutations,
    allowed_commands: &'a [String],
    denied_traits: &'a [Trait],
    capability_grants: usize,
    capability_mode: &'static str,
    metered_grants: usize,
    auto_approve: Vec<&'a str>,
    circuit_breaker: CircuitBreaker,
    allowed_domains: &'a [String],
    allow_localhost: bool,
    credentials: Vec<&'a String>,
    popups: Popups,
    sandbox: Sandbox<'a>,
    approvals: Channel,
    max_pending_approvals: u32,
    pending_approvals: u64,
    max_calls_per_minute: u64,
    telemetry: &'static str,
}

pub(crate) fn tool_names(harness_tools: bool) -> Vec<&'static str> {
    let plain = HarnessTool::ALL.iter().filter(|_| harness_tools).map(|tool| tool.name());
    Tool::ALL.iter().map(|tool| tool.name()).chain(plain).collect()
}

pub(crate) async fn overview(kernel: &Kernel, harness_tools: bool) -> Result<Overview<'_>, Refusal> {
    let policy = kernel.policy();
    let rules = &kernel.policy().rules;
    let policy = PolicySummary {
        version: &rules.version,
        digest: &policy.digest,
        workspace_root: policy.workspace.to_string_lossy(),
        mode: rules.mode,
        default_posture: if rules.unhinged { "unhinged" } else { "read-only" },
        unhinged_warning: rules.unhinged.then_some(UNSAFE_LOCAL_WARNING),
        unhinged: rules.unhinged,
        mutations: rules.mutations,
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
        pending_approvals: kernel.pending_approvals().await?,
        max_calls_per_minute: rules.max_calls_per_minute,
        telemetry: "off",
    };
    Ok(Overview {
        product: "MELRA",
        version: melra_core::VERSION,
        protocol_version: melra_core::CONTRACT_VERSION,
        tools: tool_names(harness_tools),
        operations: kernel.kinds().into_iter().map(|kind| (kind, kind.actions())).collect(),
        mcp_servers: rules.mcp_servers.keys().collect(),
        custom_evidence: kernel.verifiers(),
        workflow_nodes: melra_workflows::NodeKind::NAMES,
        policy,
    })
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Topic {
    File,
    Terminal,
    Http,
    Memory,
    Browser,
    Computer,
    Mcp,
    System,
    Evidence,
    Workflow,
}

#[derive(Serialize)]
pub(crate) struct Description {
    describe: Topic,
    schema: Value,
    /// For a kind of operation, the fields that each action takes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    actions: BTreeMap<&'static str, Vec<&'static str>>,
    example: Value,
}

impl Topic {
    pub(crate) fn describe(self) -> Description {
        let operation = |example: Value| {
            let all = full_schema::<OperationFields>();
            let mut kinds = all["oneOf"].as_array().into_iter().flatten();
            let schema = kinds.find(|schema| schema["properties"]["kind"]["const"] == example["kind"]);
            (schema.cloned().unwrap_or_default(), example)
        };
        let (schema, example) = match self {
            Self::File => {
                operation(json!({"kind": "file", "action": "write", "path": "notes.md", "content": "Done.\n"}))
            }
            Self::Terminal => {
                operation(json!({"kind": "terminal", "action": "run", "command": "git", "args": ["status"]}))
            }
            Self::Http => operation(json!({"kind": "http", "action": "request", "url": "https://example.com/"})),
            Self::Memory => operation(json!({"kind": "memory", "action": "put", "key": "tests", "value": "npm test"})),
            Self::Browser => operation(json!({"kind": "browser", "action": "navigate", "url": "https://example.com/"})),
            Self::Computer => operation(json!({"kind": "computer", "action": "inspect"})),
            Self::Mcp => operation(json!({
                "kind": "mcp", "action": "call", "server": "files", "tool": "read_text_file", "arguments": {"path": "notes.md"},
            })),
            Self::System => operation(json!({"kind": "system", "action": "info"})),
            Self::Workflow => (melra_workflows::full_definition_schema(), workflow_example()),
            Self::Evidence => {
                (full_schema::<Predicate>(), json!({"type": "file_contains", "path": "notes.md", "text": "Done"}))
            }
        };
        let kind = example["kind"].as_str().and_then(|kind| kind.parse().ok());
        Description { describe: self, schema, actions: kind.map(fields_by_action).unwrap_or_default(), example }
    }
}

fn fields_by_action(kind: Kind) -> BTreeMap<&'static str, Vec<&'static str>> {
    let actions = kind.actions().into_iter().filter_map(|action| ActionFields::of(kind, action));
    actions.map(|fields| (fields.action, fields.names().collect())).collect()
}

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
        "schemaVersion": "1.1.0",
        "name": "Note the platform",
        "params": {"file": {"default": "platform.txt"}},
        "nodes": [
            {"id": "look", "type": "operation", "request": info},
            {"id": "note", "type": "operation", "dependsOn": ["look"], "request": write},
            {"id": "unnote", "type": "compensation", "forNodeId": "note", "request": delete},
        ],
    })
}
