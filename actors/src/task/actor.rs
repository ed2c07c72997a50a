//! The actor of one task in motion.
//!
//! While it owns the task, its memory is the truth and it is the record's only writer. Otherwise it reads the record
//! anew for each order, and races other processes by compare-and-swap.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{
        Status,
        machine::{Event, Record, Step, Stop},
    },
};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::{
    Execution, Order, Reply,
    checkpoint::{Checkpoint, Doubt, Stumble},
    supervisor,
    work::Work,
};
use crate::{Report, context::Context, kernel::Draft};

const RESEND_AFTER: Duration = Duration::from_millis(500);

pub(super) enum Message {
    Order(Order, Reply),
    /// From the work of that shift. `None` if it gave up, which leaves the task to recovery.
    Report(Uuid, Option<Box<Event>>),
    WorkerPanicked,
    Resend,
}

pub(super) struct TaskActor {
    pub id: TaskId,
    pub context: Arc<Context>,
    pub workers: TaskTracker,
    pub supervisor: ActorRef<supervisor::Message>,
}

#[derive(Default)]
pub(super) struct State {
    motion: Option<Box<Motion>>,
    handled: u64,
}

struct Motion {
    context: Arc<Context>,
    me: ActorRef<Message>,
    workers: TaskTracker,
    checkpoint: Checkpoint,
    work: Option<Work>,
    doubt: Option<Box<Doubt>>,
    /// What happened while a commit was in doubt.
    deferred: VecDeque<Event>,
    /// What the steps so far have produced, for `waiters`.
    report: Report,
    waiters: Vec<Reply>,
}

impl Actor for TaskActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match (message, &mut state.motion) {
            (Message::WorkerPanicked, _) => return Err("a worker panicked".into()),
            (Message::Order(mut order, reply), motion) => {
                state.handled += 1;
                // While a commit is in doubt no order can be applied, but a cancel must still stop the work.
                if let (Order::Tell(event), Some(motion)) = (&order, &motion)
                    && **event == Event::CancelAsked
                    && motion.doubt.is_some()
                    && let Some(work) = &motion.work
                {
                    work.stop(Stop::Cancelled);
                }
                let draft = if let Order::Execute(execution) = &mut order { execution.draft.take() } else { None };
                match self.prepare(&me, motion, draft).await {
                    Ok(motion) => motion.obey(order, reply).await,
                    Err(refusal) => drop(reply.send(Err(refusal))),
                }
            }
            (Message::Report(shift, event), Some(motion)) => motion.hear(shift, event).await,
            (Message::Resend, Some(motion)) => motion.resend().await,
            (Message::Report(..) | Message::Resend, None) => return Ok(()),
        }
        if let Some(motion) = state.motion.take_if(|motion| !motion.is_busy()) {
            motion.come_to_rest();
        }
        if state.motion.is_none() {
            self.supervisor.send_message(supervisor::Message::Idle(me.get_id(), state.handled))?;
        }
        Ok(())
    }
}

impl TaskActor {
    /// The task as it now stands: adopted if its owner is dead, lapsed if its approval is overdue.
    async fn prepare<'a>(
        &self,
        me: &ActorRef<Message>,
        motion: &'a mut Option<Box<Motion>>,
        draft: Option<Draft>,
    ) -> Result<&'a mut Motion, Refusal> {
        let context = &self.context;
        let motion = match motion {
            Some(motion) => {
                if let Some(doubt) = &motion.doubt {
                    return Err(doubt.error.clone().into());
                }
                if motion.owns() {
                    return Ok(motion);
                }
                motion.checkpoint.reload(context).await?;
                motion
            }
            None => {
                let checkpoint = match draft {
                    Some(draft) => Checkpoint::of_draft(draft),
                    None => Checkpoint::load(context, self.id).await?,
                };
                motion.insert(Box::new(Motion {
                    context: context.clone(),
                    me: me.clone(),
                    workers: self.workers.clone(),
                    report: checkpoint.task.clone().into(),
                    checkpoint,
                    work: None,
                    doubt: None,
                    deferred: VecDeque::new(),
                    waiters: Vec::new(),
                }))
            }
        };
        let store = &context.ledger.store;
        // This is the task's only actor here, so a claim of this process that it does not hold is an orphan's.
        while let Some(owner) = motion.checkpoint.task.owner()
            && (owner == store.process() || !store.is_alive(owner).await?)
        {
            if motion.try_apply(Event::Restarted).await? {
                break;
            }
        }
        if motion.checkpoint.task.is_overdue(crate::now()) {
            motion.apply(Event::Ticked).await?;
        }
        Ok(motion)
    }
}

impl Motion {
    fn owns(&self) -> bool {
        self.work.is_some() && self.checkpoint.task.owner() == Some(self.context.ledger.store.process())
    }

    fn is_busy(&self) -> bool {
        self.doubt.is_some() || self.owns() || self.work.as_ref().is_some_and(Work::is_inquiring)
    }

    async fn obey(&mut self, order: Order, reply: Reply) {
        let started = match order {
            // A shutdown may already have found no task in motion, and would cut this one off.
            Order::Execute(_) if self.context.closing.is_cancelled() => Err(Refusal::ShuttingDown),
            Order::Execute(execution) => {
                let Execution { answer, mut look, slot, .. } = *execution;
                let hold = look.survey.as_mut().ok().and_then(|survey| survey.hold.take());
                let started = self.apply(Event::ExecuteAsked { answer, look }).await;
                if let (Ok(()), Some(work)) = (&started, &mut self.work) {
                    (work.slot, work.hold) = (Some(slot), hold);
                }
                started
            }
            Order::Reconcile => self.apply(Event::ReconcileAsked { by_caller: true }).await,
            Order::Await => Ok(()),
            Order::Tell(event) => {
                let told = self.apply(*event).await;
                return drop(reply.send(told.map(|()| self.report(None))));
            }
            #[cfg(feature = "fault-injection")]
            Order::Panic => std::panic::resume_unwind(Box::new("a test asked for this panic")),
        };
        match started {
            Ok(()) => self.waiters.push(reply),
            Err(refusal) => drop(reply.send(Err(refusal))),
        }
    }

    async fn hear(&mut self, shift: Uuid, event: Option<Box<Event>>) {
        let Some(work) = self.work.as_mut().filter(|work| work.shift() == shift) else { return };
        match event.map(|event| *event) {
            Some(Event::Returned { outcome, .. }) => {
                self.deferred.push_back(Event::Returned { outcome, stopped: work.stopped() })
            }
            Some(event @ Event::Inquired(_)) => {
                work.inquiry_ended();
                self.deferred.push_back(event);
            }
            Some(event) => self.deferred.push_back(event),
            None => self.work = None,
        }
        self.catch_up().await;
    }

    async fn catch_up(&mut self) {
        while self.doubt.is_none()
            && let Some(event) = self.deferred.pop_front()
        {
            let result = match event {
                // A timer that fires as its task parks or ends is no cancel of whatever the task is next.
                Event::CancelAsked | Event::Interrupted | Event::BudgetExpired | Event::Lingered if !self.owns() => {
                    Ok(())
                }
                event => self.apply(event).await,
            };
            if let Err(refusal) = result {
                self.fail_waiters(refusal);
            }
        }
    }

    /// Applies an event to the task as it stands, however often others get in first.
    async fn apply(&mut self, event: Event) -> Result<(), Refusal> {
        while !self.try_apply(event.clone()).await? {}
        Ok(())
    }

    /// False if another process wrote the task first, and the event still stands to be applied.
    async fn try_apply(&mut self, event: Event) -> Result<bool, Refusal> {
        let owned = self.owns();
        match self.checkpoint.advance(&self.context, event).await {
            Ok(step) => self.release(step),
            Err(stumble) => return self.stumble(stumble, owned),
        }
        Ok(true)
    }

    fn stumble(&mut self, stumble: Stumble, owned: bool) -> Result<bool, Refusal> {
        match stumble {
            Stumble::Refused(refusal) => Err(refusal),
            Stumble::Overtaken if !owned => Ok(false),
            // Another process took this one for dead, and what it has to say still counts.
            Stumble::Overtaken if self.checkpoint.task.awaits_word_from(self.context.ledger.store.process()) => {
                Ok(false)
            }
            // It has been settled since. Or it is an unclaimed read, and a cancel or the same read came first.
            Stumble::Overtaken => {
                let task = &self.checkpoint.task;
                if task.is_change() && task.status().is_final() && !task.ended_undispatched() {
                    tracing::warn!("task {} was settled as {} before its result came back", task.id, task.status());
                }
                self.work = None;
                self.deferred.clear();
                match self.checkpoint.task.status() {
                    Status::Cancelled => Ok(true),
                    status => Err(Refusal::NotExecutable(status)),
                }
            }
            Stumble::Forestalled => {
                self.work = None;
                self.deferred.clear();
                Err(Refusal::IdempotencyKeyConflict)
            }
            Stumble::InDoubt(doubt) => {
                let error = doubt.error.clone();
                // A claim or an outcome must be followed up. Any other commit is safe to have landed or not.
                if (owned || matches!(doubt.event, Event::ExecuteAsked { .. })) && !self.context.closing.is_cancelled()
                {
                    self.doubt = Some(doubt);
                    self.me.send_after(RESEND_AFTER, || Message::Resend);
                } else if owned {
                    self.work = None;
                }
                Err(if owned { Refusal::Unrecorded(error) } else { error.into() })
            }
        }
    }

    async fn resend(&mut self) {
        let Some(doubt) = self.doubt.take() else { return };
        let event = doubt.event.clone();
        let before = self.checkpoint.task.clone();
        let owned = self.owns();
        let claiming = matches!(event, Event::ExecuteAsked { .. });
        match self.checkpoint.resend(&self.context, *doubt).await {
            // Its caller was told that it failed, so it must not run behind their back.
            Ok(Some(step)) if claiming && step.task.owner().is_some() => {
                self.work();
                self.deferred.push_front(Event::ClaimWithdrawn { before: Box::new(before) });
            }
            Ok(Some(step)) => self.release(step),
            Ok(None) if claiming => {}
            Ok(None) => self.deferred.push_front(event),
            Err(stumble) => {
                if matches!(self.stumble(stumble, owned), Ok(false)) && owned {
                    self.deferred.push_front(event);
                }
            }
        }
        self.catch_up().await;
    }

    fn work(&mut self) -> &mut Work {
        let Self { checkpoint, context, me, workers, .. } = self;
        self.work.get_or_insert_with(|| Work::new(checkpoint.task.id, context.clone(), me.clone(), workers.clone()))
    }

    /// Acts on a step whose records are on disk.
    fn release(&mut self, step: Step) {
        self.report.output = step.output.or(self.report.output.take());
        for record in step.records {
            match record {
                Record::Receipt(receipt) => self.report.receipt = Some(*receipt),
                Record::Certificate(certificate) => self.report.certificate = Some(*certificate),
                _ => {}
            }
        }
        // A task that has parked keeps neither its slot nor its timers.
        if !self.owns() {
            self.work.take_if(|work| !work.is_inquiring());
        }
        let plan = self.checkpoint.plan.clone();
        let claimed = self.checkpoint.is_claimed();
        let time_left = step.task.time_left(crate::now());
        for command in step.commands {
            self.work().start(command, &plan, claimed, time_left);
        }
    }

    fn report(&self, output: Option<Arc<melra_core::adapter::Output>>) -> Report {
        Report {
            task: self.checkpoint.task.clone(),
            output,
            receipt: self.report.receipt.clone(),
            certificate: self.report.certificate.clone(),
        }
        .without_superseded()
    }

    fn fail_waiters(&mut self, refusal: Refusal) {
        self.waiters.drain(..).for_each(|waiter| drop(waiter.send(Err(refusal.clone()))));
    }

    fn come_to_rest(mut self) {
        let report = Report { task: self.checkpoint.task, ..self.report }.without_superseded();
        if let Some(last) = self.waiters.pop() {
            self.waiters.into_iter().for_each(|waiter| drop(waiter.send(Ok(report.clone()))));
            let _ = last.send(Ok(report));
        }
    }
}
