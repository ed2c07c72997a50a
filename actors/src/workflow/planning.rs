//! Planning a run: everything is checked first, and then one commit stores it. No task is created.

use melra_core::{
    evidence::Predicate,
    id::{RunId, TaskId},
    operation::{Operation, SystemAction},
    policy::{Decision, Mode, Outcome, Prior},
    refusal::Refusal,
    request::Request,
    store::{Expect, StoreError, Write},
    task::{planning::decide, records::put, view::SPLIT_THE_LINE},
    to_json,
};
use melra_workflows::{
    Log, Node, Params, Run, Workflow, WorkflowError,
    records::{self, Head, key},
};
use serde_json::Value;
use uuid::Uuid;

use crate::{Kernel, clock::commit_id, kernel::Proposal, now};

impl Kernel {
    pub async fn plan_workflow(&self, definition: Value, params: Params) -> Result<Run, WorkflowError> {
        let (workflow, canonical) = Workflow::read(definition)?;
        let workflow = workflow.bind(params)?;
        workflow.check_param_uses()?;
        self.refuse_unlisted_checks(&workflow)?;
        for node in &workflow.nodes {
            self.vet(&workflow, node).await?;
        }
        let ledger = self.ledger();
        let id = RunId(Uuid::new_v4());
        let sealed = |key: String, plain: &[u8]| ledger.vault.seal(&key, plain).map(|value| Write::Put { key, value });
        let digest = ledger.vault.digest("definition", &canonical);
        let log = Log::create(id, &workflow, &digest, self.client_name(), now())?;
        let run = log.run();
        let edition = key::edition(run.definition_id, run.definition_version);
        loop {
            let head = Head::new(self.policy().workspace.to_string_lossy().into(), digest.clone(), run);
            let head = Head {
                mode: self.policy().rules.mode,
                client: self.client.clone(),
                host: self.policy().host.clone(),
                ..head
            };
            let (mut commit, _) = records::commit(commit_id(), None, head, &log);
            commit.writes.push(sealed(key::params(id), &to_json(&workflow.params))?);
            match ledger.read::<String>(&edition).await? {
                // A prune removes a definition with its last run.
                Some(stored) if stored.value == digest => {
                    commit.expects.push(Expect { key: edition.clone(), version: Some(stored.version) });
                }
                Some(_) => {
                    return Err(WorkflowError::DefinitionConflict(
                        run.definition_id.to_string(),
                        run.definition_version,
                    ));
                }
                None => {
                    commit.expects.push(Expect { key: edition.clone(), version: None });
                    commit
                        .writes
                        .extend([put(edition.clone(), &digest), sealed(key::definition(&digest), &canonical)?]);
                }
            }
            match ledger.store.commit(commit).await {
                Ok(_) => return Ok(log.into_run()),
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// A node's check is no task, so nobody could be asked about it.
    pub(super) fn refuse_unlisted_checks(&self, workflow: &Workflow) -> Result<(), WorkflowError> {
        for node in workflow.nodes.iter().filter(|_| self.policy().rules.mode == Mode::Enforced) {
            for template in node.kind.predicates() {
                if self.policy().reads_unlisted_host(&workflow.specimen_predicate(node, template)?) {
                    return Err(WorkflowError::CheckUnlistedHost(node.id.clone()));
                }
            }
        }
        Ok(())
    }

    /// Refuses a node that has a request or a predicate which could never be planned.
    async fn vet(&self, workflow: &Workflow, node: &Node) -> Result<(), WorkflowError> {
        let in_node = |refusal| match refusal {
            Refusal::Store(_) => refusal.into(),
            refusal => WorkflowError::InNode { node: node.id.clone(), refusal },
        };
        for template in node.kind.requests() {
            let (request, exact) = workflow.strict_specimen_request(node, template)?;
            let is_command_line = matches!(&request.operation, Operation::Terminal(terminal)
                if terminal.invocation().is_some_and(|it| it.command.contains(char::is_whitespace)));
            let Decision { outcome, reason, .. } = self.foresee(request).await.map_err(in_node)?;
            // Whether a grant covers a target that is yet to come can be told only then.
            if outcome == Outcome::Deny && (exact || !reason.starts_with("capability_not_granted")) {
                let reason = if is_command_line { format!("{reason}: {SPLIT_THE_LINE}") } else { reason };
                return Err(WorkflowError::PolicyBlocked { node: node.id.clone(), reason });
            }
            tokio::task::consume_budget().await;
        }
        for template in node.kind.predicates() {
            self.check_predicates(&[workflow.specimen_predicate(node, template)?]).await.map_err(in_node)?;
        }
        Ok(())
    }

    async fn foresee(&self, request: Request) -> Result<Decision, Refusal> {
        let Proposal { plan, survey, .. } = self.propose(request).await?;
        let policy = self.policy();
        let readings =
            self.ledger().readings(policy, &plan.request.operation.classify(policy).capability, None, None).await?;
        let setting = self.context.setting(&plan, &readings.meters);
        decide(TaskId(Uuid::nil()), &survey, Prior::ByPolicy, &self.verifiers(), setting)
    }

    async fn check_predicates(&self, predicates: &[Predicate]) -> Result<(), Refusal> {
        self.check_evidence_paths(predicates.iter()).await?;
        predicates.iter().try_for_each(|predicate| predicate.check_verifier(&self.verifiers()))
    }
}

/// Stands for a run where a check is made on no step's behalf.
pub(super) fn run_itself() -> Request {
    Request::new("a workflow's check", Operation::System { action: SystemAction::Info })
}
