//! The requests and policies that schedules choose from, prepared once.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    sync::Arc,
};

use melra_core::{
    policy::{Policy, Rules},
    request::{Plan, Request},
    store::{StoreError, Vault},
    task::planning::{self, Digests, Prepared},
};
use serde_json::{Value, json};

use crate::{Failure, run::graph::Graph, world};

pub(crate) const WORKSPACE: &str = "/ws";
/// How many distinct requests there are of each kind.
const SLOTS: usize = 16;
const GRAPHS: u64 = 256;
pub(crate) const GRANT: &str = "meter";
/// How many tasks a metered grant pays for.
pub(crate) const ALLOWANCE: u64 = 2;
const PRICE: u64 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Read,
    /// A change that only an operator can settle once its reply is lost.
    Post,
    Reconciled,
    /// Reconciled, and verified by a second request.
    Witnessed,
    File,
    /// Reconciled, and planned under an idempotency key.
    Keyed,
}

impl Kind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Read, Self::Post, Self::Reconciled, Self::Witnessed, Self::File, Self::Keyed];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meter {
    None,
    Operations,
    Money,
}

/// One thing that an agent wants done. Its name is its goal, and the last part of its URL or path.
pub(crate) struct Intent {
    pub name: String,
    pub kind: Kind,
    pub document: Value,
    pub plan: Arc<Plan>,
    pub digests: Digests,
}

pub(crate) struct Regime {
    pub policy: Policy,
    /// Whether changes are approved in advance.
    pub standing: bool,
    pub meter: Meter,
}

pub(crate) struct Catalog {
    intents: Vec<Intent>,
    pub regimes: Vec<Regime>,
    pub graphs: Vec<Graph>,
}

impl Catalog {
    pub(crate) fn new() -> Result<Self, Failure> {
        let mut catalog = Self { intents: Vec::new(), regimes: Vec::new(), graphs: Vec::new() };
        for meter in [Meter::None, Meter::Operations, Meter::Money] {
            catalog.regimes.extend([regime(meter, false)?, regime(meter, true)?]);
        }
        for index in 0..Kind::ALL.len() * SLOTS {
            catalog.intents.push(intent(Kind::ALL[index / SLOTS], index, &catalog.regimes[0].policy)?);
        }
        catalog.graphs = (0..GRAPHS).map(|seed| Graph::draw(seed, &catalog)).collect::<Result<_, _>>()?;
        Ok(catalog)
    }

    pub(crate) fn intent(&self, kind: Kind, slot: usize) -> &Intent {
        &self.intents[kind as usize * SLOTS + slot]
    }

    pub(crate) fn named(&self, name: &str) -> &Intent {
        let index = name.rsplit('-').next().and_then(|index| index.parse().ok());
        &self.intents[index.unwrap_or(usize::MAX)]
    }
}

fn intent(kind: Kind, index: usize, policy: &Policy) -> Result<Intent, Failure> {
    let name = format!("{kind:?}-{index}").to_lowercase();
    let url = format!("https://shop.example/{name}");
    let spend = json!({"provider": "pay", "amount": PRICE, "currency": "EUR"});
    let operation = match kind {
        Kind::Read => json!({"kind": "http", "action": "request", "url": url}),
        Kind::File => json!({"kind": "file", "action": "write", "path": name, "content": world::CONTENT}),
        _ => json!({"kind": "http", "action": "request", "method": "POST", "url": url, "spend": spend}),
    };
    let exists = json!([
        {"type": "http_resource_matches", "url": url, "path": "status", "value": 200, "settleMs": world::SETTLE_MS}
    ]);
    let mut document = json!({"goal": name, "operation": operation, "budget": {"maxDurationMs": 200}});
    if matches!(kind, Kind::Reconciled | Kind::Witnessed | Kind::Keyed) {
        document["reconciliation"] = exists.clone();
    }
    match kind {
        Kind::Witnessed => document["requiredEvidence"] = exists,
        Kind::Keyed => document["idempotencyKey"] = json!(name),
        _ => {}
    }
    let Prepared { request, digests } = planning::prepare(Request::read(document.clone())?, None, policy, &ClearVault)?;
    Ok(Intent {
        name,
        kind,
        document,
        plan: Arc::new(Plan { request, preview: None, mode: Default::default(), surveyed: None }),
        digests,
    })
}

fn regime(meter: Meter, standing: bool) -> Result<Regime, Failure> {
    let mut rules = json!({"approvalTtlMs": 1000});
    let mut grant = json!({"id": GRANT, "capability": "*", "effects": ["read", "mutate"]});
    match meter {
        Meter::None => {}
        Meter::Operations => grant["maxOperations"] = json!(ALLOWANCE),
        Meter::Money => grant["provider"] = json!({"name": "pay", "dailyMax": ALLOWANCE * PRICE}),
    }
    if meter != Meter::None {
        rules["capabilities"] = json!([grant]);
    }
    if standing {
        rules["autoApprove"] = json!([{"id": "all", "capability": "*"}]);
    }
    let rules = Rules::parse(rules.to_string().as_bytes(), Path::new(WORKSPACE)).map_err(|why| why.to_string())?;
    Ok(Regime { policy: Policy { rules, ..Policy::built_in(WORKSPACE.into()) }, standing, meter })
}

/// Keeps no secrets, and costs next to nothing.
pub(crate) struct ClearVault;

impl Vault for ClearVault {
    fn seal(&self, _: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(plain.into())
    }

    fn open(&self, _: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(sealed.into())
    }

    fn digest(&self, purpose: &str, data: &[u8]) -> String {
        let mut hasher = DefaultHasher::new();
        (purpose, data).hash(&mut hasher);
        format!("{:016x}", hasher.finish()).repeat(4)
    }
}
