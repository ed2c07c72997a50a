//! Walking the nodes that wait for a person: human_input for an answer, and delegation for a report.

use melra_core::{evidence::Item, redact::scrub};
use serde_json::json;

use super::{node_runner::NodeWalk, outcome::NodeOutcome, references::Scope};
use crate::{NodeState, NodeStatus, Template, WorkflowError};

const MAX_PROMPT_CHARS: usize = 2000;

impl NodeWalk<'_> {
    /// Checks the caller's answer, if there is one. An answer that is refused leaves the node as it was.
    pub(super) fn walk_human_input(
        &self,
        prompt: &Template,
        choices: &[String],
        max_length: usize,
        continue_on: Option<&[String]>,
        operator_only: bool,
    ) -> Result<NodeOutcome, WorkflowError> {
        let awaiting = match self.awaiting_input_state(prompt) {
            Ok(state) => state,
            Err(error) => return Ok(NodeState::failed(&error).into()),
        };
        let Some(answer) = self.supplied_input() else { return Ok(awaiting.into()) };

        let id = self.node().id.clone();
        let inputs = &self.runner.inputs;
        // Channels are ordered by trust, and the mode gives the least that counts as an operator's.
        if operator_only && inputs.by.channel() < inputs.mode.into() {
            return Err(WorkflowError::InputInBand(id));
        }
        if answer.chars().count() > max_length {
            return Err(WorkflowError::InputTooLong(id));
        }
        if !choices.is_empty() && !choices.contains(answer) {
            return Err(WorkflowError::InputNotAChoice(id));
        }

        let state = match continue_on {
            Some(accepted) if !accepted.contains(answer) => NodeState::failed(&WorkflowError::InputDeclined(id)),
            _ => NodeState::with_status(NodeStatus::VerifiedComplete),
        };
        Ok(self.outcome_with_answer(NodeState { prompt: awaiting.prompt, ..state }, answer))
    }

    /// Checks the delegation's evidence, once somebody has reported that the work is done.
    pub(super) async fn walk_delegation(
        &self,
        prompt: &Template,
        evidence: &[Template],
    ) -> Result<NodeOutcome, WorkflowError> {
        let awaiting = match self.awaiting_input_state(prompt) {
            Ok(state) => state,
            Err(error) => return Ok(NodeState::failed(&error).into()),
        };
        let mut outcome = if let Some(report) = self.supplied_input() {
            self.outcome_with_answer(awaiting, report)
        } else if let Some(earlier_report) = &self.runner.previous_state.input {
            // A report whose check got no answer is kept, and checked again.
            NodeState { input: Some(earlier_report.clone()), ..awaiting }.into()
        } else {
            return Ok(awaiting.into());
        };

        let mut checks = Vec::new();
        for predicate in evidence {
            // A delegation has no result of its own, so its evidence is tested against an empty one.
            checks.push(self.test_predicate(predicate, Scope::default(), Some(&json!({})), None).await?);
        }
        let checked = self.judge_delegation(&checks);
        outcome.state.status = checked.state.status;
        outcome.state.error = checked.state.error;
        outcome.error = checked.error;
        Ok(outcome)
    }

    /// Returns what a delegation's `checks` come to. A check that failed outranks any that got no answer.
    fn judge_delegation(&self, checks: &[Item]) -> NodeOutcome {
        if checks.iter().any(|check| check.missed()) {
            return NodeState::failed(&WorkflowError::DelegationUnverified(self.node().id.clone())).into();
        }
        let unanswerable = checks.iter().find(|check| check.unanswerable);
        let inconclusive = checks.iter().find(|check| check.inconclusive);
        match unanswerable.or(inconclusive) {
            Some(check) => self.progress_after_unanswered_check(check, NodeStatus::AwaitingInput).into_outcome(),
            None => NodeState::with_status(NodeStatus::VerifiedComplete).into(),
        }
    }

    /// Returns the state in which the node shows its prompt and waits. Fails if the prompt cannot be filled.
    fn awaiting_input_state(&self, prompt: &Template) -> Result<NodeState, WorkflowError> {
        let text = self.fill_constant(prompt)?;
        let redacted = scrub(text.as_str().unwrap_or_default());
        let prompt = redacted.chars().take(MAX_PROMPT_CHARS).collect();
        Ok(NodeState { prompt: Some(prompt), ..NodeState::with_status(NodeStatus::AwaitingInput) })
    }

    /// Returns the input that the caller of the advance brought for this node.
    fn supplied_input(&self) -> Option<&String> {
        self.runner.inputs.inputs.get(&self.node().id)
    }

    /// Returns the outcome that records `answer`: redacted in the node's state, and exact for storing encrypted.
    fn outcome_with_answer(&self, state: NodeState, answer: &str) -> NodeOutcome {
        NodeOutcome {
            state: NodeState { input: Some(scrub(answer)), ..state },
            answer: Some((answer.to_owned(), self.runner.inputs.by.clone())),
            error: None,
        }
    }
}
