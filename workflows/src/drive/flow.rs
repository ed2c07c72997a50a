//! The nodes that choose, repeat or wait.

use melra_core::{
    evidence::{Finding, Item, Question},
    id::TaskId,
    input::{EmbeddedJson, Size},
};
use serde_json::{Value, json};

use super::{Driving, Gate, Gear, MemoryUse, Rested, failed, steps::Progress};
use crate::{
    Loop, NodeState, NodeStatus, Requests, Template, WorkflowError,
    definition::{MOST_NODES, PREDICATE},
    workflow::Place,
};

impl Driving<'_> {
    /// Tests one of the node's own predicates. With no result, only a look at the world can answer.
    pub(super) async fn test(
        &self,
        predicate: &Template,
        result: Option<&Value>,
        about: Option<TaskId>,
    ) -> Result<Item, WorkflowError> {
        let predicate = match self.fill(predicate, None).and_then(|value| Ok(PREDICATE.read(value)?)) {
            Ok(predicate) => predicate,
            Err(error) => {
                return Ok(Item::new(
                    "reference",
                    melra_core::evidence::Strength::Execution,
                    Finding::Unanswerable(error.to_string()),
                ));
            }
        };
        let nothing = json!({});
        if result.is_none() && matches!(predicate.question(&nothing), Question::Answered(_)) {
            return Ok(predicate.item(Finding::Unanswerable("the step was reconciled, so it has no result".into())));
        }
        Ok(self.host.check(&predicate, result.unwrap_or(&nothing), about).await?)
    }

    /// A check that got no answer: the node waits, and each advance asks again.
    pub(super) fn unanswered(&self, item: &Item, waiting: NodeStatus) -> Progress {
        let id = self.this().id.clone();
        let (status, error) = match item.unanswerable {
            true => (NodeStatus::Failed, WorkflowError::CheckUnresolvable(id)),
            false => (waiting, WorkflowError::CheckInconclusive(id)),
        };
        let state = NodeState { error: Some(format!("{error}: {}", item.summary)), ..NodeState::of(status) };
        Progress { error: Some(error), ..Progress::stopped(state) }
    }

    pub(super) async fn condition(
        &self,
        source: &str,
        predicate: &Template,
        branches: &[Requests; 2],
    ) -> Result<Rested, WorkflowError> {
        let start = |lane| Place { lane, ..Place::first(self.drive.node) };
        // A branch that has a step was chosen, whatever the predicate would say now.
        let chosen = match (self.task_at(start(0)).await?, self.task_at(start(1)).await?) {
            (Some(first), Some(second)) => {
                let conflict = failed(&WorkflowError::BranchConflict(self.this().id.clone()));
                return Ok(NodeState {
                    status: NodeStatus::RecoveryRequired,
                    task_ids: vec![first.id, second.id],
                    ..conflict
                }
                .into());
            }
            (Some(_), None) => 0,
            (None, Some(_)) => 1,
            (None, None) if !self.may_go() => return self.unchanged(),
            (None, None) => {
                let about = self.drive.workflow.position(source).and_then(|source| *self.drive.sources.get(&source)?);
                let mut reservation = self.host.reserve(MemoryUse::Request).await;
                let result = self.result_of(source).await?;
                reservation.shrink_to(result.as_ref().map_or(0, |result| Size::of_value(result).memory_bytes()));
                match self.test(predicate, result.as_ref(), about).await? {
                    item if item.inconclusive => return Ok(self.unanswered(&item, NodeStatus::Pending).rested()),
                    item => usize::from(!item.passed),
                }
            }
        };
        Ok(self.lane(start(chosen), &branches[chosen], None).await.rested())
    }

    pub(super) async fn for_each(
        &self,
        items: &Template,
        body: &Requests,
        max_parallel: usize,
    ) -> Result<Rested, WorkflowError> {
        let listed = match items.sole_reference() {
            Some(reference) => match self.value_of(reference, None).filter(|value| !value.is_null()) {
                // A param from the command line is always text.
                Some(Value::String(text)) => match EmbeddedJson::default().parse(&text) {
                    Ok(items) => Ok(items.unwrap_or_default()),
                    Err(limit) => {
                        let why = format!("the text of its items {limit}");
                        Err(WorkflowError::ReferenceInvalid { node: self.this().id.clone(), why })
                    }
                },
                value => value.ok_or_else(|| WorkflowError::Unresolved(reference.to_string())),
            },
            None => self.fill(items, None),
        };
        match listed {
            Ok(Value::Array(items)) if !items.is_empty() && items.len() <= MOST_NODES => {
                Ok(self.lanes(items.len(), max_parallel, |lane| (body, Some(&items[lane]))).await.rested())
            }
            _ if !self.may_go() => self.unchanged(),
            Ok(Value::Array(items)) if items.is_empty() => Ok(Progress::default().rested()),
            Ok(_) => Ok(failed(&WorkflowError::ItemsInvalid(self.this().id.clone())).into()),
            Err(error) => Ok(failed(&error).into()),
        }
    }

    pub(super) async fn repeat(&self, repeat: &Loop) -> Result<Rested, WorkflowError> {
        let start = |iteration| Place { iteration, ..Place::first(self.drive.node) };
        let mut all = Progress::default();
        let mut finished = 0;
        loop {
            all.join(self.lane(start(finished), &repeat.body, None).await);
            if all.stop.is_some() {
                break;
            }
            finished += 1;
            let is_last = finished == repeat.max_iterations;
            // An iteration that has begun shows what `until` said of the one before.
            if !is_last && self.task_at(start(finished)).await?.is_some() {
                continue;
            }
            if let Some(end) = self.after_iteration(repeat, &all, is_last).await? {
                all.join(end);
                break;
            }
        }
        let mut rested = all.rested();
        if rested.state.task_ids.is_empty() && rested.state.status == NodeStatus::Pending {
            return Ok(Rested { state: self.drive.before.clone(), ..rested });
        }
        rested.state.iterations = Some(finished);
        Ok(rested)
    }

    /// How the loop ends or rests here. `None` if it goes round again.
    async fn after_iteration(
        &self,
        repeat: &Loop,
        so_far: &Progress,
        is_last: bool,
    ) -> Result<Option<Progress>, WorkflowError> {
        let done = Progress::default();
        let last = so_far.task_ids.last().copied();
        match &repeat.until {
            None if is_last => return Ok(Some(done)),
            _ if !self.may_go() => return Ok(Some(self.woken())),
            None => {}
            Some(until) => {
                let result = if let Some(last) = last { self.host.result(last).await? } else { None };
                match self.test(until, result.as_ref(), last).await? {
                    item if item.passed => return Ok(Some(done)),
                    item if item.inconclusive && !item.unanswerable => {
                        return Ok(Some(self.unanswered(&item, NodeStatus::Pending)));
                    }
                    _ if is_last && repeat.fails_if_exhausted => {
                        return Ok(Some(Progress::stopped(failed(&WorkflowError::LoopExhausted(
                            self.this().id.clone(),
                        )))));
                    }
                    _ if is_last => return Ok(Some(done)),
                    _ => {}
                }
            }
        }
        if repeat.delay_ms == 0 {
            return Ok(None);
        }
        // Counted from the last step's stored end, so that a restart does not extend it. Nor may a clock that stepped back.
        let resume_at = so_far.ended_at.map(|ended| ended.min(self.host.now()).plus_ms(repeat.delay_ms));
        Ok(match resume_at {
            Some(deadline) if !self.host.sleep_until(deadline).await => Some(self.woken()),
            _ => None,
        })
    }

    /// Where a node rests that may not go on.
    fn woken(&self) -> Progress {
        let out_of_time = self.drive.gear == Gear::Go && self.host.gate() == Gate::OutOfTime;
        Progress::stopped(if out_of_time { failed(&WorkflowError::BudgetExhausted) } else { NodeState::default() })
    }

    /// The first drive only sets the deadline, which is on disk before the second one sleeps.
    pub(super) async fn wait(&self, duration_ms: u64) -> NodeState {
        let Some(deadline) = self.drive.before.until else {
            return NodeState {
                until: Some(self.host.now().plus_ms(duration_ms)),
                ..NodeState::of(NodeStatus::Running)
            };
        };
        // If the clock has stepped back, the deadline may be further off than the whole wait.
        let deadline = deadline.min(self.host.now().plus_ms(duration_ms));
        match self.host.sleep_until(deadline).await {
            true => NodeState { status: NodeStatus::VerifiedComplete, ..self.drive.before.clone() },
            false => {
                self.woken().stop.filter(|stop| stop.status.is_failure()).unwrap_or_else(|| self.drive.before.clone())
            }
        }
    }
}
