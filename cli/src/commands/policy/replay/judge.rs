//! Judges a past call with the hook's own code, in the workspace of the call's session.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::policy::{Explanation, Outcome, Policy, Rules};

use super::transcript::PastCall;
use crate::{
    commands::setup::first_auto_policy,
    failure::Failure,
    hooks::{judge::CallJudge, workspace::workspace_of},
    policy_files::{read::parse_policy, team::TeamRules},
    settings::Settings,
};

/// The reason given for a call that a hook would deny because it cannot decide.
pub(super) const CANNOT_DECIDE: &str = "cannot_decide";

/// What a hook would say to a call.
pub(super) enum Verdict {
    /// Policy is not asked, because the tool is unknown or is MELRA's own.
    NotJudged,
    Pass,
    Stop {
        outcome: Outcome,
        reason: String,
        explanation: Explanation,
    },
}

pub(super) struct SessionJudge<'a> {
    settings: &'a Settings,
    rules: Rules,
    digest: String,
    /// The folder in which the latest session began, and its judge. Sessions are read one after another.
    latest: Option<(PathBuf, Result<CallJudge, Failure>)>,
}

impl<'a> SessionJudge<'a> {
    /// Fails if the policy file is invalid. Without one, the policy is the one that setup would create.
    pub(super) fn new(settings: &'a Settings) -> Result<Self, Failure> {
        let (rules, digest) = match settings.policy_file {
            Some(_) => settings.rules()?,
            None => {
                let text = first_auto_policy(settings.requested.mode);
                let mut rules = parse_policy(&settings.home_policy_path(), text.as_bytes())?;
                settings.apply_to(&mut rules);
                (rules, Policy::digest_of(Some(text.as_bytes())))
            }
        };
        Ok(Self { settings, rules, digest, latest: None })
    }

    pub(super) fn judge(&mut self, call: &PastCall) -> Verdict {
        let tool = match &call.tool {
            Ok(tool) if tool.passes_untouched() => return Verdict::NotJudged,
            Ok(tool) => tool,
            Err(error) => return cannot_decide(error),
        };
        let judged = match self.judge_of_session(&call.session_folder) {
            Ok(judge) => judge.judge(call.app, tool, &melra_adapters::resolve_links(&call.folder)),
            Err(failure) => return cannot_decide(failure),
        };
        match judged {
            Ok(None) => Verdict::NotJudged,
            Ok(Some(judged)) if judged.decision.outcome == Outcome::Allow => Verdict::Pass,
            Ok(Some(judged)) => Verdict::Stop {
                outcome: judged.decision.outcome,
                reason: judged.decision.reason,
                explanation: judged.explanation.unwrap_or_default(),
            },
            Err(failure) => cannot_decide(&failure),
        }
    }

    fn judge_of_session(&mut self, session_folder: &Path) -> &Result<CallJudge, Failure> {
        let latest = match self.latest.take() {
            Some(latest) if latest.0 == session_folder => latest,
            _ => (session_folder.to_owned(), self.new_judge(workspace_of(session_folder))),
        };
        &self.latest.insert(latest).1
    }

    fn new_judge(&self, workspace: PathBuf) -> Result<CallJudge, Failure> {
        // A chosen workspace need not exist, and outranks `MELRA_WORKSPACE`, which says nothing about a past session.
        let settings = Settings { chosen_workspace: Some(workspace), ..self.settings.clone() };
        let policy = settings.operator_policy_of(self.rules.clone(), self.digest.clone())?;
        let policy = TeamRules::load(&policy.workspace)?.add_to(policy)?;
        CallJudge::new(&settings, Arc::new(policy))
    }
}

fn cannot_decide(cause: &dyn std::error::Error) -> Verdict {
    let mut explanation = Explanation::default();
    explanation.why = cause.to_string();
    Verdict::Stop { outcome: Outcome::Deny, reason: CANNOT_DECIDE.into(), explanation }
}
