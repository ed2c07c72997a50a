//! Says what a person can do about a reason for which MELRA offers no rule.

use melra_core::{policy::Reason, task::summary::shell_word};

use super::judge::CANNOT_DECIDE;

pub(super) fn advice_for(reason: &str) -> String {
    let advice = match Reason::parse(reason) {
        Reason::Rule(name) => {
            return format!("This is your or your team's rule. To drop it: melra policy remove {}", shell_word(name));
        }
        Reason::SecretRead => "Answer each time. If the file holds no secret, allow it by its path.",
        Reason::Outward(_) => "Answer each time, since no undo reaches this.",
        Reason::ChangeOutsideWorkspace | Reason::ReadOutsideWorkspace => {
            "Start the app in the project that it is to work on, or allow that one folder by its path."
        }
        Reason::CodeRunsLater => "Answer each time, or set up git's hooks and settings yourself.",
        Reason::NotUndoable => "Answer each time, since no snapshot could bring this back.",
        Reason::CommandUnknown => "Tell the agent to spell commands out, or narrow the rule that this could match.",
        Reason::ScriptUnparsed => "Tell the agent to write simpler commands, or to put a long script in a file.",
        Reason::ApprovalRequired => r#"Set "mutations": "auto" in the policy to pass the changes that can be undone."#,
        Reason::MutationsDisabled => r#"Set the policy's "mutations" to "auto" or "confirm"."#,
        Reason::ShellDisabled => r#"Set "mutations": "auto" or "shell": true in the policy."#,
        Reason::CommandNotAllowlisted => {
            "Add the program to the policy's allowedCommands, or run it yourself if it is one that no policy admits."
        }
        Reason::DomainNotAllowed | Reason::ReadOfUnlistedHost => "Add the host to the policy's allowedDomains.",
        Reason::TraitDenied(_) => "Take the trait out of the policy's deniedTraits.",
        Reason::Grant(..) => "Add a grant for this to the policy's capabilities.",
        Reason::SettingsProtected => "Do this yourself. No rule lets an agent change MELRA or its own app's settings.",
        Reason::Unknown(CANNOT_DECIDE) => "Mend the cause if it is a file of yours. Otherwise the agent tries again.",
        _ => "No rule changes this. Answer each time, or do it yourself.",
    };
    advice.into()
}
