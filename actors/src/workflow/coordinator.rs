//! The actor of one advance. It asks the schedule what to do, saves the log, and drives nodes outside its handler.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use melra_core::{
    refusal::Refusal,
    store::{StoreError, Write},
    to_json,
};
use melra_workflows::{
    Action, Drive, Gear, Heard, NodeKind, Run, RunStatus, Schedule, Scope, Workflow, WorkflowError, records::key,
};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{sync::watch, task::JoinSet};

use super::{
    Job, Progress,
    host::RunHost,
    journal::{Journal, Riders},
    lease::Lease,
    memory::MemoryPools,
    supervisor,
};
use crate::now;

/// How long events may wait to be saved together. A node can be rebuilt from its tasks, so a crash loses nothing.
const SAVE_WITHIN: Duration = Duration::from_millis(25);
/// How long saving stands back for a pause or a cancel that is trying to get in.
const STAND_BACK: Duration = Duration::from_secs(2);

pub(super) enum Message {
    Open,
    StepsSettled(Result<(), Refusal>),
    Heard(Result<Heard, WorkflowError>),
    SaveDue,
    Panicked,
}

pub(super) struct Coordinator {
    pub job: Arc<Job>,
    pub supervisor: ActorRef<supervisor::Message>,
}

pub(super) struct Advancing {
    me: ActorRef<Message>,
    workflow: Arc<Workflow>,
    host: Arc<RunHost>,
    journal: Journal,
    lease: Lease,
    schedule: Option<Schedule>,
    /// The run's active time before this advance, and when this one began.
    clock: (u64, Instant),
    /// Sealed answers, which land with their nodes' events.
    answers: Vec<Write>,
    save_is_due: bool,
    stand_back: watch::Receiver<bool>,
    /// Dropped with this state, which aborts every drive. The steps that they started go on to their receipts.
    workers: JoinSet<()>,
}

/// `Some` once the job is over.
type Ended = Result<Option<Run>, WorkflowError>;

impl Actor for Coordinator {
    type Msg = Message;
    type State = Option<Box<Advancing>>;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<Message>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        me.send_message(Message::Open)?;
        Ok(None)
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let ended = match (message, &mut *state) {
            (Message::Open, _) => self.open(me.clone(), state).await,
            (_, None) => Ok(None),
            (Message::Panicked, Some(_)) => std::panic::resume_unwind(Box::new("a drive panicked")),
            (Message::StepsSettled(settled), Some(advancing)) => advancing.begin(settled).await,
            (Message::Heard(heard), Some(advancing)) => advancing.hear(heard).await,
            (Message::SaveDue, Some(advancing)) => advancing.save_if_due().await,
        };
        // After an error the lease may be left behind. Recovery or the next advance then rebuilds the run.
        if let Some(result) = ended.transpose() {
            *state = None;
            self.supervisor.send_message(supervisor::Message::Finished(self.job.run, Box::new(result)))?;
        }
        Ok(())
    }
}

impl Coordinator {
    async fn open(&self, me: ActorRef<Message>, state: &mut Option<Box<Advancing>>) -> Ended {
        let Job { kernel, run, until, stop, .. } = &*self.job;
        let ledger = kernel.ledger();
        let (journal, lease, workflow) = loop {
            let mut journal = Journal::load(ledger, *run).await?;
            let head = &journal.head.value;
            match (until, head.status, head.status.halt()) {
                (Some(_), RunStatus::VerifiedComplete | RunStatus::Cancelled, _) => {
                    return Ok(Some(journal.log.into_run()));
                }
                (Some(_), _, Some(halt)) => return Err(Refusal::WorkflowHalted(halt).into()),
                (Some(_), ..) if !head.place().is(&kernel.policy().place()) => {
                    return Err(WorkflowError::WorkspaceMismatch(head.place().to_string()));
                }
                _ => {}
            }
            let mut lease = Lease::find_free(ledger, &head.place().name(), *run).await?;
            let workflow = ledger.workflow(*run).await?;
            // Rebuilding starts nothing, so it takes no lease and keeps no advance out.
            if until.is_none() {
                break (journal, lease, workflow);
            }
            kernel.refuse_unlisted_checks(&workflow)?;
            match journal.save(ledger, head.active_ms, lease.taken_by(ledger.store.process())).await {
                Ok((version, _)) => lease.was_taken(version),
                Err(StoreError::Conflict { .. }) => continue,
                Err(error) => return Err(error.into()),
            }
            break (journal, lease, workflow);
        };
        let clock = (journal.head.value.active_ms, Instant::now());
        let closed = stop.child_token();
        let host = Arc::new(RunHost {
            job: self.job.clone(),
            woken: closed.child_token(),
            closed,
            deadline: workflow
                .max_duration_ms
                .map(|budget| clock.1 + Duration::from_millis(budget.saturating_sub(clock.0))),
            follows_a_crash: lease.abandoned_by == Some(ledger.store.process()),
            memory: MemoryPools::new(),
        });
        let (asked, stand_back) = watch::channel(false);
        let advancing = state.insert(Box::new(Advancing {
            me,
            workflow: Arc::new(workflow),
            host: host.clone(),
            journal,
            lease,
            schedule: None,
            clock,
            answers: Vec::new(),
            save_is_due: false,
            stand_back,
            workers: JoinSet::new(),
        }));
        advancing.workers.spawn(follow_control(host.clone(), asked));
        advancing.spawn(async move { Message::StepsSettled(host.settle_steps().await) });
        Ok(None)
    }
}

/// Shuts the gate when the run is halted, and passes on a request to stand back.
async fn follow_control(host: Arc<RunHost>, stand_back: watch::Sender<bool>) {
    let kernel = &host.job.kernel;
    let mut before = None;
    // If the store fails, so will the next step, and no claim gets past a halt anyway.
    while let Ok((control, seen)) = kernel.control(host.job.run).await {
        stand_back.send_replace(control.halt.is_none() && before.as_ref() == Some(&control));
        if control.halt.is_some() {
            return host.closed.cancel();
        }
        before = Some(control);
        if kernel.ledger().store.watch(&seen.key, seen.version).await.is_err() {
            return;
        }
    }
}

impl Advancing {
    fn spawn(&mut self, work: impl Future<Output = Message> + Send + 'static) {
        while self.workers.try_join_next().is_some() {}
        let me = self.me.clone();
        self.workers.spawn(async move {
            let _ = me.send_message(AssertUnwindSafe(work).catch_unwind().await.unwrap_or(Message::Panicked));
        });
    }

    async fn begin(&mut self, settled: Result<(), Refusal>) -> Ended {
        settled?;
        let job = &self.host.job;
        let log = &mut self.journal.log;
        job.tell(|| {
            let nodes = self.workflow.nodes.iter().zip(log.run().nodes.values());
            let forward: Vec<_> =
                nodes.filter(|(node, _)| !matches!(node.kind, NodeKind::Compensation { .. })).collect();
            Progress::Began {
                done: forward.iter().filter(|(_, state)| state.status.is_done()).count(),
                of: forward.len(),
            }
        });
        let scope = Scope { rebuilds: self.lease.abandoned_by.is_some() || job.until.is_none(), until: job.until };
        let (schedule, actions) = Schedule::begin(scope, &self.workflow, log, now())?;
        self.schedule = Some(schedule);
        self.act(actions).await
    }

    async fn hear(&mut self, heard: Result<Heard, WorkflowError>) -> Ended {
        let heard = heard?;
        let job = &self.host.job;
        if let Heard::Rested(node, rested) = &heard
            && let Some((answer, _)) = &rested.answer
        {
            let key = key::answer(job.run, *node);
            self.answers.push(Write::Put { value: job.kernel.ledger().vault.seal(&key, &to_json(answer))?, key });
        }
        let Some(schedule) = &mut self.schedule else { return Ok(None) };
        let actions = schedule.hear(heard, &self.workflow, &mut self.journal.log, now())?;
        self.act(actions).await
    }

    async fn act(&mut self, actions: Vec<Action>) -> Ended {
        for action in actions {
            let host = self.host.clone();
            let workflow = self.workflow.clone();
            match action {
                Action::Save => self.save(self.lease.kept()).await?,
                Action::Wake => host.woken.cancel(),
                Action::Drive(node, gear) => {
                    let drive =
                        Drive::new(workflow.clone(), host.job.supplied.clone(), self.journal.log.run(), node, gear);
                    self.spawn(async move {
                        let id = &workflow.nodes[node].id;
                        let is_shown = gear == Gear::Go;
                        is_shown.then(|| host.job.tell(|| Progress::NodeStarted(id.clone())));
                        let rested = drive.run(&*host).await;
                        is_shown.then(|| host.job.tell(|| Progress::NodeRested(id.clone(), rested.state.status)));
                        Message::Heard(Ok(Heard::Rested(node, Box::new(rested))))
                    });
                }
                Action::Withdraw => {
                    self.spawn(async move {
                        Message::Heard(host.withdraw_steps().await.map(|()| Heard::Withdrawn).map_err(Into::into))
                    });
                }
                Action::Rank(targets) => self.spawn(async move {
                    Message::Heard(Drive::applied(&workflow, host.job.run, &targets, &*host).await.map(Heard::Ranked))
                }),
                Action::Finish => {
                    self.save(self.lease.given_back()).await?;
                    let error = self.schedule.take().and_then(|schedule| schedule.error);
                    return error.map_or_else(|| Ok(Some(self.journal.log.run().clone())), Err);
                }
            }
        }
        if !self.journal.log.unsaved().is_empty() && !std::mem::replace(&mut self.save_is_due, true) {
            self.me.send_after(SAVE_WITHIN, || Message::SaveDue);
        }
        Ok(None)
    }

    async fn save_if_due(&mut self) -> Ended {
        self.save_is_due = false;
        if !self.journal.log.unsaved().is_empty() {
            self.save(self.lease.kept()).await?;
        }
        Ok(None)
    }

    async fn save(&mut self, mut riders: Riders) -> Result<(), WorkflowError> {
        if *self.stand_back.borrow() && self.stand_back.has_changed().unwrap_or(false) {
            let _ = tokio::time::timeout(STAND_BACK, self.stand_back.wait_for(|asked| !asked)).await;
        }
        let job = &self.host.job;
        let (before, began) = self.clock;
        let active_ms = before + job.until.map_or(0, |_| began.elapsed().as_millis() as u64);
        riders.writes.append(&mut self.answers);
        loop {
            match self.journal.save(job.kernel.ledger(), active_ms, riders.clone()).await {
                Ok((_, events)) => {
                    job.gathered().events.extend(events);
                    return Ok(());
                }
                Err(StoreError::Conflict { key }) if self.lease.is_at(&key) => return Err(WorkflowError::LeaseLost),
                Err(StoreError::Conflict { .. }) => self.journal.rebase(job.kernel.ledger()).await?,
                Err(error) => return Err(error.into()),
            }
        }
    }
}
