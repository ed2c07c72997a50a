//! Finds out what policy needs to know about a command, beyond its words. Everything here blocks on the file system.

use melra_core::{
    operation::{Operation, TerminalOp},
    policy::{SandboxUse, findings::SurveyFindings},
};

use super::{
    repository::{OuterRepository, SearchLimit},
    sandbox::can_confine_unasked_commands,
};
use crate::{AdapterContext, file::NamedPathFinder, resolve_links};

/// Returns `None` if the policy's decisions need no findings.
pub(super) fn find(
    context: &AdapterContext,
    operation: &TerminalOp,
    path_finder: &NamedPathFinder,
    search_limit: SearchLimit,
) -> Option<SurveyFindings> {
    let policy = &context.policy;
    let invocation = operation.invocation().filter(|_| policy.rules.needs_findings())?;
    let runs_git = operation.analysis()?.parts.iter().any(|part| part.call.program.as_deref() == Some("git"));
    let cwd = || resolve_links(&policy.workspace.join(invocation.cwd.as_deref().unwrap_or_default()));
    // No sandbox hides a part of the workspace, so a command could approve its own tasks there.
    let exposes_home = context.home.starts_with(&policy.workspace);
    Some(SurveyFindings {
        paths: path_finder.find(context, &Operation::Terminal(operation.clone())),
        is_confined: policy.rules.sandbox().r#use != SandboxUse::Off && can_confine_unasked_commands() && !exposes_home,
        has_outer_repository: runs_git && OuterRepository::find(policy, &cwd(), search_limit).is_some(),
        ..SurveyFindings::default()
    })
}
