//! Lanes. A lane is one branch of a node, one iteration of a loop, or the body of a for_each for one item. The steps of
//! a lane run in order.

use melra_core::{
    id::RunId,
    refusal::Refusal,
    task::{Status, Task},
};

use super::{host::StepHost, node_runner::NodeWalk, outcome::StepProgress, references::Scope, steps::Step};
use crate::{Template, Workflow, workflow::StepPosition};

/// This many lanes are read at a time, which hides the round trips to a remote store.
pub(super) const MAX_CONCURRENT_READS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Lane<'a> {
    /// The position of the lane's first step.
    pub start: StepPosition,
    pub requests: &'a [Template],
    pub scope: Scope<'a>,
}

impl<'a> Lane<'a> {
    pub(super) fn new(start: StepPosition, requests: &'a [Template]) -> Self {
        Self { start, requests, scope: Scope::default() }
    }
}

/// Reads the tasks of a run's steps, and starts none.
#[derive(Clone, Copy)]
pub(super) struct StepReader<'a> {
    pub workflow: &'a Workflow,
    pub run: RunId,
    pub host: &'a dyn StepHost,
}

impl StepReader<'_> {
    /// Returns the newest task of the step at `position`.
    pub(super) async fn find(self, position: StepPosition) -> Result<Option<Task>, Refusal> {
        self.host.find_step(&self.workflow.step_key(self.run, position)).await
    }

    /// Returns the newest task of each step that a lane of `length` steps has begun. All but the last are verified.
    pub(super) async fn lane(self, start: StepPosition, length: usize) -> Result<Vec<Task>, Refusal> {
        let mut tasks = Vec::new();
        for index in 0..length {
            let Some(task) = self.find(StepPosition { index, ..start }).await? else { break };
            let is_verified = task.status() == Status::VerifiedSuccess;
            tasks.push(task);
            if !is_verified {
                break;
            }
        }
        Ok(tasks)
    }
}

impl NodeWalk<'_> {
    /// Walks the steps of one lane in order, and stops at the first that is not verified.
    pub(super) async fn walk_lane(&self, lane: Lane<'_>) -> StepProgress {
        let mut progress = StepProgress::default();
        for (index, request) in lane.requests.iter().enumerate() {
            let scope = Scope { previous_step: progress.task_ids.last().copied(), ..lane.scope };
            let step = Step { position: StepPosition { index, ..lane.start }, request, scope };
            progress.merge(Box::pin(self.walk_step(step)).await);
            if progress.stop_state.is_some() {
                break;
            }
        }
        progress
    }
}
