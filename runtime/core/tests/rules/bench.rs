//! One task, a clock that tests move, and a map that stands for the store.

use std::{cell::Cell, collections::BTreeMap, path::Path, sync::Arc};

use melra_core::{
    adapter::{Fault, Fingerprint, Output, Survey, Verdict},
    audit::chain,
    evidence::{Finding, Item, Strength},
    id::{CommitId, ProcessId},
    policy::{Policy, Rules},
    refusal::Refusal,
    request::{Plan, Request},
    store::{StoreError, Vault, Version, Write},
    task::{
        Task,
        approval::Answer,
        machine::{self, Command, Event, Look, Meters, Record, Setting, Step, Stop},
        planning::{self, Findings},
        receipt::Proof,
        reconcile::Inquiry,
        records::{self, Stored, key},
    },
    time::Timestamp,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub(crate) const START: Timestamp = Timestamp(1_800_000_000_000);

pub(crate) struct ClearVault;

impl Vault for ClearVault {
    fn seal(&self, _: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(plain.into())
    }

    fn open(&self, _: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(sealed.into())
    }

    fn digest(&self, purpose: &str, data: &[u8]) -> String {
        hex::encode(Sha256::digest([purpose.as_bytes(), data].concat()))
    }
}

pub(crate) fn policy(rules: Value) -> Policy {
    let rules = Rules::parse(rules.to_string().as_bytes(), Path::new("/home")).unwrap();
    Policy { rules, ..Policy::built_in("/ws".into()) }
}

/// `base` with the members of `more`.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub(crate) fn asking(operation: Value) -> Value {
    json!({"goal": "test", "operation": operation})
}

pub(crate) fn file(action: &str, path: &str) -> Value {
    let content = (action == "write").then_some("hello");
    let destination = (action == "move").then_some("moved");
    asking(json!({"kind": "file", "action": action, "path": path, "content": content, "destination": destination}))
}

pub(crate) fn http(method: &str, url: &str) -> Value {
    asking(json!({"kind": "http", "action": "request", "method": method, "url": url}))
}

pub(crate) fn post() -> Value {
    http("POST", "https://shop.example/orders")
}

pub(crate) fn remote_check() -> Value {
    json!({"type": "http_resource_matches", "url": "https://shop.example/orders/7", "path": "status", "value": 200})
}

pub(crate) fn item(finding: fn(String) -> Finding) -> Item {
    Item::new("check", Strength::State, finding("why".into()))
}

fn output(verdict: Verdict) -> Arc<Output> {
    Arc::new(Output { result: json!({"status": 200, "content": "private body"}), verdict, png: None })
}

pub(crate) fn returned(verdict: Verdict) -> Event {
    Event::Returned { outcome: Ok(output(verdict)), stopped: None }
}

pub(crate) fn faulted(fault: Fault, stopped: Option<Stop>) -> Event {
    Event::Returned { outcome: Err(fault), stopped }
}

pub(crate) fn verified(verdict: Verdict, evidence: Vec<Item>, kernel_evidence: Vec<Item>) -> Event {
    Event::Verified { output: output(verdict), proof: Proof { evidence, kernel_evidence } }
}

pub(crate) fn inquiry(asked_at: Timestamp, files: Option<&str>, declared: Vec<Item>) -> Inquiry {
    let files = files.map(|state| Fingerprint(state.into()));
    Inquiry { asked_at, files, required: Vec::new(), declared, kernel: Vec::new() }
}

pub(crate) struct World {
    pub policy: Policy,
    pub now: Timestamp,
    pub me: ProcessId,
    pub meters: Meters,
    pub plan: Arc<Plan>,
    minted: Cell<u128>,
}

impl World {
    fn decide<T>(&self, decide: impl FnOnce(Setting<'_>) -> T) -> T {
        let mint = || Uuid::from_u128(self.minted.replace(self.minted.get() + 1));
        let Self { policy, now, me, meters, plan, .. } = self;
        decide(Setting { policy, vault: &ClearVault, me: *me, now: *now, mint: &mint, plan, meters })
    }
}

pub(crate) struct Bench {
    pub world: World,
    /// As its actor has it, which may be ahead of the store.
    pub task: Task,
    pub look: Look,
    pub store: BTreeMap<String, Vec<u8>>,
    pub tallies: BTreeMap<String, i64>,
    pub commits: usize,
    pub dispatches: usize,
}

impl Bench {
    pub(crate) fn new(request: Value) -> Self {
        Self::under(json!({}), request).unwrap()
    }

    pub(crate) fn under(rules: Value, request: Value) -> Result<Self, Refusal> {
        Self::with_policy(policy(rules), request)
    }

    pub(crate) fn with_policy(policy: Policy, request: Value) -> Result<Self, Refusal> {
        let mut survey = Survey::default();
        if request["operation"]["kind"] == "file" && request["operation"]["action"] != "read" {
            (survey.state, survey.intended) = (Some(Fingerprint("before".into())), Some(Fingerprint("after".into())));
        }
        let prepared = planning::prepare(Request::read(request)?, None, &policy, &ClearVault)?;
        let usages = policy.rules.capabilities.iter().map(|grant| (grant.id.clone(), Default::default())).collect();
        let world = World {
            policy,
            now: START,
            me: ProcessId(Uuid::from_u128(0xa)),
            meters: Meters { usages, ..Meters::default() },
            plan: Arc::new(Plan {
                request: prepared.request,
                surveyed: survey.state.clone(),
                preview: None,
                mode: Default::default(),
            }),
            minted: Cell::new(1),
        };
        let findings = Findings {
            survey: Ok(survey.clone()),
            unresolved: None,
            earlier_attempts: 0,
            keys: Vec::new(),
            step: None,
            client: None,
        };
        let step = world.decide(|setting| planning::create(prepared.digests, findings, &[], setting))?;
        let task = step.task.clone();
        let look = Look { survey: Ok(survey), already_held: Vec::new() };
        let mut bench =
            Self { world, task, look, store: BTreeMap::new(), tallies: BTreeMap::new(), commits: 0, dispatches: 0 };
        bench.commit(&step);
        Ok(bench)
    }

    pub(crate) fn send(&mut self, event: Event) -> Result<Step, Refusal> {
        let step = self.world.decide(|setting| machine::step(&self.task, event, setting))?;
        self.commit(&step);
        self.task = step.task.clone();
        self.dispatches += step.commands.iter().filter(|it| matches!(it, Command::Dispatch { .. })).count();
        Ok(step)
    }

    /// An execute with the right phrase, if one is wanted.
    pub(crate) fn execution(&self) -> Event {
        let answer = self.task.challenge().map(|it| Answer { approval_id: it.approval_id, phrase: it.phrase() });
        Event::ExecuteAsked { answer, look: self.look.clone() }
    }

    pub(crate) fn execute(&mut self) -> Step {
        self.send(self.execution()).unwrap()
    }

    pub(crate) fn approval(&self) -> Event {
        let render_digest = self.task.challenge().map(|it| it.render_digest(&self.task, &ClearVault));
        Event::Approved { render_digest: render_digest.unwrap_or_default(), approver: "cli:ana".into() }
    }

    /// Forgets all that was not committed.
    pub(crate) fn crash(&mut self) -> Step {
        self.task = self.stored();
        self.send(Event::Restarted).unwrap()
    }

    pub(crate) fn wait(&mut self, ms: u64) {
        self.world.now = self.world.now.plus_ms(ms);
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.store.get(key).map(|bytes| serde_json::from_slice(bytes).unwrap())
    }

    pub(crate) fn stored(&self) -> Task {
        self.read(&key::task(self.task.id)).unwrap()
    }

    pub(crate) fn certificate(&self) -> Value {
        self.read(&key::current_certificate(&self.stored()).unwrap()).unwrap()
    }

    /// The status, then the error if there is one.
    pub(crate) fn outcome(&self) -> String {
        format!("{} {}", self.task.status(), self.task.notes.error.as_deref().unwrap_or_default()).trim().into()
    }

    pub(crate) fn apply(&mut self, writes: Vec<Write>) {
        for write in writes {
            match write {
                Write::Put { key, value } => {
                    assert!(!(key.starts_with("receipt/") && self.store.contains_key(&key)), "a receipt changed");
                    self.store.insert(key, value);
                }
                Write::Delete { key } => drop(self.store.remove(&key)),
                Write::Count { key, by, .. } => *self.tallies.entry(key).or_default() += by,
                Write::Append { entry } => {
                    let tip = self.store.get(chain::TIP).map(Vec::as_slice);
                    self.store.extend(chain::append(tip, self.world.now, &entry).unwrap());
                }
            }
        }
    }

    fn commit(&mut self, step: &Step) {
        if step.records.is_empty() {
            return;
        }
        self.commits += 1;
        let before = self.read(&key::task(step.task.id)).map(|value| Stored { value, version: Version(0) });
        let commit = records::commit(CommitId(Uuid::nil()), before.as_ref(), step, &Default::default(), &ClearVault);
        self.apply(commit.unwrap().writes);
        for record in &step.records {
            match record {
                Record::Usage { grant, usage } => drop(self.world.meters.usages.insert(grant.clone(), usage.clone())),
                Record::Circuit(circuit) => self.world.meters.circuit = *circuit,
                _ => {}
            }
        }
    }
}
