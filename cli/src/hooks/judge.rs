//! Says what policy makes of an app's call, without the store. The kernel asks the same rules again before a claim.

use std::{path::Path, sync::Arc};

use melra_actors::now;
use melra_adapters::AppCallSurveyor;
use melra_core::{
    identity::{Identity, Principal, PrincipalKind},
    operation::Operation,
    policy::{
        AdvanceApproval, Decision, EvaluationContext, Explanation, Policy,
        findings::{SurveyFacts, SurveyFindings},
        grants::Usage,
    },
    request::Request,
};

use super::{
    app::HookApp,
    operations::{TIME_LIMIT_MS, operations_of},
    tool::Tool,
    workspace::is_too_broad,
};
use crate::{failure::Failure, session::adapter_context, settings::Settings};

/// Judges the calls that apps make in one workspace.
pub(crate) struct CallJudge {
    policy: Arc<Policy>,
    surveyor: AppCallSurveyor,
    records_commands: bool,
}

/// A call as a request, with what policy says to it if a snapshot can be made and nothing was approved or used up.
pub(crate) struct JudgedCall {
    pub request: Request,
    pub findings: SurveyFindings,
    pub decision: Decision,
    pub explanation: Option<Explanation>,
}

impl CallJudge {
    pub(crate) fn new(settings: &Settings, policy: Arc<Policy>) -> Result<Self, Failure> {
        let records_commands = policy.rules.records_commands() && !is_too_broad(&policy.workspace);
        Ok(Self {
            surveyor: AppCallSurveyor::new(adapter_context(settings, policy.clone())?),
            policy,
            records_commands,
        })
    }

    /// Judges a call whose relative paths start from `folder`. Returns `None` for one that passes untouched.
    ///
    /// Of the several files or pages of one read, the first that policy is strictest about stands for the call.
    pub(crate) fn judge(&self, app: HookApp, tool: &Tool, folder: &Path) -> Result<Option<JudgedCall>, Failure> {
        let judged = requests_of(app, tool, folder, &self.policy)?.into_iter().map(|request| self.judge_one(request));
        // Of equal ones `max_by_key` takes the last, so the order is reversed.
        Ok(judged.rev().max_by_key(|judged| judged.decision.outcome))
    }

    fn judge_one(&self, request: Request) -> JudgedCall {
        let findings = self.surveyor.find(&request.operation);
        let grants = &self.policy.rules.capabilities;
        let usages = grants.iter().map(|grant| (grant.id.clone(), Usage::default())).collect();
        let prior = AdvanceApproval::ByPolicy;
        let context = EvaluationContext { targets: &[], usages: &usages, now: now(), prior, allowances: &[] };
        let is_undoable = matches!(request.operation, Operation::File(_)) || self.records_commands;
        let facts = SurveyFacts { findings: Some(&findings), is_undoable };
        let explained = self.policy.evaluate_surveyed(&request, context, facts);
        JudgedCall { request, findings, decision: explained.evaluation.decision, explanation: explained.explanation }
    }
}

/// One request for each operation of a call.
pub(super) fn requests_of(app: HookApp, tool: &Tool, folder: &Path, policy: &Policy) -> Result<Vec<Request>, Failure> {
    if tool.passes_untouched() {
        return Ok(Vec::new());
    }
    // An approval is for the whole call, so whoever gives it is shown all that the call reads.
    let goal = match tool {
        Tool::Read { paths: all } | Tool::Fetch { urls: all } if all.len() > 1 => format!("Read {}", all.join(", ")),
        _ => format!("A call of one of {}'s own tools", app.id()),
    };
    let principal = Principal { kind: PrincipalKind::Agent, id: app.id().into() };
    let request_for = |operation| {
        let mut request = Request::new(&goal, operation);
        request.identity = Some(Identity { principal: principal.clone(), on_behalf_of: Vec::new() });
        request.budget.max_duration_ms = TIME_LIMIT_MS;
        request
    };
    Ok(operations_of(tool, folder, policy)?.into_iter().map(request_for).collect())
}
