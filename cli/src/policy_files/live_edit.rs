//! Decides how much of an edited policy a running process takes up.

use melra_core::policy::{Policy, Rules};

/// An edited policy as it applies to a running process.
pub(super) struct LiveEdit {
    pub policy: Policy,
    /// The keys whose new value applies only after a restart.
    pub held_back: Vec<&'static str>,
}

/// Replaces the rules of `running`, except for what would loosen its mode and what is fixed at the start.
pub(super) fn apply(running: &Policy, mut rules: Rules, digest: String) -> LiveEdit {
    let running_rules = &running.rules;
    let mut held_back = Vec::new();
    if rules.mode < running_rules.mode {
        held_back.push("mode");
    }
    if rules.unhinged && !running_rules.unhinged {
        held_back.push("unhinged");
        rules.unhinged = false;
    }
    if rules.workspace_root != running_rules.workspace_root {
        held_back.push("workspaceRoot");
        rules.workspace_root.clone_from(&running_rules.workspace_root);
    }
    if rules.max_concurrent_tasks != running_rules.max_concurrent_tasks {
        held_back.push("maxConcurrentTasks");
        rules.max_concurrent_tasks = running_rules.max_concurrent_tasks;
    }

    let edited = Policy { rules, digest, workspace: running.workspace.clone(), host: running.host.clone() };
    // This also drops the standing approvals of a file that was written for a looser mode.
    LiveEdit { policy: edited.for_mode(running_rules.mode).into_owned(), held_back }
}
