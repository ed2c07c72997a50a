//! The requests, policies and workflows that scenarios choose from. They are prepared once, for all schedules.

use std::{
    collections::BTreeMap,
    fmt::Display,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    sync::Arc,
};

use melra_core::{
    policy::{Policy, Rules},
    request::{Plan, Request},
    store::{StoreError, Vault},
    task::planning::{self, PreparedRequest, RequestDigests},
};
use serde_json::{Value, json};

use crate::{
    BoxError,
    run::{generator, graph::RandomWorkflow},
};

pub(crate) const WORKSPACE: &str = "/ws";
/// The id of the one grant that a policy with a limit has.
pub(crate) const GRANT_ID: &str = "meter";
/// How many tasks a limited grant pays for.
pub(crate) const TASKS_PER_GRANT: u64 = 2;
/// The provider applies a request within this long, or never. Each request tells reconciliation so.
pub(crate) const SETTLE_MS: u64 = 100;
/// The hash of what every file change writes.
pub(crate) const FILE_CONTENT_SHA256: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";
/// An intent has this many variants, which stand for the items of a for_each, a loop's iterations or a person's choices.
pub(crate) const VARIANTS_PER_INTENT: usize = 3;

const FILE_CONTENT: &str = "hello";
const INTENTS_PER_KIND: usize = 12;
const WORKFLOW_COUNT: u64 = 256;
/// What each POST spends.
const PRICE: u64 = 50;

/// The sorts of request, which differ in how their outcome can be found out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IntentKind {
    /// An HTTP GET.
    Read,
    /// An HTTP POST, whose outcome only an operator can establish once its reply is lost.
    Post,
    /// A POST with a reconciliation predicate.
    Reconciled,
    /// A POST with a reconciliation predicate, whose success is also verified by a second request.
    VerifiedRemotely,
    /// A file write.
    File,
    /// A POST with a reconciliation predicate and an idempotency key.
    Keyed,
    /// A script that an agent app runs itself, and that changes the workspace.
    AppScript,
    /// The same for a push, of which the workspace shows nothing.
    AppPush,
}

impl IntentKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Read, Self::Post, Self::Reconciled, Self::VerifiedRemotely, Self::File, Self::Keyed];

    /// The kinds that MELRA never dispatches, and that are not in [`Self::ALL`].
    pub(crate) const OF_APPS: [Self; 2] = [Self::AppScript, Self::AppPush];

    /// Whether MELRA looks for the effect itself, rather than believing the adapter.
    pub(crate) fn is_verified_independently(self) -> bool {
        matches!(self, Self::VerifiedRemotely | Self::File)
    }
}

/// What limits a policy's grant to [`TASKS_PER_GRANT`] tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GrantLimit {
    /// The policy has no grant.
    None,
    Operations,
    Money,
}

/// One thing that an agent wants done, however many tasks it takes. A change must take effect at most once.
pub(crate) struct Intent {
    /// The request's goal, which is also the last part of its URL or path.
    pub name: String,
    pub kind: IntentKind,
    pub plan: Arc<Plan>,
    pub digests: RequestDigests,
}

/// A policy, with the facts about it that the checks need.
pub(crate) struct PolicyVariant {
    pub policy: Policy,
    /// Whether all changes are approved in advance.
    pub has_standing_approval: bool,
    pub grant_limit: GrantLimit,
}

/// Everything that scenarios choose from.
pub(crate) struct Catalog {
    /// The intents and their variants, by name.
    intents: BTreeMap<String, Intent>,
    /// For each [`GrantLimit`] in turn, a policy without a standing approval and a policy with one.
    pub policy_variants: Vec<PolicyVariant>,
    pub graphs: Vec<RandomWorkflow>,
}

impl Catalog {
    pub(crate) fn new() -> Result<Self, BoxError> {
        let mut policy_variants = Vec::new();
        for grant_limit in [GrantLimit::None, GrantLimit::Operations, GrantLimit::Money] {
            for has_standing_approval in [false, true] {
                policy_variants.push(PolicyVariant::new(grant_limit, has_standing_approval)?);
            }
        }

        let mut intents = BTreeMap::new();
        for &kind in IntentKind::ALL.iter().chain(&IntentKind::OF_APPS) {
            for name in (0..INTENTS_PER_KIND).map(|number| intent_name(kind, number)) {
                let variants = (0..VARIANTS_PER_INTENT).map(|variant| variant_name(&name, variant));
                for name in variants.chain([name.clone()]) {
                    intents.insert(name.clone(), Intent::new(kind, name, &policy_variants[0].policy)?);
                }
            }
        }

        let graphs = (0..WORKFLOW_COUNT).map(generator::generate).collect::<Result<_, _>>()?;
        Ok(Self { intents, policy_variants, graphs })
    }

    /// One of the distinct intents of a kind, counted from 0.
    pub(crate) fn intent(&self, kind: IntentKind, number: usize) -> &Intent {
        self.intent_named(&intent_name(kind, number))
    }

    /// The intent with this name. Any other name panics, and so fails the schedule.
    pub(crate) fn intent_named(&self, name: &str) -> &Intent {
        &self.intents[name]
    }

    pub(crate) fn policy_variant(&self, grant_limit: GrantLimit, has_standing_approval: bool) -> &PolicyVariant {
        // Each limit has two variants: without a standing approval, and then with one.
        &self.policy_variants[grant_limit as usize * 2 + usize::from(has_standing_approval)]
    }
}

pub(crate) fn intent_name(kind: IntentKind, number: usize) -> String {
    format!("{kind:?}-{number}").to_lowercase()
}

pub(crate) fn variant_name(intent_name: &str, variant: impl Display) -> String {
    format!("{intent_name}.{variant}")
}

/// Returns the request of the intent `name` as JSON. In a workflow, the name may hold a reference.
pub(crate) fn request_document(kind: IntentKind, name: &str) -> Value {
    let url = format!("https://shop.example/{name}");
    let spend = json!({"provider": "pay", "amount": PRICE, "currency": "EUR"});
    let operation = match kind {
        IntentKind::Read => json!({"kind": "http", "action": "request", "url": url}),
        IntentKind::File => json!({"kind": "file", "action": "write", "path": name, "content": FILE_CONTENT}),
        IntentKind::AppScript => json!({"kind": "terminal", "action": "shell", "script": "git commit -a"}),
        IntentKind::AppPush => json!({"kind": "terminal", "action": "shell", "script": "git push"}),
        _ => json!({"kind": "http", "action": "request", "method": "POST", "url": url, "spend": spend}),
    };

    let mut document = json!({"goal": name, "operation": operation, "budget": {"maxDurationMs": 200}});
    let resource_exists = json!([
        {"type": "http_resource_matches", "url": url, "path": "status", "value": 200, "settleMs": SETTLE_MS}
    ]);
    if matches!(kind, IntentKind::Reconciled | IntentKind::VerifiedRemotely | IntentKind::Keyed) {
        document["reconciliation"] = resource_exists.clone();
    }
    match kind {
        IntentKind::VerifiedRemotely => document["requiredEvidence"] = resource_exists,
        IntentKind::Keyed => document["idempotencyKey"] = json!(name),
        _ => {}
    }
    document
}

impl Intent {
    fn new(kind: IntentKind, name: String, policy: &Policy) -> Result<Self, BoxError> {
        let request = Request::read(request_document(kind, &name))?;
        let PreparedRequest { request, digests } = planning::prepare(request, None, policy, &PlaintextVault)?;
        let plan = Arc::new(Plan { request, preview: None, mode: Default::default(), surveyed: None });
        Ok(Self { name, kind, plan, digests })
    }
}

impl PolicyVariant {
    fn new(grant_limit: GrantLimit, has_standing_approval: bool) -> Result<Self, BoxError> {
        let mut grant = json!({"id": GRANT_ID, "capability": "*", "effects": ["read", "mutate"]});
        match grant_limit {
            GrantLimit::None => {}
            GrantLimit::Operations => grant["maxOperations"] = json!(TASKS_PER_GRANT),
            GrantLimit::Money => grant["provider"] = json!({"name": "pay", "dailyMax": TASKS_PER_GRANT * PRICE}),
        }

        let mut rules = json!({"approvalTtlMs": 1000});
        if grant_limit != GrantLimit::None {
            rules["capabilities"] = json!([grant]);
        }
        if has_standing_approval {
            rules["autoApprove"] = json!([{"id": "all", "capability": "*"}]);
        }

        let rules =
            Rules::parse(rules.to_string().as_bytes(), Path::new(WORKSPACE)).map_err(|error| error.to_string())?;
        let policy = Policy { rules, ..Policy::built_in(WORKSPACE.into()) };
        Ok(Self { policy, has_standing_approval, grant_limit })
    }
}

/// A vault that keeps no secrets, and so costs next to nothing.
pub(crate) struct PlaintextVault;

impl Vault for PlaintextVault {
    fn seal(&self, _label: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(plain.into())
    }

    fn open(&self, _label: &str, encrypted: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(encrypted.into())
    }

    fn digest(&self, purpose: &str, data: &[u8]) -> String {
        let mut hasher = DefaultHasher::new();
        (purpose, data).hash(&mut hasher);
        // A digest must have 64 hex digits.
        format!("{:016x}", hasher.finish()).repeat(4)
    }
}
