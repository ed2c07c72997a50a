//! The sentences that tell an agent what to do next with a task.

use super::{
    phase::{Ending, Phase},
    state::Task,
};
use crate::{
    operation::Kind,
    policy::{Mode, Reason},
};

/// The advice for a task that awaits approval in enforced mode, where the agent cannot pass an approval on.
pub const ASK_THE_OPERATOR: &str = "Ask the person to approve it with `melra approve <taskId> --mode enforced` or \
                                    `melra console --mode enforced`, and at once call melra_execute with only \
                                    the taskId and wait: true, which waits for their decision.";

/// The advice for an agent that gave a whole shell line as its `command`.
pub const SPLIT_THE_LINE: &str = r#"There is no shell, so split the line: command is one program and args its arguments, as in {"command":"git","args":["log"]}."#;

impl Task {
    /// One sentence that tells an agent what to do with the task. `None` once the task is verified.
    pub fn advice(&self) -> Option<&'static str> {
        let advice = match &self.phase {
            Phase::Held { .. } if self.app_call().is_some() => {
                "Once the person has approved it with `melra approve`, make the same call of your own tool again."
            }
            Phase::Planned => "Call melra_execute with this taskId.",
            Phase::Held { .. } => self.approval_advice(),
            Phase::Blocked => self.policy_denial_advice(),
            Phase::Running(_) | Phase::Verifying(_) => "It is in progress; poll melra_task_status.",
            Phase::Judging { .. } if self.mode == Mode::Enforced => {
                "It ran; ask the person to answer its judgements with `melra judge <taskId> --mode enforced`."
            }
            Phase::Judging { .. } => "It ran; have someone other than you answer its judgements with melra_task_judge.",
            Phase::Parked { ask_again: true, .. } => {
                "The change may have happened, so never repeat it; call melra_execute with this taskId to check again."
            }
            Phase::Parked { .. } if self.command_timed_out() => {
                "It ran out of time and may have done part of its work, so never repeat it unasked; read its \
                 output, and ask the person to settle it with `melra resolve` before trying a larger timeoutMs and budget."
            }
            Phase::Parked { .. } => {
                "The change may have happened, so never repeat it; ask the person to check and settle it with `melra resolve`."
            }
            Phase::Ended { ending, dispatched } => self.ending_advice(*ending, *dispatched)?,
        };
        Some(advice)
    }

    /// The advice for a task that awaits approval, or that has been approved and awaits execution.
    fn approval_advice(&self) -> &'static str {
        if self.notes.approved_by.is_some() {
            "An operator has approved this; call melra_execute with this taskId."
        } else if self.obstacle().is_some() {
            "It would fail now for the reason in warning, so do not ask the person until that is mended."
        } else if self.mode == Mode::Enforced {
            ASK_THE_OPERATOR
        } else if self.notes.warning.is_some() {
            "Read the warning first, and only if it is still wanted ask the person and call melra_execute with the approval."
        } else {
            "Ask the person, and if they agree call melra_execute with approval {approvalId, phrase}."
        }
    }

    fn ending_advice(&self, ending: Ending, dispatched: bool) -> Option<&'static str> {
        let advice = match ending {
            Ending::Verified => return None,
            Ending::Partial => "It ran but a check failed; read the evidence, and fix what is wrong with a new plan.",
            Ending::Failed if self.command_timed_out() => {
                "Read what it printed, and plan again with a larger timeoutMs."
            }
            Ending::Failed if dispatched => "It ran and failed; read the error and the output before planning again.",
            Ending::Failed => "Nothing was changed; read the error, and plan again once its cause is gone.",
            Ending::OutOfTime => "Plan again with a larger budget.maxDurationMs.",
            Ending::Cancelled if self.notes.denial.is_some() => {
                "The person said no; read the denial before planning again."
            }
            Ending::Cancelled | Ending::Lapsed | Ending::Interrupted => "Plan again if it is still wanted.",
        };
        Some(advice)
    }

    /// One sentence that tells an agent how to meet the rule of policy that denied the task.
    pub fn policy_denial_advice(&self) -> &'static str {
        match self.decision.typed_reason() {
            Reason::FreeformConstraints => "Plan again without constraints; use forbiddenEffects and requiredEvidence.",
            Reason::EffectForbiddenByRequest => {
                "The request's own forbiddenEffects bar this operation; change one or the other."
            }
            Reason::MutationRequiresEvidence if self.kind() == Some(Kind::Memory) => {
                r#"Plan again with requiredEvidence, such as [{"type":"result_equals","path":"scope","value":"<the scope>"}]."#
            }
            Reason::MutationRequiresEvidence => {
                r#"Plan again with requiredEvidence, such as [{"type":"exit_code"}], which expects 0."#
            }
            Reason::CommandNotAllowlisted => self.unlisted_command_advice(),
            Reason::Rule(_) | Reason::SettingsProtected => {
                "Do not look for a way around this; do without it, or tell the person what you need and why."
            }
            Reason::ShellDisabled => {
                r#"The policy has no shell; run one program with command and args, or ask the person to set "shell": true."#
            }
            Reason::BrowserActionRequiresUrl => "Plan again with url, the page that the action must land on.",
            Reason::DomainNotAllowed => "Use an http(s) URL that the policy's allowedDomains and allowLocalhost admit.",
            _ => {
                "Policy denies this for policyDecision.reason; change the request, or ask the person to change the policy."
            }
        }
    }

    /// Guesses from the command's spelling why the policy's `allowedCommands` do not have it.
    fn unlisted_command_advice(&self) -> &'static str {
        let command = self.stored_request().and_then(|request| request.operation.command).unwrap_or_default();
        if self.explanation().is_some() {
            "Use other programs, or ask the person to allow this one with `melra policy allow`."
        } else if command.contains(char::is_whitespace) {
            SPLIT_THE_LINE
        } else if command.contains('/') {
            "A path must itself be in the policy's allowedCommands; give a program that is listed by name as just that name."
        } else {
            "Use a program in the policy's allowedCommands, or have it added; shells never run."
        }
    }
}
