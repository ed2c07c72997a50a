//! Carries out a task's commands in the simulated world. Each worker is a job, whose report can be late or repeated.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use melra_core::{
    adapter::{Fault, Output},
    id::TaskId,
    request::Plan,
    task::{
        driver::{Message, Workers},
        machine::{Command, Event, StopReason},
        records::key,
    },
    time::Timestamp,
};
use uuid::Uuid;

use crate::{
    adapters::Response,
    catalog::{Intent, IntentKind},
    mailbox::{Mailbox, TaskMailbox},
    process::Process,
    promise::Promise,
    state::State,
};

/// How long a read runs before it is claimed, which stores it as running, as in the real kernel.
const QUICK_TASK_LIMIT_MS: u64 = 50;
/// How often a running task looks for a cancel from another process.
const CANCEL_POLL_MS: u64 = 50;
/// The second copy of a repeated report comes less than this long after the first.
const MAX_REPEAT_DELAY_MS: u64 = 60;

/// What all workers of one task actor have in common.
#[derive(Clone)]
pub(super) struct WorkerEnvironment {
    pub process: Process,
    pub task_id: TaskId,
    /// The mailbox of the actor that the workers report to.
    pub mailbox: TaskMailbox,
    /// The responses to dispatches that a planted flaw made ahead of their worker. Without the flaw there are none.
    pub premature_responses: Mailbox<Response>,
}

/// The workers of one attempt at a task. Dropping the group tells all of them to stop.
pub(super) struct SimulatedWorkers {
    worker: Arc<Worker>,
}

/// What the workers of one group share.
struct Worker {
    environment: WorkerEnvironment,
    generation: Uuid,
    /// Set when the group is dropped.
    is_abandoned: AtomicBool,
    stop_reason: OnceLock<StopReason>,
}

impl SimulatedWorkers {
    pub(super) fn new(environment: WorkerEnvironment) -> Self {
        let generation = environment.process.with_state(|state| state.rng.uuid());
        let worker = Worker { environment, generation, is_abandoned: false.into(), stop_reason: OnceLock::new() };
        Self { worker: Arc::new(worker) }
    }
}

impl Drop for SimulatedWorkers {
    fn drop(&mut self) {
        self.worker.is_abandoned.store(true, Relaxed);
    }
}

impl Workers for SimulatedWorkers {
    fn generation(&self) -> Uuid {
        self.worker.generation
    }

    fn start(&self, command: Command, plan: &Arc<Plan>, is_claimed: bool, _time_left: Option<Duration>) {
        let process = self.worker.process();
        let intent = process.with_state(|state| state.catalog.intent_named(&plan.request.goal));
        let worker = || self.worker.clone();
        match command {
            Command::StartBudget(budget) => {
                if !is_claimed {
                    process.spawn(worker().run_timer(QUICK_TASK_LIMIT_MS, Event::ReadRanLong));
                }
                process.spawn(worker().run_timer(budget.as_millis() as u64, Event::BudgetExpired));
                process.spawn(worker().watch_for_cancel());
            }
            Command::Dispatch { after, .. } => process.spawn(worker().dispatch(intent, after)),
            Command::Stop(reason) => self.stop(reason),
            Command::Verify(output) => process.spawn(worker().verify(intent, output)),
            Command::Reconcile => process.spawn(worker().reconcile(intent)),
        }
    }

    fn stop(&self, reason: StopReason) {
        self.worker.stop_reason.get_or_init(|| reason);
        self.worker.process().with_state(State::notify);
    }

    fn stop_reason(&self) -> Option<StopReason> {
        self.worker.stop_reason.get().copied()
    }
}

impl Worker {
    fn process(&self) -> &Process {
        &self.environment.process
    }

    fn report(&self, event: Event) {
        let message = Message::WorkerReported { generation: self.generation, event: Box::new(event) };
        self.process().post(&self.environment.mailbox, message);
    }

    /// Reports an event, and at times reports it once more a little later.
    async fn report_and_maybe_repeat(&self, event: Event) {
        let process = self.process();
        if process.with_state(|state| state.draw_fault("report repeated")) {
            self.report(event.clone());
            process.sleep_ms(process.with_state(|state| state.rng.below(MAX_REPEAT_DELAY_MS))).await;
        }
        self.report(event);
    }

    fn give_up(&self) {
        self.process().post(&self.environment.mailbox, Message::WorkerGaveUp { generation: self.generation });
    }

    /// Waits until `deadline`, or until the dispatch is told to stop. Returns whether it was told to stop.
    async fn wait_unless_stopped(&self, deadline: Timestamp) -> bool {
        let check_stopped = |_: &mut State| {
            let is_stopped = self.stop_reason.get().is_some() || self.is_abandoned.load(Relaxed);
            is_stopped.then_some(())
        };
        self.process().wait_for(deadline, check_stopped).await.is_some()
    }

    /// Reports `event` after a delay, even if the group has been abandoned: the driver must ignore it then.
    async fn run_timer(self: Arc<Self>, delay_ms: u64, event: Event) {
        let process = self.process();
        if process.with_state(|state| state.draw_fault("timer lost")) {
            return;
        }
        process.wait_until(process.with_state(State::draw_arrival_time).plus_ms(delay_ms)).await;
        self.report_and_maybe_repeat(event).await;
    }

    async fn watch_for_cancel(self: Arc<Self>) {
        let key = key::cancel(self.environment.task_id);
        while !self.is_abandoned.load(Relaxed) {
            self.process().sleep_ms(CANCEL_POLL_MS).await;
            if self.process().with_state(|state| state.store.entry(&key).is_some()) {
                return self.report(Event::CancelAsked);
            }
        }
    }

    async fn dispatch(self: Arc<Self>, intent: &'static Intent, delay: Duration) {
        let process = self.process();
        let Response { arrives_at, outcome } = match self.environment.premature_responses.pop() {
            Some(response) => response,
            None => self.send_unless_stopped(intent, delay).await,
        };
        // An adapter that is told to stop does not wait for its timeout.
        if self.wait_unless_stopped(arrives_at).await {
            process.wait_until(process.with_state(State::draw_arrival_time).min(arrives_at)).await;
        }

        // The state machine cannot tell the attempts of a read apart, and relies on each reporting only once.
        let may_be_retried = intent.kind == IntentKind::Read && outcome.is_err();
        let returned = Event::Returned { outcome: outcome.map(Arc::new), stopped: None };
        if may_be_retried {
            self.report(returned);
        } else {
            self.report_and_maybe_repeat(returned).await;
        }
    }

    async fn send_unless_stopped(&self, intent: &'static Intent, delay: Duration) -> Response {
        let process = self.process();
        let send_at = process.with_state(State::draw_arrival_time).plus_ms(delay.as_millis() as u64);
        if self.wait_unless_stopped(send_at).await {
            return Response { arrives_at: send_at, outcome: Err(Fault::Stopped) };
        }
        process.with_state(|state| state.dispatch(process.slot, self.environment.task_id, intent))
    }

    /// Checks the task's evidence against `output`, or against the stored result if there is none.
    async fn verify(self: Arc<Self>, intent: &'static Intent, output: Option<Arc<Output>>) {
        let process = self.process();
        process.message_delay().await;
        let Some(output) = output.or_else(|| self.read_stored_result()) else {
            process.with_state(|state| {
                state.require(Promise::Durable, false, || format!("{} lost its result", intent.name))
            });
            return self.give_up();
        };

        let proof = process.with_state(|state| state.verify(intent, &output.result));
        process.message_delay().await;
        self.report_and_maybe_repeat(Event::Verified { output, proof }).await;
    }

    fn read_stored_result(&self) -> Option<Arc<Output>> {
        let stored = self.process().with_state(|state| state.store.read(&key::result(self.environment.task_id)))?;
        Some(Arc::new(stored.value))
    }

    /// Looks for the effect of a task whose outcome is unknown.
    async fn reconcile(self: Arc<Self>, intent: &'static Intent) {
        let process = self.process();
        process.message_delay().await;
        if process.with_state(|state| state.draw_fault("inquiry lost")) {
            return self.give_up();
        }

        let observed = process.with_state(|state| state.look_for_effect(self.environment.task_id, intent));
        process.message_delay().await;
        self.report_and_maybe_repeat(Event::ReconciliationObserved(observed)).await;
    }
}
