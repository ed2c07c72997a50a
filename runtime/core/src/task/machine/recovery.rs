//! The transitions of a change whose outcome is unknown: into `recovery_required`, and out of it by reconciliation or
//! by an operator's resolution. None of them dispatches the change again.
//!
//! To reconcile is to check whether the change's effect is there. The task's [`Claim`] records what was true when the
//! change was dispatched.

use super::{builder::TransitionBuilder, output::Command};
use crate::{
    evidence::{Finding, Item, Strength},
    task::{
        Claim, Ending, Phase, TaskError,
        receipt::{OutcomeReport, Proof},
        reconcile::{Applied, Conclusion, ReconciliationObservation, Resolution, conclude},
    },
    time::Timestamp,
};

/// How the files of a change compare with the states that its claim recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FileComparison {
    /// The change is not a file change, so there is nothing to compare.
    NotApplicable,
    /// The files could not be read this time.
    Unseen,
    AsIntended,
    AsBefore,
    /// The files match neither state.
    Different,
}

impl TransitionBuilder<'_> {
    /// Marks the task as `recovery_required`, issues a receipt that says so, and starts the first reconciliation.
    pub(super) fn require_recovery(&mut self, claim: &Claim, error: &str, report: OutcomeReport) {
        let ask_again = claim.files.is_some() || self.declares_reconciliation();
        let mut claim = claim.clone();
        // An owner gets here only once its own worker is gone, so nobody needs to wait for that worker's deadline.
        if claim.owner == self.context.this_process {
            claim.deadline = None;
        }

        self.set_error(error);
        self.enter(Phase::Parked { claim, since: self.context.now, ask_again });
        self.issue_receipt(report);
        self.reconcile_unasked();
    }

    /// Starts a round of reconciliation because a caller executed the task.
    pub(super) fn reconcile_for_caller(&mut self) {
        // A file change can still be reconciled without predicates, so this does not return.
        if !self.declares_reconciliation() {
            self.keep_unresolved(TaskError::ReconciliationNotDeclared);
        }
        if self.has_something_to_observe() && self.task.may_run_under(self.context.policy) {
            self.commands.push(Command::Reconcile);
        }
    }

    /// Starts a round of reconciliation on MELRA's own initiative, if this process would get a trustworthy answer.
    pub(super) fn reconcile_unasked(&mut self) {
        let Phase::Parked { claim, .. } = &self.task.phase else { return };
        if self.has_something_to_observe() && self.task.may_be_checked_under(claim, self.context.policy) {
            self.commands.push(Command::Reconcile);
        }
    }

    fn declares_reconciliation(&self) -> bool {
        !self.context.plan.request.reconciliation.is_empty()
    }

    /// Whether the task requires recovery, and has files or predicates by which its outcome could be learned.
    fn has_something_to_observe(&self) -> bool {
        let Phase::Parked { claim, .. } = &self.task.phase else { return false };
        claim.files.is_some() || self.declares_reconciliation()
    }

    /// Takes what a round of reconciliation saw, for a change whose outcome has been unknown since the time `since`.
    ///
    /// The state of the change's own files outranks the request's predicates.
    pub(super) fn handle_observation(
        &mut self,
        claim: &Claim,
        since: Timestamp,
        observation: ReconciliationObservation,
    ) {
        let predicates = &self.context.plan.request.reconciliation;
        let asked_at = observation.asked_at;
        let files = self.compare_files(claim, &observation);
        let conclusion =
            if predicates.is_empty() { None } else { Some(conclude(predicates, claim, since, &observation)) };

        if files == FileComparison::AsIntended {
            let mut evidence = observation.required;
            evidence.push(file_state_item(Finding::Holds("the files are as the change meant to leave them".into())));
            return self.end_as_applied(claim, asked_at, Proof { evidence, kernel_evidence: observation.kernel });
        }

        // The absence of the effect proves nothing while an owner that only looks dead could still bring it about.
        // With no predicates there is no conclusion, which counts as no sign of the effect.
        let shows_no_effect =
            files == FileComparison::AsBefore || matches!(conclusion, Some(Conclusion::NotApplied) | None);
        if shows_no_effect && claim.may_land_after(asked_at, predicates) {
            return self.keep_unresolved(TaskError::ReconciliationSettling);
        }

        if files == FileComparison::AsBefore {
            let evidence = vec![file_state_item(Finding::Misses("the files are as they were before".into()))];
            let proof = Proof { evidence, kernel_evidence: observation.kernel };
            return self.end_as_not_applied(asked_at, proof, TaskError::ReconciledAsNotApplied);
        }

        match conclusion {
            Some(Conclusion::Applied) => {
                let proof = Proof { evidence: observation.declared, kernel_evidence: observation.kernel };
                self.end_as_applied(claim, asked_at, proof);
            }
            Some(Conclusion::NotApplied) => {
                let proof = Proof { evidence: observation.declared, kernel_evidence: observation.kernel };
                self.end_as_not_applied(asked_at, proof, TaskError::ReconciledAsNotApplied);
            }
            Some(Conclusion::Undecided(error)) => self.keep_unresolved(error),
            // Files that could not be seen this time may be seen the next.
            None if files == FileComparison::Unseen => {}
            None => self.leave_to_operator(claim, since),
        }
    }

    fn compare_files(&self, claim: &Claim, observation: &ReconciliationObservation) -> FileComparison {
        let Some(recorded) = &claim.files else { return FileComparison::NotApplicable };
        let Some(present) = &observation.files else { return FileComparison::Unseen };
        let present = self.digest_files(present);
        if recorded.intended.as_ref() == Some(&present) {
            FileComparison::AsIntended
        } else if recorded.before == present {
            FileComparison::AsBefore
        } else {
            FileComparison::Different
        }
    }

    /// Ends the task with the outcome that an operator states.
    pub(super) fn resolve(&mut self, claim: &Claim, resolution: Resolution) {
        let now = self.context.now;
        let outcome = resolution.outcome;
        let proof = Proof::of_item(resolution.into_item());
        match outcome {
            Applied::Yes => self.end_as_applied(claim, now, proof),
            Applied::No => self.end_as_not_applied(now, proof, TaskError::ResolvedAsNotApplied),
        }
    }

    fn end_as_applied(&mut self, claim: &Claim, started_at: Timestamp, proof: Proof) {
        self.end_or_ask_judge(claim, OutcomeReport::of_recovery(started_at, Applied::Yes, proof));
    }

    fn end_as_not_applied(&mut self, started_at: Timestamp, proof: Proof, error: TaskError<'_>) {
        self.set_error(error);
        self.end_dispatched(Ending::Failed, OutcomeReport::of_recovery(started_at, Applied::No, proof));
    }

    /// Notes why the outcome is still unknown. If the reason is the same as last time, this costs no commit.
    fn keep_unresolved(&mut self, error: TaskError<'_>) {
        let previous_error = self.task.notes.error.take();
        self.set_error(error);
        if self.task.notes.error != previous_error {
            self.save_task();
        }
    }

    /// Stops background reconciliation, because nothing is left to ask. Only an operator can end the task from here.
    fn leave_to_operator(&mut self, claim: &Claim, since: Timestamp) {
        let phase = Phase::Parked { claim: claim.clone(), since, ask_again: false };
        if self.task.phase != phase {
            self.enter(phase);
        }
    }
}

/// The evidence item that reports a comparison of a change's files.
fn file_state_item(finding: Finding) -> Item {
    Item::new("file_state", Strength::State, finding)
}
