//! What lies behind the adapters: a provider and a disk that remember every effect, and fail in all the known ways.

use melra_core::{
    adapter::{EntryKind, Fault, Fingerprint, Observation, Output, Probe, Survey, Verdict},
    evidence::{Item, KernelCheck, Predicate, Question},
    id::TaskId,
    task::{
        receipt::Proof,
        reconcile::{Inquiry, checkable_evidence, known_facts},
    },
    time::Timestamp,
};
use serde_json::{Value, json};

use crate::{
    catalog::{Intent, Kind},
    state::State,
};

/// The provider applies a request within this long, or never. Reconciliation is told so.
pub(crate) const SETTLE_MS: u64 = 100;
pub(crate) const CONTENT: &str = "hello";
const CONTENT_SHA256: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";
/// When an adapter gives up on a reply, if no budget has stopped it by then.
const TIMEOUT_MS: u64 = 400;

/// A change that was applied, or a read that was answered.
pub(crate) struct Effect {
    pub intent: &'static Intent,
    pub task: TaskId,
    pub sent_at: Timestamp,
    visible_at: Timestamp,
}

#[derive(Default)]
pub(crate) struct World {
    pub effects: Vec<Effect>,
    /// For each time that somebody else wrote to all the files, how many effects came before.
    pub meddlings: Vec<usize>,
}

impl World {
    pub(crate) fn was_reached_by(&self, task: TaskId) -> bool {
        self.effects.iter().any(|effect| effect.task == task)
    }
}

impl State {
    /// Carries out a dispatch. Returns what the adapter reports, and when.
    pub(crate) fn perform(&mut self, task: TaskId, intent: &'static Intent) -> (Timestamp, Result<Output, Fault>) {
        let answer =
            |verdict| Ok(Output { result: json!({"success": verdict == Verdict::Succeeded}), verdict, png: None });
        let fate = if self.rng.percent(self.weather.world) { self.rng.below(8) } else { u64::MAX };
        let (story, applied, outcome) = match fate {
            0 | 1 => ("declined", false, answer(Verdict::Declined("http_status:409".into()))),
            2 => ("unreachable", false, Err(Fault::Unreachable("connection_refused".into()))),
            3 => ("request lost", false, Err(Fault::Unknown("timeout".into()))),
            4 | 5 => ("applied, reply lost", true, Err(Fault::Unknown("timeout".into()))),
            6 => ("bad gateway", self.rng.percent(50), answer(Verdict::Unknown("http_status:502".into()))),
            // Only a second look can catch a lie.
            7 if matches!(intent.kind, Kind::Witnessed | Kind::File) => {
                ("success claimed falsely", false, answer(Verdict::Succeeded))
            }
            _ => ("succeeded", true, answer(Verdict::Succeeded)),
        };
        self.count(("dispatches", story));
        self.note(|| format!("the world gets {}: {story}{}", intent.name, if applied { " (effect)" } else { "" }));
        if applied {
            let is_slow = story != "succeeded" && intent.kind != Kind::File;
            let visible_at = self.now.plus_ms(if is_slow { self.rng.below(SETTLE_MS) } else { 0 });
            self.world.effects.push(Effect { intent, task, sent_at: self.now, visible_at });
            self.check_effect(intent);
        }
        let is_silent = matches!(outcome, Err(Fault::Unknown(_)));
        (if is_silent { self.now.plus_ms(TIMEOUT_MS) } else { self.arrival() }, outcome)
    }

    fn shows(&self, name: &str) -> bool {
        self.world.effects.iter().any(|effect| effect.intent.name == name && effect.visible_at <= self.now)
    }

    /// A meddler never puts back what was there before, which no look at a file could detect.
    fn content(&self, path: &str) -> Option<String> {
        let World { effects, meddlings } = &self.world;
        let since = &effects[meddlings.last().copied().unwrap_or(0)..];
        if since.iter().any(|effect| effect.intent.name == path) {
            return Some(CONTENT_SHA256.into());
        }
        meddlings.last().map(|_| format!("other-{}", meddlings.len()))
    }

    pub(crate) fn survey(&self, intent: &Intent) -> Survey {
        if intent.kind != Kind::File {
            return Survey::default();
        }
        let state = Some(Fingerprint(self.content(&intent.name).unwrap_or_default()));
        Survey {
            targets: vec![intent.name.clone()],
            state,
            intended: Some(Fingerprint(CONTENT_SHA256.into())),
            ..Survey::default()
        }
    }

    fn observe(&mut self, probe: &Probe) -> Observation {
        match probe {
            Probe::Memory { .. } | Probe::Tools { .. } => {
                Observation::Unanswerable("evidence_verifier_unavailable".into())
            }
            Probe::Http(_) if self.mishap("probe unanswered") => Observation::Silent("timeout".into()),
            Probe::Http(http) => {
                let found = self.shows(http.url.rsplit('/').next().unwrap_or_default());
                Observation::Response(json!({"status": if found { 200 } else { 404 }}))
            }
            Probe::Entry { path } | Probe::Sha256 { path } | Probe::Contains { path, .. } => {
                match (probe, self.content(path)) {
                    (_, None) => Observation::Entry(EntryKind::Absent),
                    (Probe::Sha256 { .. }, Some(hash)) => Observation::Sha256(hash),
                    _ => Observation::Entry(EntryKind::File),
                }
            }
        }
    }

    pub(crate) fn test(&mut self, predicate: &Predicate, result: &Value) -> Item {
        predicate.item(match predicate.question(result) {
            Question::Answered(finding) => finding,
            Question::Observe(probe) => predicate.conclude(self.observe(&probe)),
            Question::Custom { verifier, .. } => predicate.conclude(Observation::Unanswerable(verifier.into())),
        })
    }

    fn kernel_evidence(&mut self, intent: &Intent) -> Vec<Item> {
        let checks = KernelCheck::all_for(&intent.plan.request.operation).into_iter();
        checks.map(|check| check.clone().conclude(self.observe(&check.probe()))).collect()
    }

    pub(crate) fn verify(&mut self, intent: &Intent, result: &Value) -> Proof {
        let evidence = intent.plan.request.required_evidence.iter().map(|it| self.test(it, result)).collect();
        Proof { evidence, kernel_evidence: self.kernel_evidence(intent) }
    }

    pub(crate) fn inquire(&mut self, task: TaskId, intent: &Intent) -> Inquiry {
        let request = &intent.plan.request;
        let facts = known_facts(task, &request.operation);
        let files = self.survey(intent).state;
        let checkable = checkable_evidence(request, &facts).filter(|_| files.is_some());
        let required = checkable.map(|it| self.test(it, &facts)).collect();
        let declared = request.reconciliation.iter().map(|it| self.test(it, &facts)).collect();
        Inquiry { asked_at: self.now, files, required, declared, kernel: self.kernel_evidence(intent) }
    }
}
