//! The workflows' branch of the tree: a coordinator for each run that is being advanced.

mod control;
mod coordinator;
mod host;
mod journal;
mod lease;
mod memory;
mod planning;
mod progress;
mod reading;
mod supervisor;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;
use melra_core::{
    id::{RunId, TaskId},
    policy::Mode,
    refusal::Refusal,
    task::{
        Status, Task,
        approval::Answer,
        view::{Contract, Disclosure, TaskBrief, TaskView},
    },
};
use melra_workflows::{Caller, Event, Run, Supplied, Until, WorkflowError, records::Head};
use ractor::ActorRef;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Kernel, Outlook, Planned};
pub use progress::{Progress, Tally};
pub use reading::ListedRun;
pub(crate) use supervisor::RunSupervisor;

/// A reply lists at most this many verified tasks, and every other one. The run's nodes name them all.
const MOST_VERIFIED_TASKS: usize = 10_000;

/// One call to move a run.
#[derive(Debug, Clone)]
pub struct Advance {
    pub until: Until,
    pub approvals: Vec<Answer>,
    /// By node id.
    pub inputs: HashMap<String, String>,
    pub by: Caller,
    pub progress: Option<mpsc::UnboundedSender<Progress>>,
    /// Once cancelled, no further step starts, and the call returns when those in flight have ended.
    pub stop: CancellationToken,
}

impl Advance {
    pub fn new(until: Until, by: Caller) -> Self {
        Self {
            until,
            approvals: Vec::new(),
            inputs: HashMap::new(),
            by,
            progress: None,
            stop: CancellationToken::new(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Advanced {
    pub run: Run,
    pub tasks: Vec<Touched>,
    pub events: Vec<Event>,
}

/// A step that an advance touched. It is kept as the JSON of its reply, a fifth of the size of the task.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Touched {
    #[serde(skip)]
    pub id: TaskId,
    #[serde(skip)]
    pub unverified: Option<Box<TaskBrief>>,
    view: Box<RawValue>,
}

impl Touched {
    /// A step that was just planned, and waits, comes with the contract to show to the person.
    fn new(task: &Task, planned: Option<&Planned>) -> serde_json::Result<Self> {
        #[derive(Serialize)]
        struct View<'a> {
            #[serde(flatten)]
            task: TaskView<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            contract: Option<Contract<'a>>,
            #[serde(flatten)]
            outlook: Outlook<'a>,
        }
        let waiting = planned.filter(|_| task.challenge().is_some());
        let contract = waiting.map(|planned| task.contract(&planned.plan.request, Disclosure::WithPhrase));
        let outlook = waiting.map(Planned::outlook).unwrap_or_default();
        Ok(Self {
            id: task.id,
            unverified: (task.status() != Status::VerifiedSuccess).then(|| Box::new(task.brief())),
            view: serde_json::value::to_raw_value(&View {
                task: task.view(Disclosure::WithPhrase),
                contract,
                outlook,
            })?,
        })
    }
}

impl Advanced {
    /// Adds what a later advance of the same run did.
    pub fn extend(&mut self, later: Self) {
        let touched_again: HashSet<_> = later.tasks.iter().map(|task| task.id).collect();
        self.tasks.retain(|task| !touched_again.contains(&task.id));
        self.tasks.extend(later.tasks);
        self.events.extend(later.events);
        self.run = later.run;
    }
}

/// A piece of work on one run. It outlives a coordinator that crashes, and is given to the next.
struct Job {
    kernel: Kernel,
    run: RunId,
    /// `None` only rebuilds the nodes from their tasks.
    until: Option<Until>,
    supplied: Arc<Supplied>,
    progress: Option<mpsc::UnboundedSender<Progress>>,
    stop: CancellationToken,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    tasks: IndexMap<TaskId, Touched>,
    events: Vec<Event>,
}

impl Job {
    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn touched(&self, task: &Task, planned: Option<&Planned>) {
        let tasks = &mut self.gathered().tasks;
        if tasks.len() < MOST_VERIFIED_TASKS || task.status() != Status::VerifiedSuccess || tasks.contains_key(&task.id)
        {
            tasks.extend(Touched::new(task, planned).map(|touched| (task.id, touched)));
        }
    }

    fn tell(&self, progress: impl FnOnce() -> Progress) {
        self.progress.as_ref().map(|listener| listener.send(progress()));
    }
}

#[derive(Clone)]
pub(crate) struct Runs(pub ActorRef<supervisor::Message>);

impl Runs {
    /// Returns once no run is being worked on.
    pub(crate) async fn drain(&self) {
        let (reply, drained) = oneshot::channel();
        let _ = self.0.send_message(supervisor::Message::Drain(reply));
        let _ = drained.await;
    }
}

impl Kernel {
    /// Moves a run. Dropping the future is the same as cancelling [`Advance::stop`].
    pub async fn advance(&self, run: RunId, advance: Advance) -> Result<Advanced, WorkflowError> {
        let Advance { until, approvals, inputs, by, progress, stop } = advance;
        let kernel = self.for_advancing(run).await?;
        let mode = kernel.policy().rules.mode;
        if mode == Mode::Enforced && !approvals.is_empty() {
            return Err(Refusal::ApprovalInBandRefused.into());
        }
        let supplied = Arc::new(Supplied { approvals, inputs, by: self.named(by), mode });
        let stop = stop.child_token();
        let _abandoned = stop.clone().drop_guard();
        let job = Arc::new(Job { until: Some(until), supplied, progress, stop, ..kernel.rebuilding(run) });
        let _turn = self.advances.acquire().await;
        let run = self.submit(job.clone())?.await.map_err(|_| Refusal::ShuttingDown)??;
        let Gathered { tasks, events } = std::mem::take(&mut *job.gathered());
        Ok(Advanced { run, tasks: tasks.into_values().collect(), events })
    }

    /// A run as it now stands.
    pub async fn workflow_status(&self, run: RunId) -> Result<Run, WorkflowError> {
        self.head(run).await?;
        self.ledger().run(run).await
    }

    /// The run's head, if it is this caller's to reach.
    async fn head(&self, run: RunId) -> Result<Head, WorkflowError> {
        let head = self.ledger().head(run).await?.value;
        (self.client.is_none() || head.client == self.client).then_some(head).ok_or(WorkflowError::AnotherClients)
    }

    async fn for_advancing(&self, run: RunId) -> Result<Self, WorkflowError> {
        let Head { client, mode, .. } = self.head(run).await?;
        if mode == Mode::Enforced && self.policy().rules.unhinged {
            return Err(Refusal::EnforcedRefusesUnsafe.into());
        }
        Ok(self.for_run(client, mode))
    }

    fn named(&self, caller: Caller) -> Caller {
        self.client_name().map_or(caller, Caller::Client)
    }

    /// Has a run's nodes rebuilt from their tasks, unless it is being worked on. Nothing need wait for the answer.
    pub(crate) fn rebuild(&self, run: RunId) -> Result<supervisor::Answer, Refusal> {
        self.submit(Arc::new(self.rebuilding(run)))
    }

    /// Makes the run's coordinator panic, if it has one.
    #[cfg(feature = "fault-injection")]
    pub fn panic_coordinator(&self, run: RunId) {
        let _ = self.runs.0.send_message(supervisor::Message::Panic(run));
    }

    fn rebuilding(&self, run: RunId) -> Job {
        let supplied = Arc::new(Supplied {
            approvals: Vec::new(),
            inputs: HashMap::new(),
            by: Caller::Agent,
            mode: self.policy().rules.mode,
        });
        let stop = CancellationToken::new();
        let gathered = Mutex::default();
        Job { kernel: self.clone(), run, until: None, supplied, progress: None, stop, gathered }
    }

    fn submit(&self, job: Arc<Job>) -> Result<supervisor::Answer, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.runs.0.send_message(supervisor::Message::Submit(job, reply)).map_err(|_| Refusal::ShuttingDown)?;
        Ok(answer)
    }
}
