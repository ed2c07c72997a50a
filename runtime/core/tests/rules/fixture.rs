//! What the tests share: builders of requests and events, and a fixture that drives one task through the state machine.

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
        machine::{
            self, Command, Event, PreClaimObservation, Record, SharedRecords, StopReason, Transition, TransitionContext,
        },
        planning::{self, PlanningFacts},
        receipt::Proof,
        reconcile::ReconciliationObservation,
        records::{self, Stored, key},
    },
    time::Timestamp,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// The time at which every fixture begins.
pub(crate) const START: Timestamp = Timestamp(1_800_000_000_000);

/// A vault that encrypts nothing, so that tests can read sealed records.
pub(crate) struct PlaintextVault;

impl Vault for PlaintextVault {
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

/// The policy of the workspace `/ws`, from a policy file in `/home` that holds `rules`.
pub(crate) fn policy_from(rules: Value) -> Policy {
    let rules = Rules::parse(rules.to_string().as_bytes(), Path::new("/home")).unwrap();
    Policy { rules, ..Policy::built_in("/ws".into()) }
}

/// The JSON object `base`, with the members of `more` added or replaced.
pub(crate) fn merge(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A request for `operation`, with a goal and nothing else.
pub(crate) fn request_for(operation: Value) -> Value {
    json!({"goal": "test", "operation": operation})
}

/// A request for a file action. A write has the content `hello`, and a move has the destination `moved`.
pub(crate) fn file_request(action: &str, path: &str) -> Value {
    let content = if action == "write" { Some("hello") } else { None };
    let destination = if action == "move" { Some("moved") } else { None };
    request_for(json!({"kind": "file", "action": action, "path": path, "content": content, "destination": destination}))
}

pub(crate) fn http_request(method: &str, url: &str) -> Value {
    request_for(json!({"kind": "http", "action": "request", "method": method, "url": url}))
}

/// The usual change in these tests: a POST that places an order.
pub(crate) fn post_request() -> Value {
    http_request("POST", "https://shop.example/orders")
}

/// A predicate that asks the shop whether the order exists.
pub(crate) fn remote_check() -> Value {
    json!({"type": "http_resource_matches", "url": "https://shop.example/orders/7", "path": "status", "value": 200})
}

/// An evidence item with this sort of finding, like `Finding::Holds`, and the summary `why`.
pub(crate) fn evidence_item(finding: fn(String) -> Finding) -> Item {
    Item::new("check", Strength::State, finding("why".into()))
}

/// A result with a body that redaction must hide.
fn output(verdict: Verdict) -> Arc<Output> {
    Arc::new(Output { result: json!({"status": 200, "content": "private body"}), verdict, png: None })
}

/// The event of an adapter returning a result with this verdict.
pub(crate) fn returned(verdict: Verdict) -> Event {
    Event::Returned { outcome: Ok(output(verdict)), stopped: None }
}

/// The event of an adapter returning no result.
pub(crate) fn faulted(fault: Fault, stopped: Option<StopReason>) -> Event {
    Event::Returned { outcome: Err(fault), stopped }
}

/// The event of a result's evidence having been checked.
pub(crate) fn verified(verdict: Verdict, evidence: Vec<Item>, kernel_evidence: Vec<Item>) -> Event {
    Event::Verified { output: output(verdict), proof: Proof { evidence, kernel_evidence } }
}

/// What a round of reconciliation saw: the state of the files, and the answers to the request's predicates.
pub(crate) fn observed(asked_at: Timestamp, files: Option<&str>, declared: Vec<Item>) -> ReconciliationObservation {
    let files = files.map(|state| Fingerprint(state.into()));
    ReconciliationObservation { asked_at, files, required: Vec::new(), declared, kernel: Vec::new() }
}

/// Everything around the task that a transition depends on. Tests change these fields freely.
pub(crate) struct World {
    pub policy: Policy,
    pub now: Timestamp,
    /// The process that makes the next transition.
    pub process: ProcessId,
    pub shared: SharedRecords,
    pub plan: Arc<Plan>,
    /// The number of the next id. Ids count up from 1, so every run of a test gets the same ones.
    next_id: Cell<u128>,
}

impl World {
    /// Calls `decide` with this world as the context of a transition.
    fn with_context<T>(&self, decide: impl FnOnce(TransitionContext<'_>) -> T) -> T {
        let new_uuid = || Uuid::from_u128(self.next_id.replace(self.next_id.get() + 1));
        decide(TransitionContext {
            policy: &self.policy,
            vault: &PlaintextVault,
            this_process: self.process,
            now: self.now,
            new_uuid: &new_uuid,
            plan: &self.plan,
            shared: &self.shared,
        })
    }
}

/// One planned task, with a map that stands for the store. It commits each transition, and carries out no command.
pub(crate) struct TaskFixture {
    pub world: World,
    /// The task as its actor would have it, which may be ahead of the store.
    pub task: Task,
    /// What the next execute will see before its claim.
    pub observation: PreClaimObservation,
    pub store: BTreeMap<String, Vec<u8>>,
    /// The store's counters, which are kept apart from its other keys.
    pub tallies: BTreeMap<String, i64>,
    /// How many dispatches the state machine has asked for.
    pub dispatches: usize,
}

impl TaskFixture {
    /// Plans `request` under the default policy.
    pub(crate) fn new(request: Value) -> Self {
        Self::with_rules(json!({}), request).unwrap()
    }

    /// Plans `request` under the policy file `rules`.
    pub(crate) fn with_rules(rules: Value, request: Value) -> Result<Self, Refusal> {
        Self::with_policy(policy_from(rules), request)
    }

    /// Plans `request` under `policy`. The survey of a file change sees the state `before`, and predicts `after`.
    pub(crate) fn with_policy(policy: Policy, request: Value) -> Result<Self, Refusal> {
        let mut survey = Survey::default();
        if request["operation"]["kind"] == "file" && request["operation"]["action"] != "read" {
            survey.state = Some(Fingerprint("before".into()));
            survey.intended = Some(Fingerprint("after".into()));
        }
        let prepared = planning::prepare(Request::read(request)?, None, &policy, &PlaintextVault)?;
        let usages = policy.rules.capabilities.iter().map(|grant| (grant.id.clone(), Default::default())).collect();
        let world = World {
            policy,
            now: START,
            process: ProcessId(Uuid::from_u128(0xa)),
            shared: SharedRecords { usages, ..SharedRecords::default() },
            plan: Arc::new(Plan {
                request: prepared.request,
                surveyed: survey.state.clone(),
                preview: None,
                mode: Default::default(),
            }),
            next_id: Cell::new(1),
        };

        let facts = PlanningFacts {
            survey: Ok(survey.clone()),
            unresolved: None,
            earlier_attempts: 0,
            keys: Vec::new(),
            step: None,
            client: None,
        };
        let transition = world.with_context(|context| planning::create(prepared.digests, facts, &[], context))?;

        let mut fixture = Self {
            world,
            task: transition.task.clone(),
            observation: PreClaimObservation { survey: Ok(survey), already_held: Vec::new() },
            store: BTreeMap::new(),
            tallies: BTreeMap::new(),
            dispatches: 0,
        };
        fixture.commit(&transition);
        Ok(fixture)
    }

    /// Gives `event` to the state machine, and commits the transition.
    pub(crate) fn send(&mut self, event: Event) -> Result<Transition, Refusal> {
        let transition = self.world.with_context(|context| machine::step(&self.task, event, context))?;
        self.commit(&transition);
        self.task = transition.task.clone();
        let dispatches = transition.commands.iter().filter(|command| matches!(command, Command::Dispatch { .. }));
        self.dispatches += dispatches.count();
        Ok(transition)
    }

    /// Sends each of `events` in turn. None may be refused.
    pub(crate) fn send_all(&mut self, events: &[Event]) {
        for event in events {
            self.send(event.clone()).unwrap();
        }
    }

    /// The event of an execute, with the right phrase if the task awaits approval.
    pub(crate) fn execute_event(&self) -> Event {
        let challenge = self.task.challenge();
        let answer =
            challenge.map(|challenge| Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() });
        Event::ExecuteAsked { answer, observation: self.observation.clone() }
    }

    pub(crate) fn execute(&mut self) -> Transition {
        self.send(self.execute_event()).unwrap()
    }

    /// The event of the operator `cli:ana` approving the task as it is now.
    pub(crate) fn approve_event(&self) -> Event {
        let render_digest = self.task.challenge().map(|challenge| challenge.render_digest(&self.task, &PlaintextVault));
        Event::Approved { render_digest: render_digest.unwrap_or_default(), approver: "cli:ana".into() }
    }

    /// Forgets all that was not committed, and restarts the task.
    pub(crate) fn crash(&mut self) -> Transition {
        self.task = self.stored_task();
        self.send(Event::Restarted).unwrap()
    }

    pub(crate) fn advance_clock(&mut self, ms: u64) {
        self.world.now = self.world.now.plus_ms(ms);
    }

    /// Parses the stored value of `key`.
    pub(crate) fn read<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.store.get(key).map(|bytes| serde_json::from_slice(bytes).unwrap())
    }

    pub(crate) fn stored_task(&self) -> Task {
        self.read(&key::task(self.task.id)).unwrap()
    }

    /// The task's newest certificate.
    pub(crate) fn certificate(&self) -> Value {
        self.read(&key::current_certificate(&self.stored_task()).unwrap()).unwrap()
    }

    /// The task's status, followed by its error if it has one.
    pub(crate) fn outcome(&self) -> String {
        format!("{} {}", self.task.status(), self.task.notes.error.as_deref().unwrap_or_default()).trim().into()
    }

    /// Applies `writes` to the store, and fails the test if one overwrites a receipt.
    pub(crate) fn apply(&mut self, writes: Vec<Write>) {
        for write in writes {
            match write {
                Write::Put { key, value } => {
                    assert!(!(key.starts_with("receipt/") && self.store.contains_key(&key)), "a receipt changed");
                    self.store.insert(key, value);
                }
                Write::Delete { key } => {
                    self.store.remove(&key);
                }
                Write::Count { key, by, .. } => *self.tallies.entry(key).or_default() += by,
                Write::Append { entry } => {
                    let tip = self.store.get(chain::TIP).map(Vec::as_slice);
                    self.store.extend(chain::append(tip, self.world.now, &entry).unwrap());
                }
            }
        }
    }

    /// Stores a transition, and keeps the world's shared records in step with the store.
    fn commit(&mut self, transition: &Transition) {
        if transition.records.is_empty() {
            return;
        }
        let before = self.read(&key::task(transition.task.id)).map(|value| Stored { value, version: Version(0) });
        let id = CommitId(Uuid::nil());
        let commit = records::commit(id, before.as_ref(), transition, &Default::default(), &PlaintextVault).unwrap();
        self.apply(commit.writes);

        for record in &transition.records {
            match record {
                Record::Usage { grant, usage } => {
                    self.world.shared.usages.insert(grant.clone(), usage.clone());
                }
                Record::Circuit(circuit) => self.world.shared.circuit = *circuit,
                _ => {}
            }
        }
    }
}
