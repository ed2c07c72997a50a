//! What an agent is told to do next.

use super::{Ending, Phase, Task};
use crate::{operation::Kind, policy::Mode};

pub const ASK_THE_OPERATOR: &str = "Ask the person to approve it with `melra approve <taskId> --mode enforced` or \
                                    `melra console --mode enforced`, then call melra_execute with only the taskId.";

pub const SPLIT_THE_LINE: &str = r#"There is no shell, so split the line: command is one program and args its arguments, as in {"command":"git","args":["log"]}."#;

impl Task {
    /// One sentence that tells an agent what to do with a task that is not verified.
    pub fn next(&self) -> Option<&'static str> {
        Some(match &self.phase {
            Phase::Planned => "Call melra_execute with this taskId.",
            Phase::Held { .. } if self.notes.approved_by.is_some() => {
                "An operator has approved this; call melra_execute with this taskId."
            }
            Phase::Held { .. } if self.obstacle().is_some() => {
                "It would fail now for the reason in warning, so do not ask the person until that is mended."
            }
            Phase::Held { .. } if self.mode == Mode::Enforced => ASK_THE_OPERATOR,
            Phase::Held { .. } if self.notes.warning.is_some() => {
                "Read the warning first, and only if it is still wanted ask the person and call melra_execute with the approval."
            }
            Phase::Held { .. } => {
                "Ask the person, and if they agree call melra_execute with approval {approvalId, phrase}."
            }
            Phase::Blocked => self.way_past_denial(),
            Phase::Running(_) | Phase::Verifying(_) => "It is in progress; poll melra_task_status.",
            Phase::Judging { .. } if self.mode == Mode::Enforced => {
                "It ran; ask the person to answer its judgements with `melra judge <taskId> --mode enforced`."
            }
            Phase::Judging { .. } => "It ran; have someone other than you answer its judgements with melra_task_judge.",
            Phase::Parked { ask_again: false, .. } if self.timed_out() => {
                "It ran out of time and may have done part of its work, so never repeat it unasked; read its \
                 output, and ask the person to settle it with `melra resolve` before trying a larger timeoutMs and budget."
            }
            Phase::Parked { ask_again: true, .. } => {
                "The change may have happened, so never repeat it; call melra_execute with this taskId to check again."
            }
            Phase::Parked { .. } => {
                "The change may have happened, so never repeat it; ask the person to check and settle it with `melra resolve`."
            }
            Phase::Ended { ending, dispatched } => match ending {
                Ending::Verified => return None,
                Ending::Partial => {
                    "It ran but a check failed; read the evidence, and fix what is wrong with a new plan."
                }
                Ending::Failed if self.timed_out() => "Read what it printed, and plan again with a larger timeoutMs.",
                Ending::Failed if *dispatched => {
                    "It ran and failed; read the error and the output before planning again."
                }
                Ending::Failed => "Nothing was changed; read the error, and plan again once its cause is gone.",
                Ending::OutOfTime => "Plan again with a larger budget.maxDurationMs.",
                Ending::Cancelled if self.notes.denial.is_some() => {
                    "The person said no; read the denial before planning again."
                }
                Ending::Cancelled | Ending::Lapsed | Ending::Interrupted => "Plan again if it is still wanted.",
            },
        })
    }

    fn timed_out(&self) -> bool {
        self.notes.result.as_ref().is_some_and(|result| result["timedOut"] == true)
    }

    fn command(&self) -> &str {
        self.request["operation"]["command"].as_str().unwrap_or_default()
    }

    /// What would get a request past the rule that denied it.
    pub fn way_past_denial(&self) -> &'static str {
        match self.decision.reason.split(':').next().unwrap_or_default() {
            "freeform_constraints_not_enforceable" => {
                "Plan again without constraints; use forbiddenEffects and requiredEvidence."
            }
            "effect_forbidden_by_request" => {
                "The request's own forbiddenEffects bar this operation; change one or the other."
            }
            "mutation_requires_evidence" if self.request["operation"]["kind"] == Kind::Memory.name() => {
                r#"Plan again with requiredEvidence, such as [{"type":"result_equals","path":"scope","value":"<the scope>"}]."#
            }
            "mutation_requires_evidence" => {
                r#"Plan again with requiredEvidence, such as [{"type":"exit_code"}], which expects 0."#
            }
            "command_not_allowlisted" if self.command().contains(char::is_whitespace) => SPLIT_THE_LINE,
            "command_not_allowlisted" if self.command().contains('/') => {
                "A path must itself be in the policy's allowedCommands; give a program that is listed by name as just that name."
            }
            "browser_action_requires_url" => "Plan again with url, the page that the action must land on.",
            "command_not_allowlisted" => {
                "Use a program in the policy's allowedCommands, or have it added; shells never run."
            }
            "destination_domain_not_allowed" => {
                "Use an http(s) URL that the policy's allowedDomains and allowLocalhost admit."
            }
            _ => {
                "Policy denies this for policyDecision.reason; change the request, or ask the person to change the policy."
            }
        }
    }
}
