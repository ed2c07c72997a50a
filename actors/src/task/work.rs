//! Carries out a task's commands, outside its actor's handler. Each reports back as a message.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use melra_core::{
    adapter::{DispatchHandle, Fault, Hold, Output, Permit},
    id::TaskId,
    request::Plan,
    task::{
        machine::{Command, Event, Stop},
        records::key,
    },
    time::Timestamp,
};
use ractor::ActorRef;
use tokio::{sync::OwnedSemaphorePermit, time::sleep};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use uuid::Uuid;

use super::actor::Message;
use crate::{context::Context, ledger::missing, now};

/// A read that is over sooner than this is never claimed, and no task that is looks for a cancel from elsewhere.
const LINGER: Duration = Duration::from_millis(50);
/// How long a shutdown waits for an inquiry. The task is safely parked, and the next process asks again.
const LAST_INQUIRY: Duration = Duration::from_secs(1);
const WATCH_RETRY: Duration = Duration::from_millis(500);

/// Everything in flight for one task. Dropping it, in a panic too, tells all of it to stop.
pub(super) struct Work {
    crew: Crew,
    /// Held from the claim to the outcome.
    pub slot: Option<OwnedSemaphorePermit>,
    pub hold: Option<Hold>,
    inquiring: bool,
    _ended: DropGuard,
}

#[derive(Clone)]
struct Crew {
    /// Tells this work's reports from those of work that was abandoned.
    shift: Uuid,
    id: TaskId,
    context: Arc<Context>,
    actor: ActorRef<Message>,
    workers: TaskTracker,
    ended: CancellationToken,
    leash: CancellationToken,
    /// Why the dispatch was told to stop.
    stopped: Arc<OnceLock<Stop>>,
}

impl Work {
    pub(super) fn new(id: TaskId, context: Arc<Context>, actor: ActorRef<Message>, workers: TaskTracker) -> Self {
        let ended = CancellationToken::new();
        let leash = ended.child_token();
        let _ended = ended.clone().drop_guard();
        let crew = Crew { shift: Uuid::new_v4(), id, context, actor, workers, ended, leash, stopped: Arc::default() };
        Self { crew, slot: None, hold: None, inquiring: false, _ended }
    }

    /// Tells the dispatch to stop. That changes no record, so it works while the store does not.
    pub(super) fn stop(&self, why: Stop) {
        self.crew.stop(why);
    }

    pub(super) fn stopped(&self) -> Option<Stop> {
        self.crew.stopped.get().copied()
    }

    pub(super) fn shift(&self) -> Uuid {
        self.crew.shift
    }

    pub(super) fn is_inquiring(&self) -> bool {
        self.inquiring
    }

    pub(super) fn inquiry_ended(&mut self) {
        self.inquiring = false;
    }

    /// `time_left` is [`Task::time_left`](melra_core::task::Task::time_left).
    pub(super) fn start(&mut self, command: Command, plan: &Arc<Plan>, claimed: bool, time_left: Option<Duration>) {
        let crew = self.crew.clone();
        let plan = plan.clone();
        match command {
            Command::StartBudget(budget) => self.crew.spawn(crew.keep_time(time_left.unwrap_or(budget), claimed)),
            Command::Dispatch { permit, attempt, after } => {
                // Not dropped when the work ends: whoever restarts the task waits for this to return.
                let deadline = time_left.map(|left| now().plus_ms(left.as_millis() as u64));
                self.crew.workers.spawn(crew.dispatch(permit, attempt, after, deadline));
            }
            Command::Stop(why) => self.stop(why),
            Command::Verify(output) => self.crew.spawn(crew.verify(plan, output)),
            Command::Inquire if self.inquiring => {}
            Command::Inquire => {
                self.inquiring = true;
                self.crew.spawn(crew.inquire(plan));
            }
        }
    }
}

impl Crew {
    /// For work that changes nothing, and so can be dropped at any point.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let crew = self.clone();
        let work = std::panic::AssertUnwindSafe(work);
        self.workers.spawn(async move {
            if let Some(Err(_)) = crew.ended.run_until_cancelled(futures::FutureExt::catch_unwind(work)).await {
                let _ = crew.actor.send_message(Message::WorkerPanicked);
            }
        });
    }

    fn report(&self, event: Option<Event>) {
        let _ = self.actor.send_message(Message::Report(self.shift, event.map(Box::new)));
    }

    fn stop(&self, why: Stop) {
        self.stopped.get_or_init(|| why);
        self.leash.cancel();
    }

    /// Stops the dispatch itself before it reports, because the actor may be waiting for a commit.
    async fn keep_time(self, budget: Duration, claimed: bool) {
        let budget = async {
            sleep(budget).await;
            self.stop(Stop::OutOfTime);
            self.report(Some(Event::BudgetExpired));
        };
        let marked = async {
            sleep(LINGER).await;
            if !claimed {
                self.report(Some(Event::Lingered));
            }
            while self.context.ledger.store.watch(&key::cancel(self.id), None).await.is_err() {
                sleep(WATCH_RETRY).await;
            }
        };
        let cancel = async {
            let (why, event) = match self.context.interrupted.run_until_cancelled(marked).await {
                Some(()) => (Stop::Cancelled, Event::CancelAsked),
                None => (Stop::Interrupted, Event::Interrupted),
            };
            self.stop(why);
            self.report(Some(event));
        };
        let cut_off = async {
            self.context.ledger.store.lost().await;
            self.report(Some(Event::CutOff));
        };
        tokio::join!(budget, cancel, cut_off);
    }

    async fn dispatch(self, permit: Permit, attempt: u32, after: Duration, deadline: Option<Timestamp>) {
        let stop = self.leash.clone();
        let presence = TaskTracker::new();
        let paused = after.is_zero() || stop.run_until_cancelled(sleep(after)).await.is_some();
        let too_late = deadline.and_then(|deadline| self.too_late(deadline));
        let sends = paused && too_late.is_none();
        too_late.into_iter().for_each(|why| self.report(Some(why)));
        let leash = DispatchHandle::new(stop, presence.token());
        let confinement = leash.recorded();
        let outcome = match sends.then_some(leash) {
            Some(leash) => self.context.adapters.dispatch(permit, leash).await,
            None => Err(Fault::Stopped),
        };
        // Never look for an effect that could still land.
        presence.close();
        presence.wait().await;
        if let Some(confinement) = confinement.get() {
            self.report(Some(Event::Confined(confinement.clone())));
        }
        let outcome = outcome.map(|output| Arc::new(output.of_attempt(attempt)));
        self.report(Some(Event::Returned { outcome, stopped: None }));
    }

    /// In a fleet, why nothing may be sent any more. A process that was suspended may not know yet that it is lost.
    fn too_late(&self, deadline: Timestamp) -> Option<Event> {
        let lost = futures::FutureExt::now_or_never(self.context.ledger.store.lost());
        lost.map(|()| Event::Interrupted).or((now() >= deadline).then_some(Event::BudgetExpired))
    }

    async fn verify(self, plan: Arc<Plan>, output: Option<Arc<Output>>) {
        let output = match output {
            Some(output) => output,
            None => match self
                .context
                .ledger
                .result(self.id)
                .await
                .and_then(|result| result.ok_or_else(|| missing(&key::result(self.id))))
            {
                Ok(output) => Arc::new(output),
                Err(error) => {
                    tracing::warn!("task {} cannot be verified yet: {error}", self.id);
                    return self.report(None);
                }
            },
        };
        let proof = self.context.verify(&plan, &output.result).await;
        self.report(Some(Event::Verified { output, proof }));
    }

    async fn inquire(self, plan: Arc<Plan>) {
        let too_late = async {
            self.context.closing.cancelled().await;
            sleep(LAST_INQUIRY).await;
        };
        tokio::select! {
            inquiry = self.context.inquire(self.id, &plan) => self.report(Some(Event::Inquired(inquiry))),
            () = too_late => self.report(None),
        }
    }
}
