//! The nodes that wait for a person's answer or report.

use melra_core::redact::scrub;
use serde_json::json;

use super::{Driving, Rested, failed};
use crate::{NodeState, NodeStatus, Template, WorkflowError};

const LONGEST_PROMPT: usize = 2000;

impl Driving<'_> {
    /// The node as it waits, or as it fails if its prompt cannot be filled.
    fn asking(&self, prompt: &Template) -> NodeState {
        match self.fill(prompt, None) {
            Ok(text) => {
                let prompt = Some(scrub(text.as_str().unwrap_or_default()).chars().take(LONGEST_PROMPT).collect());
                NodeState { prompt, ..NodeState::of(NodeStatus::AwaitingInput) }
            }
            Err(error) => failed(&error),
        }
    }

    fn input(&self) -> Option<&String> {
        self.drive.supplied.inputs.get(&self.this().id)
    }

    fn answered(&self, state: NodeState, input: &str) -> Rested {
        let answer = Some((input.to_owned(), self.drive.supplied.by.clone()));
        Rested { state: NodeState { input: Some(scrub(input)), ..state }, answer, error: None }
    }

    pub(super) fn human_input(
        &self,
        prompt: &Template,
        choices: &[String],
        max_length: usize,
        continue_on: Option<&[String]>,
        operator_only: bool,
    ) -> Result<Rested, WorkflowError> {
        let asking = self.asking(prompt);
        let id = self.this().id.clone();
        let Some(input) = self.input().filter(|_| asking.status.is_waiting()) else { return Ok(asking.into()) };
        if operator_only && self.drive.supplied.by.channel() < self.drive.supplied.mode.into() {
            return Err(WorkflowError::InputInBand(id));
        }
        if input.chars().count() > max_length {
            return Err(WorkflowError::InputTooLong(id));
        }
        if !choices.is_empty() && !choices.contains(input) {
            return Err(WorkflowError::InputNotAChoice(id));
        }
        let state = match continue_on {
            Some(accepted) if !accepted.contains(input) => failed(&WorkflowError::InputDeclined(id)),
            _ => NodeState::of(NodeStatus::VerifiedComplete),
        };
        Ok(self.answered(NodeState { prompt: asking.prompt, ..state }, input))
    }

    pub(super) async fn delegation(&self, prompt: &Template, evidence: &[Template]) -> Result<Rested, WorkflowError> {
        let asking = self.asking(prompt);
        // A report whose check got no answer is kept, and checked again.
        let mut rested = match (self.input(), &self.drive.before.input) {
            _ if !asking.status.is_waiting() => return Ok(asking.into()),
            (Some(report), _) => self.answered(asking, report),
            (None, Some(kept)) => NodeState { input: Some(kept.clone()), ..asking }.into(),
            (None, None) => return Ok(asking.into()),
        };
        let mut items = Vec::new();
        for predicate in evidence {
            items.push(self.test(predicate, Some(&json!({})), None).await?);
        }
        let open = items.iter().find(|item| item.unanswerable).or(items.iter().find(|item| item.inconclusive));
        let verdict = match open {
            _ if items.iter().any(|item| item.missed()) => {
                failed(&WorkflowError::DelegationUnverified(self.this().id.clone())).into()
            }
            Some(item) => self.unanswered(item, NodeStatus::AwaitingInput).rested(),
            None => NodeState::of(NodeStatus::VerifiedComplete).into(),
        };
        (rested.state.status, rested.state.error, rested.error) =
            (verdict.state.status, verdict.state.error, verdict.error);
        Ok(rested)
    }
}
