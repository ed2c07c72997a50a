//! Planning a run: everything is checked first, and then one commit stores the run. No task is created.

use melra_core::{
    evidence::Predicate,
    id::{RunId, TaskId},
    operation::Operation,
    policy::{AdvanceApproval, Decision, GrantFailure, Outcome, Reason},
    refusal::Refusal,
    request::Request,
    store::{Commit, Expect, StoreError, Write},
    task::{planning::decide, records::put, view::SPLIT_THE_LINE},
    to_json,
};
use melra_workflows::{
    Node, Params, Run, RunLog, Workflow, WorkflowError,
    records::{self, RunHead, key},
};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    clock::{new_commit_id, now},
    kernel::handle::Kernel,
    task_service::SurveyedRequest,
};

impl Kernel {
    /// Checks a definition and its params against policy, and stores a new run of it. This executes nothing.
    pub async fn plan_workflow(&self, definition: Value, params: Params) -> Result<Run, WorkflowError> {
        let (workflow, canonical_json) = Workflow::read(definition)?;
        let workflow = workflow.bind(params)?;
        workflow.check_param_uses()?;
        workflow.refuse_unlisted_checks(self.policy())?;
        for node in &workflow.nodes {
            self.check_node(&workflow, node).await?;
        }

        let id = RunId(Uuid::new_v4());
        let digest = self.ledger().vault.digest("definition", &canonical_json);
        let log = RunLog::create(id, &workflow, &digest, self.service.client_name(), now())?;
        loop {
            let head = self.new_run_head(log.run(), &digest);
            let (mut commit, _) = records::commit(new_commit_id(), None, head, &log);
            commit.writes.push(self.encrypt_record(key::params(id), &to_json(&workflow.params))?);
            self.add_definition(&mut commit, log.run(), &digest, &canonical_json).await?;
            match self.ledger().store.commit(commit).await {
                Ok(_) => return Ok(log.into_run()),
                // Another process stored or pruned the definition meanwhile, so the commit is built again.
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn new_run_head(&self, run: &Run, definition_digest: &str) -> RunHead {
        let policy = self.policy();
        RunHead {
            mode: policy.rules.mode,
            client: self.service.client.clone(),
            host: policy.host.clone(),
            ..RunHead::new(policy.workspace.to_string_lossy().into(), definition_digest.to_owned(), run)
        }
    }

    /// Makes `commit` store the run's definition, unless an earlier run has stored it. Fails if the definition's id and
    /// version already stand for other content.
    async fn add_definition(
        &self,
        commit: &mut Commit,
        run: &Run,
        digest: &String,
        canonical_json: &[u8],
    ) -> Result<(), WorkflowError> {
        let version_key = key::definition_version(run.definition_id, run.definition_version);
        match self.ledger().read::<String>(&version_key).await? {
            // A prune removes a definition with its last run, so the commit must find that it is still there.
            Some(stored) if stored.value == *digest => {
                commit.expects.push(Expect { key: version_key, version: Some(stored.version) });
            }
            Some(_) => {
                return Err(WorkflowError::DefinitionConflict(run.definition_id.to_string(), run.definition_version));
            }
            None => {
                commit.expects.push(Expect { key: version_key.clone(), version: None });
                commit.writes.push(put(version_key, digest));
                commit.writes.push(self.encrypt_record(key::definition(digest), canonical_json)?);
            }
        }
        Ok(())
    }

    fn encrypt_record(&self, key: String, plain: &[u8]) -> Result<Write, StoreError> {
        let value = self.ledger().vault.seal(&key, plain)?;
        Ok(Write::Put { key, value })
    }

    /// Refuses a node that has a request or a predicate which could never be planned.
    async fn check_node(&self, workflow: &Workflow, node: &Node) -> Result<(), WorkflowError> {
        // A failure of the store is not the node's fault, so only other refusals name the node.
        let name_node = |refusal| match refusal {
            Refusal::Store(_) => refusal.into(),
            refusal => WorkflowError::InNode { node: node.id.clone(), refusal },
        };
        for template in node.kind.requests() {
            let (request, is_exact) = workflow.strict_sample_request(node, template)?;
            let needs_splitting = has_whole_line_as_command(&request);
            let decision = self.preview_decision(request).await.map_err(name_node)?;
            if is_certain_denial(&decision, is_exact) {
                let mut reason = decision.reason;
                if needs_splitting {
                    reason = format!("{reason}: {SPLIT_THE_LINE}");
                }
                return Err(WorkflowError::PolicyBlocked { node: node.id.clone(), reason });
            }
            // A definition may have thousands of requests, so other work gets a chance to run between them.
            tokio::task::consume_budget().await;
        }
        for template in node.kind.predicates() {
            let predicate = workflow.sample_predicate(node, template)?;
            self.check_node_predicate(&predicate).await.map_err(name_node)?;
        }
        Ok(())
    }

    /// Returns what policy would say to a request now. This stores nothing.
    async fn preview_decision(&self, request: Request) -> Result<Decision, Refusal> {
        let SurveyedRequest { plan, survey, .. } = self.service.survey_request(request).await?;
        let policy = self.policy();
        let capability = plan.request.operation.classify(policy).capability;
        let readings = self.ledger().read_records_for_policy(policy, &capability, None, None).await?;
        let context = self.service.context.transition_context(policy, &plan, &readings.shared);
        // There is no task yet, so the nil id stands in for one.
        decide(TaskId(Uuid::nil()), &survey, AdvanceApproval::ByPolicy, &self.verifiers(), context)
    }

    /// Refuses a predicate that reads outside the workspace, or names a verifier that this kernel does not have.
    async fn check_node_predicate(&self, predicate: &Predicate) -> Result<(), Refusal> {
        if let Some(path) = predicate.file_path() {
            self.service.check_evidence_path(path.into()).await?;
        }
        predicate.check_verifier(&self.verifiers())
    }
}

/// Tells whether the step will be denied as its sample request was. `is_exact` is false if the sample had placeholders.
fn is_certain_denial(decision: &Decision, is_exact: bool) -> bool {
    if decision.outcome != Outcome::Deny {
        return false;
    }
    // Whether a grant covers a target cannot be told until the references in the target have their real values.
    is_exact || !matches!(decision.typed_reason(), Reason::Grant(GrantFailure::NotGranted, _))
}

/// Tells whether a terminal request has spaces in `command`, which suggests that its arguments belong in `args`.
fn has_whole_line_as_command(request: &Request) -> bool {
    let Operation::Terminal(terminal) = &request.operation else { return false };
    terminal.invocation().is_some_and(|invocation| invocation.command.contains(char::is_whitespace))
}
