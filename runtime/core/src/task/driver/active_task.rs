//! A task that is in memory: how it handles orders and workers' reports, and what it does when a commit fails.
//!
//! A claim is the record that one process, the task's owner, has won the right to dispatch the task. Workers run beside
//! the driver, and dispatch, verify and time the task.

use std::{collections::VecDeque, time::Duration};

use uuid::Uuid;

use super::{
    checkpoint::{Checkpoint, CommitError, CommitOutcome, UnconfirmedCommit},
    host::{TaskHost, Workers},
    message::{Execution, Order},
};
use crate::{
    adapter::Hold,
    refusal::Refusal,
    task::{
        Status,
        machine::{Command, Event, Record, StopReason, Transition},
        report::Report,
    },
};

const RESEND_DELAY: Duration = Duration::from_millis(500);

/// A task's state, from the first order that it gets until it has nothing left in flight.
pub(super) struct ActiveTask<H: TaskHost> {
    checkpoint: Checkpoint,
    work: Option<Work<H>>,
    /// A commit that must be resent. While there is one, orders are refused and workers' events wait.
    unconfirmed: Option<Box<UnconfirmedCommit>>,
    /// The workers' events that have not been applied yet, oldest first.
    pending_events: VecDeque<Event>,
    /// The output, receipt and certificate that the transitions so far have produced.
    report: Report,
    /// The callers who get a reply once the task is no longer active.
    waiters: Vec<H::Reply>,
}

/// Everything in flight for one task. Dropping it, in a panic too, releases what it holds and stops its workers.
struct Work<H: TaskHost> {
    /// See [`Execution::slot`].
    slot: Option<H::Slot>,
    /// What the adapter took before the claim and needs kept until the outcome is recorded, such as a lock on a path.
    hold: Option<Hold>,
    /// Whether a worker is checking if the task's effect happened.
    is_reconciling: bool,
    workers: H::Workers,
}

/// The result of one attempt to apply an event.
#[derive(PartialEq, Eq)]
enum Attempt {
    /// The event needs no further attempt.
    Done,
    /// Another process wrote the task first, and the event must be applied to what it wrote.
    Retry,
}

impl<H: TaskHost> ActiveTask<H> {
    pub(super) fn new(checkpoint: Checkpoint) -> Self {
        Self {
            report: checkpoint.task.clone().into(),
            checkpoint,
            work: None,
            unconfirmed: None,
            pending_events: VecDeque::new(),
            waiters: Vec::new(),
        }
    }

    /// Whether this driver has claimed the task and is working on it.
    fn is_owner(&self, host: &H) -> bool {
        self.work.is_some() && self.checkpoint.task.owner() == Some(host.process())
    }

    /// Whether a worker's report or a resend is still to come.
    pub(super) fn is_busy(&self, host: &H) -> bool {
        let is_reconciling = self.work.as_ref().is_some_and(|work| work.is_reconciling);
        self.unconfirmed.is_some() || self.is_owner(host) || is_reconciling
    }

    /// Prepares for another order. Fails while a commit is unconfirmed, because the task's state is then unknown.
    pub(super) async fn refresh(&mut self, host: &H) -> Result<(), Refusal> {
        if let Some(unconfirmed) = &self.unconfirmed {
            return Err(unconfirmed.error.clone().into());
        }
        if self.is_owner(host) {
            return Ok(());
        }
        self.checkpoint.reload(host).await?;
        self.adopt_or_expire(host).await
    }

    /// Adopts the task if nobody is working on its claim, and expires it if its deadline has passed.
    pub(super) async fn adopt_or_expire(&mut self, host: &H) -> Result<(), Refusal> {
        // This is the task's only driver in this process, so a claim in this process's name has been abandoned too.
        while let Some(owner) = self.checkpoint.task.owner()
            && (owner == host.process() || !host.is_alive(owner).await?)
        {
            if let Some(changes) = Box::pin(host.record_abandoned_command(&self.checkpoint.task)).await {
                Box::pin(self.apply(host, Event::ChangesRecorded(Box::new(changes)))).await?;
            }
            if Box::pin(self.try_apply(host, Event::Restarted)).await? == Attempt::Done {
                break;
            }
        }

        if self.checkpoint.task.is_overdue(host.now()) {
            Box::pin(self.apply(host, Event::Ticked)).await?;
        }
        Ok(())
    }

    /// Stops the workers directly. No order can be applied while a commit is unconfirmed, but a cancel must still work.
    pub(super) fn cancel_work_if_commit_unconfirmed(&self) {
        if self.unconfirmed.is_some()
            && let Some(work) = &self.work
        {
            work.workers.stop(StopReason::Cancelled);
        }
    }

    /// Applies an order. A refusal or an [`Order::Apply`] is answered at once, and any other caller becomes a waiter.
    pub(super) async fn handle_order(&mut self, host: &H, order: Order<H::Slot>, reply: H::Reply) {
        let started = match order {
            Order::Execute(execution) => self.execute(host, execution).await,
            Order::Reconcile => self.apply(host, Event::ReconcileAsked { by_caller: true }).await,
            Order::Await => Ok(()),
            Order::Apply(event) | Order::ApplyToDraft(_, event) => {
                let applied = self.apply(host, *event).await;
                host.reply(reply, applied.map(|()| self.report_without_output()));
                return;
            }
        };

        match started {
            Ok(()) => self.waiters.push(reply),
            Err(refusal) => host.reply(reply, Err(refusal)),
        }
    }

    async fn execute(&mut self, host: &H, execution: Box<Execution<H::Slot>>) -> Result<(), Refusal> {
        // A shutdown may already have found no active task, and would then cut this one off.
        if host.is_closing() {
            return Err(Refusal::ShuttingDown);
        }

        let Execution { answer, look: observation, slot, .. } = *execution;
        // The survey keeps its own reference until the claim is decided, because its findings travel in the hold.
        let hold = observation.survey.as_ref().ok().and_then(|survey| survey.hold.clone());
        self.apply(host, Event::ExecuteAsked { answer, observation }).await?;

        if let Some(work) = &mut self.work {
            work.slot = Some(slot);
            work.hold = hold;
        }
        Ok(())
    }

    /// Handles what a worker reported. `event` is `None` if the worker gave up.
    pub(super) async fn handle_worker_report(&mut self, host: &H, generation: Uuid, event: Option<Event>) {
        let Some(work) = &mut self.work else { return };
        // A report from workers that this driver has abandoned changes nothing.
        if work.workers.generation() != generation {
            return;
        }

        match event {
            // The group of workers keeps the reason for which the dispatch was told to stop, so it is filled in here.
            Some(Event::Returned { outcome, .. }) => {
                self.pending_events.push_back(Event::Returned { outcome, stopped: work.workers.stop_reason() });
            }
            Some(event @ Event::ReconciliationObserved(_)) => {
                work.is_reconciling = false;
                self.pending_events.push_back(event);
            }
            Some(event) => self.pending_events.push_back(event),
            None => self.work = None,
        }
        self.apply_pending_events(host).await;
    }

    /// Applies the workers' events in order, until none is left or a commit is unconfirmed.
    async fn apply_pending_events(&mut self, host: &H) {
        while self.unconfirmed.is_none()
            && let Some(event) = self.pending_events.pop_front()
        {
            // A timer or a request to stop that arrives just as the dispatch ends must not act on the next phase.
            let is_timer_or_stop =
                matches!(event, Event::CancelAsked | Event::Interrupted | Event::BudgetExpired | Event::ReadRanLong);
            if is_timer_or_stop && !self.is_owner(host) {
                continue;
            }

            if let Err(refusal) = self.apply(host, event).await {
                for waiter in self.waiters.drain(..) {
                    host.reply(waiter, Err(refusal.clone()));
                }
            }
        }
    }

    /// Applies an event to the task, however often other processes write it first.
    async fn apply(&mut self, host: &H, event: Event) -> Result<(), Refusal> {
        while self.try_apply(host, event.clone()).await? == Attempt::Retry {}
        Ok(())
    }

    async fn try_apply(&mut self, host: &H, event: Event) -> Result<Attempt, Refusal> {
        let was_owner = self.is_owner(host);
        match self.checkpoint.advance(host, event).await {
            Ok(transition) => {
                self.act_on(host, transition);
                Ok(Attempt::Done)
            }
            Err(error) => self.handle_commit_error(host, error, was_owner),
        }
    }

    /// Decides whether a failed commit is retried, dropped or refused.
    ///
    /// `was_owner` is what [`Self::is_owner`] said before the commit was sent.
    fn handle_commit_error(&mut self, host: &H, error: CommitError, was_owner: bool) -> Result<Attempt, Refusal> {
        match error {
            CommitError::Refused(refusal) => Err(refusal),
            CommitError::VersionConflict if was_owner => self.handle_lost_ownership(host),
            CommitError::VersionConflict => Ok(Attempt::Retry),
            CommitError::KeyTaken => {
                self.abandon_work();
                Err(Refusal::IdempotencyKeyConflict)
            }
            CommitError::Unconfirmed(unconfirmed) => Err(self.handle_unconfirmed(host, unconfirmed, was_owner)),
        }
    }

    /// Handles the case that another process wrote the task while this driver was working on it.
    fn handle_lost_ownership(&mut self, host: &H) -> Result<Attempt, Refusal> {
        let task = &self.checkpoint.task;
        // The other process took this one for dead, so this one's result still counts.
        if task.accepts_late_result_from(host.process()) {
            return Ok(Attempt::Retry);
        }

        // Another process ended or cancelled the task first, or ran the same read, so this driver's result is dropped.
        let status = task.status();
        if task.is_change() && status.is_final() && !task.ended_undispatched() {
            host.warn_result_came_too_late(task);
        }
        self.abandon_work();
        if status == Status::Cancelled { Ok(Attempt::Done) } else { Err(Refusal::NotExecutable(status)) }
    }

    /// Arranges for an unconfirmed commit to be resent if that matters, and returns the error for the caller.
    fn handle_unconfirmed(&mut self, host: &H, unconfirmed: Box<UnconfirmedCommit>, was_owner: bool) -> Refusal {
        let error = unconfirmed.error.clone();

        // A claim or an outcome must be followed up. Any other commit is safe whether it landed or not.
        let is_claim = matches!(unconfirmed.event, Event::ExecuteAsked { .. });
        if (was_owner || is_claim) && !host.is_closing() {
            self.unconfirmed = Some(unconfirmed);
            host.schedule_resend(RESEND_DELAY);
        } else if was_owner {
            // The process is shutting down, so the task is left to the next process's recovery.
            self.work = None;
        }

        if was_owner { Refusal::Unrecorded(error) } else { error.into() }
    }

    fn abandon_work(&mut self) {
        self.work = None;
        self.pending_events.clear();
    }

    /// Sends the unconfirmed commit again, and then catches up on the events that waited for it.
    pub(super) async fn resend(&mut self, host: &H) {
        let Some(unconfirmed) = self.unconfirmed.take() else { return };
        let event = unconfirmed.event.clone();
        let before = self.checkpoint.task.clone();
        let was_owner = self.is_owner(host);
        let is_claim = matches!(event, Event::ExecuteAsked { .. });

        match self.checkpoint.resend(host, *unconfirmed).await {
            // The caller was told that the execute failed, so the task must not run after all.
            Ok(CommitOutcome::Landed(transition)) if is_claim && transition.task.owner().is_some() => {
                // Having work makes this driver the owner, so the withdrawal is resent too if it is unconfirmed.
                self.ensure_work(host);
                self.pending_events.push_front(Event::ClaimWithdrawn { before: Box::new(before) });
            }
            Ok(CommitOutcome::Landed(transition)) => self.act_on(host, transition),
            // The claim did not land, and its caller already has an error, so it is not tried again.
            Ok(CommitOutcome::SharedRecordChanged) if is_claim => {}
            Ok(CommitOutcome::SharedRecordChanged) => self.pending_events.push_front(event),
            Err(error) => {
                let attempt = self.handle_commit_error(host, error, was_owner);
                if was_owner && attempt == Ok(Attempt::Retry) {
                    self.pending_events.push_front(event);
                }
            }
        }
        self.apply_pending_events(host).await;
    }

    fn ensure_work(&mut self, host: &H) -> &mut Work<H> {
        self.work.get_or_insert_with(|| Work {
            slot: None,
            hold: None,
            is_reconciling: false,
            workers: host.new_workers(),
        })
    }

    /// Acts on a transition whose records are on disk: keeps its results, drops finished work, and starts its commands.
    fn act_on(&mut self, host: &H, transition: Transition) {
        if transition.output.is_some() {
            self.report.output = transition.output;
        }
        for record in transition.records {
            match record {
                Record::Receipt(receipt) => self.report.receipt = Some(*receipt),
                Record::Certificate(certificate) => self.report.certificate = Some(*certificate),
                _ => {}
            }
        }

        // A task that has ended or requires recovery keeps neither its slot nor its timers.
        if !self.is_owner(host) {
            self.work.take_if(|work| !work.is_reconciling);
        }

        let plan = self.checkpoint.plan.clone();
        let is_claimed = self.checkpoint.is_claimed();
        let time_left = transition.task.time_left(host.now());
        for command in transition.commands {
            let work = self.ensure_work(host);
            if matches!(command, Command::Reconcile) {
                // One reconciliation at a time answers everyone who asks for it.
                if work.is_reconciling {
                    continue;
                }
                work.is_reconciling = true;
            }
            work.workers.start(command, &plan, is_claimed, time_left);
        }
    }

    /// The reply to [`Order::Apply`]. The exact output is only for those who wait for the outcome.
    fn report_without_output(&self) -> Report {
        let report = Report {
            task: self.checkpoint.task.clone(),
            output: None,
            receipt: self.report.receipt.clone(),
            certificate: self.report.certificate.clone(),
        };
        report.without_superseded()
    }

    /// Gives every waiter the final report.
    pub(super) fn reply_and_release(mut self, host: &H) {
        // The last waiter, who is usually the only one, gets the report without a copy.
        let Some(last_waiter) = self.waiters.pop() else { return };
        let report = Report { task: self.checkpoint.task, ..self.report }.without_superseded();
        for waiter in self.waiters {
            host.reply(waiter, Ok(report.clone()));
        }
        host.reply(last_waiter, Ok(report));
    }
}
