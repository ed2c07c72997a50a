//! The types behind stored text: each variant prints as the text that stores and clients have, and is parsed back.

use melra_core::{
    id::TaskId,
    operation::{Kind, Trait, file::FileAction, terminal::TerminalAction},
    policy::{GrantFailure, Reason, commands::OutwardAction, standing::STANDING},
    refusal::{Refusal, RefusalCategory},
    store::StoreError,
    task::{
        Status, TaskError, Warning,
        approval::DenialReason,
        records::key::{self, KeyKind},
    },
};
use proptest::prelude::*;
use uuid::Uuid;

use crate::fixture::{TaskFixture, file_request, post_request};

#[test]
fn each_policy_reason_round_trips() {
    use GrantFailure::*;
    for (reason, text) in [
        (Reason::ReadOnly, "read_only_operation"),
        (Reason::UnsafeLocal, "unhinged_mode_no_guardrails"),
        (Reason::StandingApproval("workflow:7"), "standing_approval:workflow:7"),
        (Reason::StandingApproval(""), STANDING),
        (Reason::ApprovalRequired, "explicit_approval_required"),
        (Reason::ReadOutsideWorkspace, "read_outside_workspace"),
        (Reason::ReadOfUnlistedHost, "network_read_unlisted_host"),
        (Reason::FreeformConstraints, "freeform_constraints_not_enforceable"),
        (Reason::EffectForbiddenByRequest, "effect_forbidden_by_request"),
        (Reason::SemanticEvidenceNotReconcilable, "semantic_evidence_not_reconcilable"),
        (Reason::BrowserActionRequiresUrl, "browser_action_requires_url"),
        (Reason::Grant(NotGranted, "file.read"), "capability_not_granted:file.read"),
        (Reason::Grant(SpendNotDeclared, "http.post"), "capability_spend_not_declared:http.post"),
        (Reason::Grant(ProviderMismatch, "pay"), "capability_provider_mismatch:pay"),
        (Reason::Grant(PolicyVersionMismatch, "g"), "capability_policy_version_mismatch:g"),
        (Reason::Grant(Expired, "a:b"), "capability_expired:a:b"),
        (Reason::Grant(UsageUnmeterable, "g"), "capability_usage_unmeterable:g"),
        (Reason::Grant(AmountExceeded, "g"), "capability_amount_exceeded:g"),
        (Reason::Grant(UsageExhausted, "g"), "capability_usage_exhausted:g"),
        (Reason::Grant(DailyLimitExceeded, "g"), "capability_daily_limit_exceeded:g"),
        (Reason::TraitDenied(Trait::PackageInstall), "trait_denied:package-install"),
        (Reason::CommandNotAllowlisted, "command_not_allowlisted"),
        (Reason::DomainNotAllowed, "destination_domain_not_allowed"),
        (Reason::MutationRequiresEvidence, "mutation_requires_evidence"),
        (Reason::SemanticOnlyDestructive, "semantic_only_destructive"),
        (Reason::MutationsDisabled, "mutations_disabled"),
        (Reason::UndoableChange, "undoable_change"),
        (Reason::LocalChange, "local_change"),
        (Reason::LeftToApp, "left_to_app"),
        (Reason::Rule("a:b"), "rule:a:b"),
        (Reason::SecretRead, "secret_read"),
        (Reason::NeedsNetwork, "needs_network"),
        (Reason::Outward(OutwardAction::RunDownload), "outward_change:run_download"),
        (Reason::ChangeOutsideWorkspace, "change_outside_workspace"),
        (Reason::CodeRunsLater, "code_runs_later"),
        (Reason::SandboxMissing, "sandbox_missing"),
        (Reason::NotUndoable, "not_undoable"),
        (Reason::CommandUnknown, "command_unknown"),
        (Reason::ScriptUnparsed, "script_unparsed"),
        (Reason::ShellDisabled, "shell_disabled"),
        (Reason::SettingsProtected, "settings_protected"),
        (Reason::Unknown("standing_approval"), "standing_approval"),
        (Reason::Unknown("trait_denied:new"), "trait_denied:new"),
    ] {
        assert_eq!(reason.to_string(), text);
        assert_eq!(Reason::parse(text), reason);
    }
}

#[test]
fn each_warning_round_trips() {
    for (warning, text) in [
        (Warning::SameEffectUnresolved("7"), "same_effect_unresolved:7"),
        (Warning::CannotRunNow("ENOENT; fields_ignored: x"), "cannot_run_now:ENOENT; fields_ignored: x"),
        (Warning::NotUndoable("snapshot_failed: EIO"), "not_undoable:snapshot_failed: EIO"),
        (Warning::FieldsIgnored("file.read made no use of a"), "fields_ignored: file.read made no use of a"),
        (Warning::Other("a; same_effect_unresolved:7"), "a; same_effect_unresolved:7"),
    ] {
        assert_eq!(warning.to_string(), text);
        assert_eq!(Warning::parse(text), warning);
    }
}

#[test]
fn each_task_error_round_trips() {
    use TaskError::*;
    for (error, text) in [
        (ApprovalExpired, "approval_expired"),
        (ApprovalDenied(DenialReason::NotNow), "approval_denied:not_now"),
        (UndoConflict("a:b"), "undo_conflict:a:b"),
        (CircuitOpen("https://a.example/"), "circuit_open:https://a.example/"),
        (BudgetExhausted, "task_budget_exhausted"),
        (EvidenceNotMet { item_type: "custom:x", summary: "a: b" }, "evidence_not_met:custom:x: a: b"),
        (ReadInterrupted, "interrupted_read_ready_for_retry"),
        (ChangeInterrupted, "interrupted_mutation_requires_reconciliation"),
        (JudgementExpired, "semantic_judgement_expired"),
        (JudgeSaidNo, "semantic_judgement_no"),
        (JudgeCannotTell, "semantic_judgement_cannot_tell"),
        (ReconciliationNotDeclared, "reconciliation_not_declared"),
        (ReconciliationSettling, "reconciliation_settling"),
        (ReconciliationKernelCheckFailed, "reconciliation_kernel_check_failed"),
        (ReconciliationInconclusive, "reconciliation_inconclusive"),
        (ReconciliationUnanswerable("why"), "reconciliation_unanswerable:why"),
        (ReconciledAsNotApplied, "reconciliation_confirms_effect_not_applied"),
        (ResolvedAsNotApplied, "operator_confirms_effect_not_applied"),
        (AppCallFailed, "app_call_failed"),
        (AppCallInterrupted, "app_call_interrupted"),
        (AppCallNotRun, "app_call_not_run"),
        (AppCallUnreported, "app_call_unreported"),
        (AppOutcomeNotGiven, "app_outcome_not_given"),
        (Other("semantic_judgement_expired:x"), "semantic_judgement_expired:x"),
    ] {
        assert_eq!(error.to_string(), text);
        assert_eq!(TaskError::parse(text), error);
    }
}

proptest! {
    #[test]
    fn any_text_is_printed_as_it_was_parsed(
        text in "(standing_approval|trait_denied|capability_expired|cannot_run_now|evidence_not_met|approval_denied)?[: a]{0,6}",
    ) {
        prop_assert_eq!(&Reason::parse(&text).to_string(), &text);
        prop_assert_eq!(&Warning::parse(&text).to_string(), &text);
        prop_assert_eq!(&TaskError::parse(&text).to_string(), &text);
    }
}

#[test]
fn a_stored_task_knows_its_kind_and_action() {
    let mut task = TaskFixture::new(file_request("read", "a")).task;
    assert_eq!(task.kind(), Some(Kind::File));
    assert!(task.is_action(Kind::File, FileAction::Read));
    assert!(!task.is_action(Kind::File, FileAction::Write));
    assert!(!task.is_action(Kind::Terminal, TerminalAction::Run));
    assert_eq!(TaskFixture::new(post_request()).task.kind(), Some(Kind::Http));

    task.capability = "new.read".into();
    assert_eq!(task.kind(), None);
    assert!(!task.is_action(Kind::File, FileAction::Read));
}

#[test]
fn a_store_key_is_classified_by_what_it_holds() {
    let id = TaskId(Uuid::nil());
    for (key, kind) in [
        (key::task(id), KeyKind::Task),
        (key::certificates(id), KeyKind::Certificate),
        (key::idempotency("k"), KeyKind::Idempotency),
        (key::pending(Some("client")), KeyKind::PendingTally),
        (key::tally(Status::Planned), KeyKind::Other),
        (key::plan(id), KeyKind::Other),
    ] {
        assert_eq!(KeyKind::of(&key), kind, "{key}");
    }
}

#[test]
fn a_refusal_has_the_category_that_its_code_suggests() {
    for (refusal, category) in [
        (Refusal::IdempotencyKeyConflict, RefusalCategory::InvalidRequest),
        (Refusal::TaskNotFound, RefusalCategory::NotFound),
        (Refusal::ReceiptNotFound, RefusalCategory::NotFound),
        (Refusal::JudgementNotFound, RefusalCategory::NotFound),
        (Refusal::ApprovalRequired, RefusalCategory::NotAllowed),
        (Refusal::Store(StoreError::Unresponsive { pid: 1 }), RefusalCategory::Internal),
    ] {
        assert_eq!(refusal.category(), category, "{refusal}");
    }
}
