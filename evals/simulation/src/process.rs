//! Simulated processes and their scheduler.
//!
//! A process's jobs are futures. They are polled in the order of a simulated clock, and a crash drops them.

use std::{
    future::{pending, poll_fn},
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll, Waker},
};

use melra_core::{id::ProcessId, time::Timestamp};

use crate::{
    job::{Job, NEVER},
    mailbox::Mailbox,
    promise::Promise,
    state::{ProcessSlot, State},
};

/// No sound schedule needs nearly this many polls, so one that reaches the limit is reported as spinning.
const MAX_POLLS: usize = 200_000;

/// A handle on one simulated process, and through it on the whole schedule's state.
#[derive(Clone)]
pub(crate) struct Process {
    /// The lock is never contended. It is there because the product's host traits require `Sync`.
    state: Arc<Mutex<State>>,
    /// The process's position among the state's slots.
    pub slot: usize,
}

impl Process {
    /// The process in the first slot of a new schedule.
    pub(crate) fn first(state: State) -> Self {
        Self { state: Arc::new(Mutex::new(state)), slot: 0 }
    }

    /// Draws one of the schedule's processes, which may be this one.
    pub(crate) fn draw_process(&self) -> Self {
        let slot = self.with_state(|state| state.rng.index(state.slots.len()));
        Self { state: self.state.clone(), slot }
    }

    /// Gives `visit` the schedule's state. `visit` must not call back into a process, which would deadlock.
    pub(crate) fn with_state<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        visit(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn id(&self) -> ProcessId {
        self.with_state(|state| state.slots[self.slot].id)
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.with_state(|state| state.now)
    }

    /// Starts a job that dies with this process.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let future = Box::pin(work);
        let job = Job { slot: self.slot, wake_at: self.now(), awaits_notification: false, has_begun: true, future };
        self.with_state(|state| state.new_jobs.push(job));
    }

    /// Has a call from outside arrive at `arrival`, at whichever process is in this slot by then.
    pub(crate) fn schedule_call(&self, arrival: Timestamp, call: impl Future<Output = ()> + Send + 'static) {
        let future = Box::pin(call);
        let job = Job { slot: self.slot, wake_at: arrival, awaits_notification: false, has_begun: false, future };
        self.with_state(|state| state.new_jobs.push(job));
    }

    pub(crate) async fn wait_until(&self, deadline: Timestamp) {
        poll_fn(|context| {
            self.with_state(|state| {
                if state.now >= deadline && !state.poll_requests.crashed {
                    return Poll::Ready(());
                }
                request_wake(state, context, deadline)
            })
        })
        .await;
    }

    /// Waits until `condition` gives a value, or returns `None` at `deadline`.
    ///
    /// Whoever makes the condition true must be in the same process, and call [`State::notify`].
    pub(crate) async fn wait_for<T>(
        &self,
        deadline: Timestamp,
        mut condition: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        poll_fn(|context| {
            self.with_state(|state| {
                if !state.poll_requests.crashed {
                    let value = condition(state);
                    if value.is_some() || state.now >= deadline {
                        return Poll::Ready(value);
                    }
                }
                state.poll_requests.awaits_notification = true;
                request_wake(state, context, deadline)
            })
        })
        .await
    }

    pub(crate) async fn sleep_ms(&self, ms: u64) {
        self.wait_until(self.now().plus_ms(ms)).await;
    }

    /// Waits for as long as a message takes, in which time other jobs can get ahead.
    pub(crate) async fn message_delay(&self) {
        self.wait_until(self.with_state(State::draw_arrival_time)).await;
    }

    /// Puts a message in a mailbox of this process, and wakes its receiver.
    pub(crate) fn post<T>(&self, mailbox: &Mailbox<T>, message: T) {
        mailbox.push(message);
        self.with_state(State::notify);
    }

    /// Waits for the next message in a mailbox.
    pub(crate) async fn receive<T>(&self, mailbox: &Mailbox<T>) -> T {
        match self.wait_for(NEVER, |_| mailbox.pop()).await {
            Some(message) => message,
            // The deadline never comes, so this cannot happen.
            None => pending().await,
        }
    }

    /// Kills this process, and so never returns. `occasion` is the crash's label in the report.
    pub(crate) async fn crash(&self, occasion: &'static str) {
        self.with_state(|state| {
            state.poll_requests.crashed = true;
            state.count(("crashes", occasion));
            if state.store.steps().any(|(task, step)| step.compensates && !task.status().is_final()) {
                state.count(("crashes", "of these, during an unwind"));
            }
            state.trace(|| format!("p{} CRASHES {occasion}", self.slot));
        });
        pending().await
    }

    /// Runs the jobs of all processes until none is left.
    pub(crate) fn run_until_idle(&self) {
        let mut jobs = Vec::new();
        for _ in 0..MAX_POLLS {
            self.with_state(|state| jobs.append(&mut state.new_jobs));
            let Some(next) = (0..jobs.len()).min_by_key(|index| jobs[*index].wake_at) else { return };
            if jobs[next].wake_at == NEVER {
                return self
                    .with_state(|state| state.require(Promise::Terminates, false, || "a job waits forever".into()));
            }
            self.poll_job(&mut jobs, next);
        }
        self.with_state(|state| state.require(Promise::Terminates, false, || "the processes never fall idle".into()));
    }

    /// Moves the clock to a job's wake time, polls the job, and does what it asked of the scheduler.
    fn poll_job(&self, jobs: &mut Vec<Job>, index: usize) {
        let job = &mut jobs[index];
        let slot = job.slot;
        self.with_state(|state| state.now = state.now.max(job.wake_at));
        let polled = job.future.as_mut().poll(&mut Context::from_waker(Waker::noop()));

        let requests = self.with_state(|state| std::mem::take(&mut state.poll_requests));
        job.has_begun = true;
        job.wake_at = requests.wake_at;
        job.awaits_notification = requests.awaits_notification;
        if polled.is_ready() {
            jobs.swap_remove(index);
        }

        if requests.crashed {
            self.with_state(|state| jobs.append(&mut state.new_jobs));
            // A crash drops the process's jobs, but a call that has not arrived yet reaches its successor.
            jobs.retain(|job| job.slot != slot || !job.has_begun);
            self.with_state(|state| {
                state.slots[slot] = ProcessSlot::new(&mut state.rng);
                // Whatever the dead process's jobs asked for as they were dropped is void.
                state.poll_requests = Default::default();
            });
        } else if requests.notifies {
            let now = self.now();
            for job in jobs.iter_mut().filter(|job| job.slot == slot && job.awaits_notification) {
                job.wake_at = now;
            }
        }
    }
}

/// Asks the scheduler to poll the current job again no later than `deadline`.
fn request_wake<T>(state: &mut State, context: &Context<'_>, deadline: Timestamp) -> Poll<T> {
    state.poll_requests.wake_at = state.poll_requests.wake_at.min(deadline);
    // The scheduler ignores wakers, but a combinator within a job polls only those of its futures that were woken.
    context.waker().wake_by_ref();
    Poll::Pending
}
