//! The slow work that a coordinator hands out, and the messages in which the results come back.

use std::sync::Arc;

use melra_core::{id::RunId, refusal::Refusal};

use crate::{NodeRunner, StepHost, WorkResult, Workflow, WorkflowError};

/// An input to [`super::Coordinator::handle`].
pub enum CoordinatorMessage {
    /// The steps that earlier advances left open have been brought up to date, so scheduling can begin.
    StepsSettled(Result<(), Refusal>),
    /// Work that the scheduler asked for is over.
    WorkFinished(Result<WorkResult, WorkflowError>),
    /// The unsaved events have waited long enough.
    SaveDue,
}

/// Work that is done outside the coordinator, so that the coordinator stays free to handle other messages.
pub enum Work {
    /// Bring up to date the steps that earlier advances left open: take over those of dead processes, and find out what
    /// became of those whose outcome is unknown.
    SettleSteps,
    /// Take one node as far as it can go.
    RunNode(Box<NodeRunner>),
    /// Cancel the steps that have not started, except compensations.
    WithdrawSteps,
    /// Find out which of the nodes `targets` were applied, and in what order.
    OrderTargets { workflow: Arc<Workflow>, run: RunId, targets: Vec<usize> },
}

impl Work {
    /// Does the work through `host`, and returns the message for the coordinator.
    pub async fn perform(self, host: &dyn StepHost) -> CoordinatorMessage {
        let result = match self {
            Self::SettleSteps => return CoordinatorMessage::StepsSettled(host.settle_steps().await),
            Self::RunNode(runner) => {
                let outcome = runner.run(host).await;
                Ok(WorkResult::NodeStopped(runner.node_position(), Box::new(outcome)))
            }
            Self::WithdrawSteps => match host.withdraw_steps().await {
                Ok(()) => Ok(WorkResult::StepsWithdrawn),
                Err(refusal) => Err(refusal.into()),
            },
            Self::OrderTargets { workflow, run, targets } => {
                NodeRunner::application_times(&workflow, run, &targets, host).await.map(WorkResult::TargetsOrdered)
            }
        };
        CoordinatorMessage::WorkFinished(result)
    }
}
