//! The rules for observing the world on a task's behalf: when to survey, and which probes policy admits.
//!
//! A survey is an adapter's inspection of an operation's targets, which changes nothing. A probe is one question that
//! the task's evidence asks, such as what a file's hash is.

use std::time::Duration;

use crate::{
    adapter::{EntryKind, Fault, Observation, Probe, Survey},
    operation::{Operation, file::FileAction},
    policy::Policy,
    request::{Plan, Request},
    time::Timestamp,
};

/// The least time that a survey gets, however small the budget. It may have to wait for another change of its file.
const MIN_SURVEY_TIMEOUT: Duration = Duration::from_secs(2);

/// The error of a probe whose path leads out of the workspace.
const OUTSIDE_WORKSPACE: &str = "evidence_path_outside_workspace";

impl Observation {
    /// The answer to a probe whose path leads out of the workspace.
    pub fn outside_workspace() -> Self {
        Self::Unanswerable(OUTSIDE_WORKSPACE.into())
    }

    /// Whether this is [`Self::outside_workspace`].
    pub fn is_outside_workspace(&self) -> bool {
        matches!(self, Self::Unanswerable(error) if error == OUTSIDE_WORKSPACE)
    }
}

/// Answers `probe` from another probe that has just been made, if that one's answer settles it.
pub fn infer_observation(probe: &Probe, made: &Probe, answer: &Observation) -> Option<Observation> {
    match (probe, made, answer) {
        // Asking again may bring the answer that did not come.
        (_, _, Observation::Silent(_) | Observation::Unanswerable(_)) => None,
        _ if probe == made => Some(answer.clone()),
        // Only a regular file has a hash.
        (Probe::Entry { path }, Probe::Sha256 { path: hashed }, Observation::Sha256(_)) if path == hashed => {
            Some(Observation::Entry(EntryKind::File))
        }
        _ => None,
    }
}

/// Whether the survey of `operation` has shown that `path` is in the workspace, so that no probe needs to.
pub fn is_surveyed_path(path: &str, operation: &Operation, survey: &Result<Survey, Fault>) -> bool {
    let Ok(survey) = survey else { return false };
    operation.as_kind().touches_files() && survey.targets.iter().any(|target| target == path)
}

/// A change is always surveyed. A read is surveyed only if grants or rules must know where its symlinks lead.
pub fn needs_survey(is_change: bool, policy: &Policy) -> bool {
    is_change || has_grants(policy) || policy.rules.needs_findings()
}

fn has_grants(policy: &Policy) -> bool {
    !policy.rules.capabilities.is_empty()
}

/// How long the survey of a request may take, if there is a limit.
///
/// The survey of a file change works the whole change out, so the budget bounds it as it bounds the dispatch.
pub fn survey_timeout(request: &Request) -> Option<Duration> {
    if !request.operation.as_kind().touches_files() {
        return None;
    }
    Some(Duration::from_millis(request.budget.max_duration_ms).max(MIN_SURVEY_TIMEOUT))
}

/// What policy says to a probe that a task's evidence asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProbeAdmission<'a> {
    Admitted,
    /// The probe must not be made. The text is the error for the evidence item.
    Refused(String),
    /// The probe reveals what this file holds. Resolve the path's links, and then ask [`admit_file_read`].
    NeedsReadGrant {
        path: &'a str,
    },
}

/// Decides whether a probe may be made on behalf of `plan`. `policy` is the process's own.
pub fn admit_probe<'a>(probe: &'a Probe, plan: &Plan, policy: &Policy, now: Timestamp) -> ProbeAdmission<'a> {
    match probe {
        Probe::Http(http) => {
            let policy = policy.for_mode(plan.mode);
            if let Err(error) = policy.check_probe(&plan.request, http, now) {
                return ProbeAdmission::Refused(error);
            }
            match policy.rules.check_url(&http.url) {
                Ok(_) => ProbeAdmission::Admitted,
                Err(forbidden) => ProbeAdmission::Refused(forbidden.to_string()),
            }
        }
        Probe::Sha256 { path } | Probe::Contains { path, .. } => {
            if needs_read_grant(&plan.request, path, policy) {
                ProbeAdmission::NeedsReadGrant { path }
            } else {
                ProbeAdmission::Admitted
            }
        }
        Probe::Entry { .. } | Probe::Memory { .. } | Probe::Tools { .. } => ProbeAdmission::Admitted,
    }
}

/// Whether a probe of the content of `path` needs a grant to read that file.
///
/// Nobody approves a read, so its evidence must not be a way to guess at a file that grants keep from its sender.
/// Nor must any evidence be a way to guess at a secret, or at what a rule protects.
fn needs_read_grant(request: &Request, path: &str, policy: &Policy) -> bool {
    let reads_that_file = match &request.operation {
        Operation::File(file) => file.action() == FileAction::Read && file.path() == Some(path),
        _ => false,
    };
    let needs_grant = has_grants(policy) && !request.operation.classify(policy).effect.is_change();
    let may_be_protected = policy.rules.needs_findings() && !sets_content_of(request, path);
    !reads_that_file && (needs_grant || may_be_protected)
}

/// Whether the request writes or edits the file at `path`, so that policy has judged that very file.
fn sets_content_of(request: &Request, path: &str) -> bool {
    let Operation::File(file) = &request.operation else { return false };
    matches!(file.action(), FileAction::Write | FileAction::Edit) && file.path() == Some(path)
}

/// Decides whether the sender of `request` may learn what the files at `targets` hold. The error is for the evidence.
pub fn admit_file_read(request: &Request, targets: &[String], policy: &Policy, now: Timestamp) -> Result<(), String> {
    if policy.restricts_reading(targets) {
        return Err(
            "evidence_path_protected: a rule, or the protection of secrets, keeps this file from being read".into()
        );
    }
    let needs_grant = !request.operation.classify(policy).effect.is_change();
    if needs_grant && !policy.may_read_files(request, targets, now) {
        return Err("capability_not_granted:file.read".into());
    }
    Ok(())
}
