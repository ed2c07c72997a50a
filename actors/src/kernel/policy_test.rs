//! Says what policy would decide about a request, and why, without storing anything.

use std::sync::Arc;

use melra_core::{
    adapter::Preview,
    policy::{PartDecision, findings::SurveyFacts},
    refusal::Refusal,
    request::Request,
    task::view::ExplanationView,
};
use serde::Serialize;

use super::handle::Kernel;
use crate::{planned::PolicyTestResult, task_service::TaskOrigin};

/// What policy would say to a request, with its words, and with what it would say to each command in it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExplainedPolicyTest {
    #[serde(flatten)]
    pub result: PolicyTestResult,
    #[serde(flatten)]
    pub explanation: Option<ExplanationView>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartDecision>,
}

impl Kernel {
    /// Returns what [`Self::plan`] would decide, and stores nothing.
    pub async fn test_policy(&self, request: Request) -> Result<PolicyTestResult, Refusal> {
        Ok(self.explain_policy(request).await?.result)
    }

    /// Like [`Self::test_policy`], and says why. No snapshot is made, so it is assumed that one could be, unless the
    /// policy turns them off.
    pub async fn explain_policy(&self, request: Request) -> Result<ExplainedPolicyTest, Refusal> {
        let service = &self.service;
        let mut surveyed = service.survey_request(request).await?;
        if service.context.takes_snapshot_before(&surveyed.plan) {
            let undoable = service.policy().rules.records_commands();
            Arc::make_mut(&mut surveyed.plan).preview = Some(Preview { diff: String::new(), undoable });
        }

        let task = service.draft_task(&surveyed, TaskOrigin::default()).await?.creation.task;
        let facts = SurveyFacts::at_planning(&surveyed.survey, &surveyed.plan);
        Ok(ExplainedPolicyTest {
            explanation: task.explanation_view(),
            parts: service.policy().decide_parts(&surveyed.plan.request, facts),
            result: service.to_planned_task(task, &surveyed.plan, &surveyed.survey).into(),
        })
    }
}
