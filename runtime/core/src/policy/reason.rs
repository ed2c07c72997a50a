//! Why policy decided as it did, as a type.
//!
//! A [`Decision`](super::Decision) stores its reason as text. Policy builds a [`Reason`] and prints it, and code that
//! acts on a stored reason matches on the result of [`Reason::parse`].

use std::fmt;

use super::commands::OutwardAction;
use crate::{names::named, operation::Trait};

/// The text of [`Reason::UnsafeLocal`].
pub const UNSAFE_LOCAL_CODE: &str = "unhinged_mode_no_guardrails";
const STANDING_APPROVAL_CODE: &str = "standing_approval";
const RULE_CODE: &str = "rule";
const OUTWARD_CODE: &str = "outward_change";
const TRAIT_DENIED_CODE: &str = "trait_denied";

/// The reason of a policy decision. It prints as `code` or `code:detail`, and the codes are stable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason<'a> {
    /// Allowed, because the operation changes nothing.
    ReadOnly,
    /// Allowed, because unsafe-local mode asks nobody.
    UnsafeLocal,
    /// Allowed by an approval given in advance. The detail is the id of the rule, or `workflow:<run>`.
    StandingApproval(&'a str),
    /// Allowed by `auto`, because the change is confined and can be undone.
    UndoableChange,
    /// Allowed by `auto`, because the change stays within MELRA or on a loopback page.
    LocalChange,
    /// Allowed, because it is an agent app's call of an MCP tool that no rule names, or its change of a scratch file.
    LeftToApp,
    /// Allowed, asked about or denied by one of the policy's `rules`. The detail is the rule's id or position.
    Rule(&'a str),

    /// A person must approve, because the operation is a change.
    ApprovalRequired,
    /// A person must approve, because a command reads a path outside the workspace in enforced mode.
    ReadOutsideWorkspace,
    /// A person must approve, because a read goes to a host that the policy does not name, in enforced mode or
    /// under `auto`.
    ReadOfUnlistedHost,
    /// A person must approve, because the operation reads a secret.
    SecretRead,
    /// A person must approve, because the command needs the network.
    NeedsNetwork,
    /// A person must approve, because the change is to something that no snapshot covers.
    Outward(OutwardAction),
    /// A person must approve, because the operation changes a path outside the workspace.
    ChangeOutsideWorkspace,
    /// A person must approve, because the command writes what git would run later.
    CodeRunsLater,
    /// A person must approve, because the command would run without a whole sandbox.
    SandboxMissing,
    /// A person must approve, because there is no whole snapshot of what would change.
    NotUndoable,
    /// A person must approve, because a command that is not known could be one that a rule asks about or denies.
    CommandUnknown,
    /// A person must approve, because the script does not parse.
    ScriptUnparsed,

    /// Denied, because the request has `constraints`, which are prose.
    FreeformConstraints,
    /// Denied by the request's own `forbiddenEffects`.
    EffectForbiddenByRequest,
    /// Denied, because the request has both reconciliation and evidence that needs a judge.
    SemanticEvidenceNotReconcilable,
    /// Denied, because a browser action in enforced mode does not say which page it must land on.
    BrowserActionRequiresUrl,
    /// Denied, because no grant covers the operation. [`GrantFailure`] says what the detail is.
    Grant(GrantFailure, &'a str),
    /// Denied by the policy's `deniedTraits`.
    TraitDenied(Trait),
    /// Denied by the policy's `allowedCommands`.
    CommandNotAllowlisted,
    /// Denied by the policy's `allowedDomains` or `allowLocalhost`.
    DomainNotAllowed,
    /// Denied, because a change has no evidence to be verified by.
    MutationRequiresEvidence,
    /// Denied, because only a judge's opinion would verify a destructive change.
    SemanticOnlyDestructive,
    /// Denied, because the policy's `mutations` is `deny`.
    MutationsDisabled,
    /// Denied, because the request has a script and the policy has no shell.
    ShellDisabled,
    /// Denied, because the operation would approve a task, or reconfigure MELRA or an agent app.
    SettingsProtected,

    /// The whole text of a reason that this version does not know.
    Unknown(&'a str),
}

named!(
    /// Why a grant does not cover an operation, in the order in which the checks are made.
    ///
    /// The detail that follows the code is the grant's id, unless the variant names another.
    GrantFailure {
        /// The grant is for another capability, effect, target or principal. The detail is the capability.
        NotGranted = "capability_not_granted",
        /// The grant names a provider, and the request declares no `spend`. The detail is the capability.
        SpendNotDeclared = "capability_spend_not_declared",
        /// The grant is for another provider or account. The detail is the request's provider.
        ProviderMismatch = "capability_provider_mismatch",
        PolicyVersionMismatch = "capability_policy_version_mismatch",
        Expired = "capability_expired",
        /// The grant is metered, and its usage could not be read.
        UsageUnmeterable = "capability_usage_unmeterable",
        AmountExceeded = "capability_amount_exceeded",
        UsageExhausted = "capability_usage_exhausted",
        DailyLimitExceeded = "capability_daily_limit_exceeded",
    }
);

impl<'a> Reason<'a> {
    /// The reasons that print as a bare code.
    const WITHOUT_DETAIL: [Self; 27] = [
        Self::LeftToApp,
        Self::UndoableChange,
        Self::LocalChange,
        Self::SecretRead,
        Self::NeedsNetwork,
        Self::ChangeOutsideWorkspace,
        Self::CodeRunsLater,
        Self::SandboxMissing,
        Self::NotUndoable,
        Self::CommandUnknown,
        Self::ScriptUnparsed,
        Self::ShellDisabled,
        Self::SettingsProtected,
        Self::ReadOnly,
        Self::UnsafeLocal,
        Self::ApprovalRequired,
        Self::ReadOutsideWorkspace,
        Self::ReadOfUnlistedHost,
        Self::FreeformConstraints,
        Self::EffectForbiddenByRequest,
        Self::SemanticEvidenceNotReconcilable,
        Self::BrowserActionRequiresUrl,
        Self::CommandNotAllowlisted,
        Self::DomainNotAllowed,
        Self::MutationRequiresEvidence,
        Self::SemanticOnlyDestructive,
        Self::MutationsDisabled,
    ];

    /// Reads a stored reason. Printing the result gives `text` back, whatever it is.
    pub fn parse(text: &'a str) -> Self {
        let known = match text.split_once(':') {
            None => Self::WITHOUT_DETAIL.into_iter().find(|reason| reason.code() == text),
            Some((STANDING_APPROVAL_CODE, id)) => Some(Self::StandingApproval(id)),
            Some((RULE_CODE, name)) => Some(Self::Rule(name)),
            Some((OUTWARD_CODE, action)) => action.parse().ok().map(Self::Outward),
            Some((TRAIT_DENIED_CODE, name)) => name.parse().ok().map(Self::TraitDenied),
            Some((code, detail)) => code.parse().ok().map(|failure| Self::Grant(failure, detail)),
        };
        known.unwrap_or(Self::Unknown(text))
    }

    fn code(self) -> &'a str {
        match self {
            Self::ReadOnly => "read_only_operation",
            Self::UnsafeLocal => UNSAFE_LOCAL_CODE,
            Self::StandingApproval(_) => STANDING_APPROVAL_CODE,
            Self::ApprovalRequired => "explicit_approval_required",
            Self::ReadOutsideWorkspace => "read_outside_workspace",
            Self::ReadOfUnlistedHost => "network_read_unlisted_host",
            Self::FreeformConstraints => "freeform_constraints_not_enforceable",
            Self::EffectForbiddenByRequest => "effect_forbidden_by_request",
            Self::SemanticEvidenceNotReconcilable => "semantic_evidence_not_reconcilable",
            Self::BrowserActionRequiresUrl => "browser_action_requires_url",
            Self::Grant(failure, _) => failure.name(),
            Self::TraitDenied(_) => TRAIT_DENIED_CODE,
            Self::CommandNotAllowlisted => "command_not_allowlisted",
            Self::DomainNotAllowed => "destination_domain_not_allowed",
            Self::MutationRequiresEvidence => "mutation_requires_evidence",
            Self::SemanticOnlyDestructive => "semantic_only_destructive",
            Self::MutationsDisabled => "mutations_disabled",
            Self::UndoableChange => "undoable_change",
            Self::LocalChange => "local_change",
            Self::LeftToApp => "left_to_app",
            Self::Rule(_) => RULE_CODE,
            Self::SecretRead => "secret_read",
            Self::NeedsNetwork => "needs_network",
            Self::Outward(_) => OUTWARD_CODE,
            Self::ChangeOutsideWorkspace => "change_outside_workspace",
            Self::CodeRunsLater => "code_runs_later",
            Self::SandboxMissing => "sandbox_missing",
            Self::NotUndoable => "not_undoable",
            Self::CommandUnknown => "command_unknown",
            Self::ScriptUnparsed => "script_unparsed",
            Self::ShellDisabled => "shell_disabled",
            Self::SettingsProtected => "settings_protected",
            Self::Unknown(text) => text,
        }
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.code())?;
        match self {
            Self::StandingApproval(detail) | Self::Rule(detail) | Self::Grant(_, detail) => write!(out, ":{detail}"),
            Self::Outward(action) => write!(out, ":{action}"),
            Self::TraitDenied(denied) => write!(out, ":{denied}"),
            _ => Ok(()),
        }
    }
}
