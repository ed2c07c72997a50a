//! Stands in for the adapters: it dispatches to the simulated world, fails in all the known ways, and answers probes.
//!
//! A probe is a read that checks one piece of evidence. An intent is one thing that an agent wants done.

use melra_core::{
    adapter::{EntryKind, Fault, Fingerprint, Observation, Output, Probe, Survey, Verdict},
    evidence::{Item, KernelCheck, Predicate, PredicateCheck},
    id::TaskId,
    task::{
        receipt::Proof,
        reconcile::{ReconciliationObservation, checkable_evidence, known_facts},
    },
    time::Timestamp,
};
use serde_json::{Value, json};

use crate::{
    catalog::{FILE_CONTENT_SHA256, Intent, IntentKind, SETTLE_MS},
    state::State,
    task::survey_of_app_call,
    world::{Effect, SentRequest},
};

/// When an adapter gives up on a reply, if no budget has stopped it by then.
const ADAPTER_TIMEOUT_MS: u64 = 400;
/// The wait that a `Retry-After` asks for.
pub(crate) const RETRY_AFTER_SECONDS: u64 = 1;

/// What the adapter reports of a dispatch, and when.
pub(crate) struct Response {
    pub arrives_at: Timestamp,
    pub outcome: Result<Output, Fault>,
}

/// What really happens to a dispatch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DispatchResult {
    Succeeded,
    Declined,
    /// The provider answers 503, and does nothing.
    Unavailable {
        has_retry_after: bool,
    },
    Unreachable,
    RequestLost,
    ReplyLost,
    /// A gateway answers with an error, which does not tell whether the request got through.
    BadGateway {
        applied: bool,
    },
    /// The adapter reports success although nothing happened.
    FalseSuccess,
}

impl DispatchResult {
    /// The result's name in the report and the trace.
    fn label(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Declined => "declined",
            Self::Unavailable { .. } => "unavailable",
            Self::Unreachable => "unreachable",
            Self::RequestLost => "request lost",
            Self::ReplyLost => "applied, reply lost",
            Self::BadGateway { .. } => "bad gateway",
            Self::FalseSuccess => "success claimed falsely",
        }
    }

    fn has_effect(self) -> bool {
        matches!(self, Self::Succeeded | Self::ReplyLost | Self::BadGateway { applied: true })
    }

    /// What the adapter reports to MELRA when this is what really happened.
    fn reported_outcome(self) -> Result<Output, Fault> {
        let verdict = match self {
            Self::Succeeded | Self::FalseSuccess => Verdict::Succeeded,
            Self::Declined => Verdict::Declined("http_status:409".into()),
            Self::Unavailable { .. } => Verdict::Faltered("http_status:503".into()),
            Self::BadGateway { .. } => Verdict::Unknown("http_status:502".into()),
            Self::Unreachable => return Err(Fault::Unreachable("connection_refused".into())),
            Self::RequestLost | Self::ReplyLost => return Err(Fault::Unknown("timeout".into())),
        };
        let mut result = json!({"success": verdict == Verdict::Succeeded});
        if let Self::Unavailable { has_retry_after: true } = self {
            result["headers"] = json!({"retry-after": RETRY_AFTER_SECONDS.to_string()});
        }
        Ok(Output { result, verdict, png: None })
    }
}

impl State {
    /// Sends a task's operation from the process in `slot`. Any effect happens at once, and the response comes later.
    pub(crate) fn dispatch(&mut self, slot: usize, task: TaskId, intent: &'static Intent) -> Response {
        self.check_dispatch(slot, task, intent);

        let result = self.draw_dispatch_result(intent);
        self.count(("dispatches", result.label()));
        self.world.requests.push(SentRequest { task, sent_at: self.now, result });
        let effect_mark = if result.has_effect() { " (effect)" } else { "" };
        self.trace(|| format!("the world gets {}: {}{effect_mark}", intent.name, result.label()));

        if result.has_effect() {
            // A request that got no clean reply may still be on its way through the provider when a probe comes.
            let shows_late = result != DispatchResult::Succeeded && intent.kind != IntentKind::File;
            let delay_ms = if shows_late { self.rng.below(SETTLE_MS) } else { 0 };
            self.world.effects.push(Effect { intent, task, sent_at: self.now, visible_at: self.now.plus_ms(delay_ms) });
            self.check_effect(task, intent);
        }

        let arrives_at = match result {
            DispatchResult::RequestLost | DispatchResult::ReplyLost => self.now.plus_ms(ADAPTER_TIMEOUT_MS),
            _ => self.draw_arrival_time(),
        };
        Response { arrives_at, outcome: result.reported_outcome() }
    }

    fn draw_dispatch_result(&mut self, intent: &Intent) -> DispatchResult {
        if !self.rng.percent(self.fault_rates.dispatches) {
            return DispatchResult::Succeeded;
        }
        // A 503 and a lost reply are each twice as likely as any other fault.
        match self.rng.below(9) {
            0 | 7 => DispatchResult::Unavailable { has_retry_after: self.rng.percent(30) },
            1 => DispatchResult::Declined,
            2 => DispatchResult::Unreachable,
            3 => DispatchResult::RequestLost,
            4 | 5 => DispatchResult::ReplyLost,
            6 => DispatchResult::BadGateway { applied: self.rng.percent(50) },
            // MELRA can catch a false report only where it looks for itself.
            _ if intent.kind.is_verified_independently() => DispatchResult::FalseSuccess,
            _ => DispatchResult::Succeeded,
        }
    }

    /// What an operation would touch. Only a file change has anything to show.
    pub(crate) fn survey(&self, intent: &Intent) -> Survey {
        if IntentKind::OF_APPS.contains(&intent.kind) {
            return survey_of_app_call();
        }
        if intent.kind != IntentKind::File {
            return Survey::default();
        }
        Survey {
            targets: vec![intent.name.clone()],
            state: Some(Fingerprint(self.world.file_hash(&intent.name).unwrap_or_default())),
            intended: Some(Fingerprint(FILE_CONTENT_SHA256.into())),
            ..Survey::default()
        }
    }

    fn observe(&mut self, probe: &Probe) -> Observation {
        let absent = Observation::Entry(EntryKind::Absent);
        match probe {
            Probe::Memory { .. } | Probe::Tools { .. } => {
                Observation::Unanswerable("evidence_verifier_unavailable".into())
            }
            Probe::Http(http) => {
                if self.draw_fault("probe unanswered") {
                    return Observation::Silent("timeout".into());
                }
                let name = http.url.rsplit('/').next().unwrap_or_default();
                let status = if self.world.is_visible(name, self.now) { 200 } else { 404 };
                Observation::Response(json!({"status": status}))
            }
            Probe::Sha256 { path } => self.world.file_hash(path).map_or(absent, Observation::Sha256),
            Probe::Entry { path } | Probe::Contains { path, .. } => match self.world.file_hash(path) {
                Some(_) => Observation::Entry(EntryKind::File),
                None => absent,
            },
        }
    }

    /// Checks one predicate against `result` and the world.
    pub(crate) fn check_predicate(&mut self, predicate: &Predicate, result: &Value) -> Item {
        let finding = match predicate.plan_check(result) {
            PredicateCheck::Answered(finding) => finding,
            PredicateCheck::Observe(probe) => predicate.conclude(self.observe(&probe)),
            PredicateCheck::Custom { verifier, .. } => predicate.conclude(Observation::Unanswerable(verifier.into())),
        };
        predicate.to_item(finding)
    }

    fn check_predicates<'a>(&mut self, predicates: impl Iterator<Item = &'a Predicate>, result: &Value) -> Vec<Item> {
        let mut items = Vec::new();
        for predicate in predicates {
            items.push(self.check_predicate(predicate, result));
        }
        items
    }

    fn run_kernel_checks(&mut self, intent: &Intent) -> Vec<Item> {
        let mut items = Vec::new();
        for check in KernelCheck::for_operation(&intent.plan.request.operation) {
            let observation = self.observe(&check.probe());
            items.push(check.conclude(observation));
        }
        items
    }

    /// Checks the request's required evidence, and the kernel's own checks, against the result of a dispatch.
    pub(crate) fn verify(&mut self, intent: &Intent, result: &Value) -> Proof {
        let evidence = self.check_predicates(intent.plan.request.required_evidence.iter(), result);
        Proof { evidence, kernel_evidence: self.run_kernel_checks(intent) }
    }

    /// Gathers what the world shows about a task whose outcome is unknown.
    pub(crate) fn look_for_effect(&mut self, task: TaskId, intent: &Intent) -> ReconciliationObservation {
        let request = &intent.plan.request;
        let facts = known_facts(task, &request.operation);
        let files = self.survey(intent).state;

        let mut required = Vec::new();
        if files.is_some() {
            required = self.check_predicates(checkable_evidence(request, &facts), &facts);
        }
        let declared = self.check_predicates(request.reconciliation.iter(), &facts);
        ReconciliationObservation {
            asked_at: self.now,
            files,
            required,
            declared,
            kernel: self.run_kernel_checks(intent),
        }
    }
}
