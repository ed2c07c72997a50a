//! The transitions of a call that an agent app carries out itself: from the hook before it to the one after it, or to
//! its closing if that never comes.

use std::{path::Path, sync::Arc};

use serde::Serialize;

use super::{
    builder::TransitionBuilder,
    claim::Consent,
    input::{AppStart, PreClaimObservation},
    output::Record,
};
use crate::{
    adapter::{Output, Verdict},
    display::shorten,
    evidence::{Finding, Item, Strength},
    id::ApprovalId,
    operation::Operation,
    policy::Outcome,
    refusal::Refusal,
    snapshot::summary::ChangeSummary,
    task::{
        Claim, Ending, Phase, TaskError,
        app_call::{AppCall, AppOutcome, AppReport},
        approval::{Challenge, Channel},
        receipt::{OutcomeReport, Proof},
    },
    time::Timestamp,
};

/// How much is kept of each stream that a command printed.
const MAX_OUTPUT_CHARS: usize = 100_000;

/// The result of an app's call. What the app did not say is left out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AppResult<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    success: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stderr: String,
    #[serde(flatten)]
    changes: Option<&'a ChangeSummary>,
}

impl TransitionBuilder<'_> {
    /// Asks policy again, and claims the task for the app if it may run, or if the app will ask the person first.
    pub(super) fn hand_to_app(&mut self, start: AppStart) -> Result<(), Refusal> {
        let AppStart { survey, call, session, key, can_ask } = start;
        let may_ask_in_app = self.task.may_be_asked_in_app(can_ask, self.context.policy.rules.mode);
        let consent = if may_ask_in_app { Consent::AppPrompt } else { Consent::Answer(None) };
        self.execute(consent, PreClaimObservation { survey: Ok(survey), already_held: Vec::new() })?;
        if !self.task.is_with_app() {
            return Ok(());
        }

        // A task that waited for an approval runs as a later call than the one that made it.
        let asked_in_app = may_ask_in_app && self.task.decision.outcome == Outcome::Confirm;
        self.task.set_app_call(&AppCall { asked_in_app, ..call });
        self.task.set_session(&session);
        if let Some((key, seen)) = key {
            self.records.push(Record::IdempotencyKey { key, seen });
        }
        Ok(())
    }

    /// Ends a task by what the app says of it and by what MELRA found to have changed.
    pub(super) fn handle_app_report(&mut self, claim: &Claim, report: &AppReport, changes: Option<&ChangeSummary>) {
        let outcome = self.outcome_of(report);
        if outcome == AppOutcome::StillRunning {
            return self.keep_open();
        }
        if outcome == AppOutcome::NotRun {
            self.refund(claim);
            return self.end_undispatched(Ending::Cancelled, &TaskError::AppCallNotRun.to_string(), claim.started_at);
        }
        self.credit_app_prompt();
        let outcome_report = self.record_app_result(claim.started_at, outcome, report, changes);
        if outcome == AppOutcome::Interrupted && self.task.reaches_outward() {
            return self.require_recovery(claim, &TaskError::AppCallInterrupted.to_string(), outcome_report);
        }
        self.end_app_call(outcome, outcome_report);
    }

    /// Leaves a command that is still running with its app, so that its closing takes in what it has changed by then.
    fn keep_open(&mut self) {
        if let Some(call) = self.task.app_call().filter(|call| !call.may_run_on) {
            self.task.set_app_call(&AppCall { may_run_on: true, ..call });
            self.save_task();
        }
    }

    /// Ends a read that needed no claim, and of which nothing was stored before the app reported it.
    pub(super) fn handle_app_read(&mut self, report: &AppReport) {
        let outcome = self.outcome_of(report);
        let outcome_report = self.record_app_result(self.context.now, outcome, report, None);
        self.end_app_call(outcome, outcome_report);
    }

    /// Ends a call whose end the app never reported. Only what the workspace cannot show is left to a person.
    pub(super) fn close_unreported_call(&mut self, claim: &Claim, changes: Option<&ChangeSummary>) {
        if let Some(call) = self.task.app_call() {
            self.task.set_app_call(&AppCall { uncertain: true, ..call });
        }
        if let Some(changes) = changes {
            self.note_changes(changes);
        }
        let error = TaskError::AppCallUnreported.to_string();
        let mut report = OutcomeReport::without_result(claim.started_at, &error);
        report.observed = self.task.notes.result.clone();
        if self.task.reaches_outward() {
            return self.require_recovery(claim, &error, report);
        }
        let has_changed_nothing = changes.is_some_and(|changes| *changes == ChangeSummary::default());
        self.set_error(error);
        self.end_dispatched(if has_changed_nothing { Ending::Cancelled } else { Ending::Partial }, report);
    }

    /// An exit code outranks the app's own word, because a search that finds nothing has not failed.
    fn outcome_of(&self, report: &AppReport) -> AppOutcome {
        match (&self.context.plan.request.operation, report.exit_code, report.outcome) {
            (_, _, outcome @ (AppOutcome::NotRun | AppOutcome::Interrupted)) => outcome,
            // That a push has started in the background does not say how it ends.
            (_, None, AppOutcome::Succeeded) if self.task.runs_job() && self.task.reaches_outward() => {
                AppOutcome::StillRunning
            }
            (Operation::Terminal(command), Some(code), _) if command.is_success(code) => AppOutcome::Succeeded,
            (Operation::Terminal(_), Some(_), _) => AppOutcome::Failed,
            (_, _, outcome) => outcome,
        }
    }

    /// The app ran a call that it was told to ask about, so the person agreed.
    fn credit_app_prompt(&mut self) {
        let Some(call) = self.task.app_call().filter(|call| call.asked_in_app) else { return };
        let (now, vault) = (self.context.now, self.context.vault);
        let challenge = Challenge::new(&self.task, ApprovalId((self.context.new_uuid)()), now, vault);
        let approval = challenge.to_approval(&self.task, format!("app:{}", call.app), Channel::InBand, now, vault);
        self.task.notes.approved_by = Some(approval);
    }

    fn record_app_result(
        &mut self,
        started_at: Timestamp,
        outcome: AppOutcome,
        report: &AppReport,
        changes: Option<&ChangeSummary>,
    ) -> OutcomeReport {
        let printed = |text| if self.task.runs_command() { shorten(text, MAX_OUTPUT_CHARS) } else { String::new() };
        let success = match outcome {
            AppOutcome::Succeeded => Some(true),
            AppOutcome::Failed => Some(false),
            AppOutcome::NotGiven | AppOutcome::Interrupted | AppOutcome::NotRun | AppOutcome::StillRunning => None,
        };
        let (stdout, stderr) = (printed(&report.stdout), printed(&report.stderr));
        let result = AppResult { success, exit_code: report.exit_code, stdout, stderr, changes };
        let verdict = match success {
            Some(true) => Verdict::Succeeded,
            Some(false) => Verdict::Declined(TaskError::AppCallFailed.to_string()),
            None => Verdict::Unknown(TaskError::AppOutcomeNotGiven.to_string()),
        };
        let output = Output { result: serde_json::to_value(result).unwrap_or_default(), verdict, png: None };
        let proof = Proof { evidence: self.evidence_of_app_call(outcome, changes), kernel_evidence: Vec::new() };
        self.record_output(started_at, Arc::new(output), proof)
    }

    /// What MELRA saw of a file tool's own files, and the app's word unless it has none to add.
    fn evidence_of_app_call(&self, outcome: AppOutcome, changes: Option<&ChangeSummary>) -> Vec<Item> {
        let names_workspace_file = self.task.is_file_change() && Path::new(&self.task.target).is_relative();
        let seen = changes.filter(|_| names_workspace_file).map(|changes| {
            if *changes == ChangeSummary::default() {
                Finding::Misses("no file that the call names has changed".into())
            } else {
                Finding::Holds("the files that the call names have changed".into())
            }
        });
        let said = match outcome {
            AppOutcome::Succeeded => Some(Finding::Holds("the app reported success".into())),
            AppOutcome::Failed => Some(Finding::Misses("the app reported a failure".into())),
            AppOutcome::NotGiven if seen.is_some() => None,
            _ => Some(Finding::Inconclusive("the app did not say whether the call worked".into())),
        };
        let seen = seen.map(|finding| Item::new("files_changed", Strength::State, finding));
        seen.into_iter().chain(said.map(|finding| Item::new("app_report", Strength::Execution, finding))).collect()
    }

    fn end_app_call(&mut self, outcome: AppOutcome, mut report: OutcomeReport) {
        report.proof.kernel_evidence.extend(self.task.denied_paths_item());
        let missed = report.proof.items().find(|item| item.missed());
        let (ending, error) = match (outcome, missed) {
            (AppOutcome::Failed, _) => (Ending::Failed, Some(TaskError::AppCallFailed)),
            (AppOutcome::Interrupted, _) => (Ending::Cancelled, Some(TaskError::AppCallInterrupted)),
            (AppOutcome::NotRun, _) => (Ending::Cancelled, Some(TaskError::AppCallNotRun)),
            (_, Some(item)) => {
                (Ending::Partial, Some(TaskError::EvidenceNotMet { item_type: &item.r#type, summary: &item.summary }))
            }
            _ if report.proof.items().all(|item| item.passed) => (Ending::Verified, None),
            _ => (Ending::Partial, Some(TaskError::AppOutcomeNotGiven)),
        };
        self.task.notes.error = None;
        if let Some(error) = error {
            self.set_error(error);
        }
        self.enter(Phase::Ended { ending, dispatched: outcome != AppOutcome::NotRun });
        self.issue_receipt(report);
    }
}
