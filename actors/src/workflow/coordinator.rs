//! The actor of one job. It opens the run, passes its messages to the coordinator driver, and reports the result.
//!
//! A job is one advance or rebuild of a run. The driver is the logic in `melra-workflows` that decides what to do next.

use std::sync::Arc;

use melra_workflows::{
    Run, Workflow, WorkflowError,
    coordinator::{Coordinator, Opening, open_run},
};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use super::{
    job::Job,
    runtime::{ActorMessage, TokioRuntime},
};

/// The run as a job left it, or the reason that the job failed.
pub(crate) type JobResult = Result<Run, WorkflowError>;

/// The actor that works on one job.
pub(super) struct CoordinatorActor {
    pub job: Arc<Job>,
    /// Gives the job's result to the supervisor.
    pub report_result: Box<dyn Fn(JobResult) -> Result<(), ActorProcessingErr> + Send + Sync>,
}

/// The actor has a driver from when the run is open until the job is over.
type Driver = Option<Box<Coordinator<TokioRuntime>>>;

impl Actor for CoordinatorActor {
    type Msg = ActorMessage;
    type State = Driver;
    type Arguments = ();

    async fn pre_start(&self, actor: ActorRef<ActorMessage>, (): ()) -> Result<Driver, ActorProcessingErr> {
        actor.send_message(ActorMessage::Open)?;
        Ok(None)
    }

    async fn handle(
        &self,
        actor: ActorRef<ActorMessage>,
        message: ActorMessage,
        driver: &mut Driver,
    ) -> Result<(), ActorProcessingErr> {
        let handled = self.handle_message(actor, message, driver).instrument(self.job.span.clone()).await;
        // The job is over once there is either a run or an error.
        if let Some(result) = handled.transpose() {
            // Dropping the driver aborts whatever work is left.
            *driver = None;
            (self.report_result)(result)?;
        }
        Ok(())
    }
}

impl CoordinatorActor {
    /// Returns the run once the job is over, and `None` until then.
    async fn handle_message(
        &self,
        actor: ActorRef<ActorMessage>,
        message: ActorMessage,
        driver: &mut Driver,
    ) -> Result<Option<Run>, WorkflowError> {
        match message {
            ActorMessage::Open => self.open(actor, driver).await,
            ActorMessage::ForDriver(message) => match driver {
                Some(driver) => driver.handle(message).await,
                None => Ok(None),
            },
            ActorMessage::WorkPanicked => match driver {
                // The actor crashes too, so that the supervisor restarts the job from the run's last commit.
                Some(_) => std::panic::resume_unwind(Box::new("a drive panicked")),
                None => Ok(None),
            },
        }
    }

    /// Opens the run and starts its driver. Returns the run instead if it has already ended.
    async fn open(&self, actor: ActorRef<ActorMessage>, driver: &mut Driver) -> Result<Option<Run>, WorkflowError> {
        let job = &self.job;
        let location = job.service.policy().location();
        match open_run(job.service.ledger(), job.run, job.until, &location, || self.load_workflow()).await? {
            Opening::Ended(run) => Ok(Some(*run)),
            Opening::Ready(run) => {
                let runtime = TokioRuntime::new(actor, job.clone(), &run);
                *driver = Some(Box::new(Coordinator::start(*run, job.inputs.clone(), runtime)));
                Ok(None)
            }
        }
    }

    /// Loads the run's definition. For an advance it is checked again, as policy may have changed since planning.
    async fn load_workflow(&self) -> Result<Arc<Workflow>, WorkflowError> {
        let service = &self.job.service;
        let workflow = service.ledger().workflow(self.job.run).await?;
        if self.job.until.is_some() {
            workflow.refuse_unlisted_checks(service.policy())?;
        }
        Ok(Arc::new(workflow))
    }
}
