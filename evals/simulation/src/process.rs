//! Simulated processes: their jobs are futures, polled in the order of a simulated clock and dropped by a crash.

use std::{
    future::{pending, poll_fn},
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll, Waker},
};

use melra_core::{
    store::{Commit, StoreError, Version},
    time::Timestamp,
};

use crate::{
    checks::Promise,
    rng::Rng,
    state::{Seat, State},
};

const NEVER: Timestamp = Timestamp(i64::MAX);
/// Far more than any schedule needs, so that one which spins is reported.
const MOST_POLLS: usize = 200_000;

pub(crate) struct Job {
    seat: usize,
    wake_at: Timestamp,
    /// A caller who has not yet arrived outlives a crash, and finds the seat's next process.
    begun: bool,
    future: Pin<Box<dyn Future<Output = ()> + Send>>,
}

/// The lock is never contended. It is there because a workflow's `Host` must be `Sync`.
#[derive(Clone)]
pub(crate) struct Process {
    state: Arc<Mutex<State>>,
    pub seat: usize,
}

pub(crate) struct Landed {
    pub version: Version,
    /// It had to be sent again.
    pub doubted: bool,
}

impl Process {
    pub(crate) fn first(state: State) -> Self {
        Self { state: Arc::new(Mutex::new(state)), seat: 0 }
    }

    pub(crate) fn any(&self) -> Self {
        Self { state: self.state.clone(), seat: self.with(|state| state.rng.index(state.seats.len())) }
    }

    pub(crate) fn with<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        visit(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Starts work that dies with this process.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let seat = self.seat;
        let future = Box::pin(work);
        self.with(|state| state.spawned.push(Job { seat, wake_at: state.now, begun: true, future }));
    }

    pub(crate) fn call_at(&self, wake_at: Timestamp, call: impl Future<Output = ()> + Send + 'static) {
        self.with(|state| state.spawned.push(Job { seat: self.seat, wake_at, begun: false, future: Box::pin(call) }));
    }

    pub(crate) async fn wait_until(&self, deadline: Timestamp) {
        poll_fn(|context| {
            self.with(|state| {
                if state.now >= deadline && !state.dying {
                    return Poll::Ready(());
                }
                state.wake_at = state.wake_at.min(deadline);
                // The lanes of a parallel node are polled only once woken.
                context.waker().wake_by_ref();
                Poll::Pending
            })
        })
        .await;
    }

    pub(crate) async fn wait(&self, ms: u64) {
        self.wait_until(self.with(|state| state.now.plus_ms(ms))).await;
    }

    /// The time that a message takes, in which others get ahead.
    pub(crate) async fn lag(&self) {
        self.wait_until(self.with(State::arrival)).await;
    }

    pub(crate) async fn crash(&self, when: &'static str) {
        self.with(|state| {
            state.dying = true;
            state.count(("crashes", when));
            if state.store.steps().any(|(task, step)| step.compensates && !task.status().is_final()) {
                state.count(("crashes", "of these, during an unwind"));
            }
            state.note(|| format!("p{} CRASHES {when}", self.seat));
        });
        pending().await
    }

    async fn crash_point(&self, swept: &'static str, drawn: &'static str) {
        let when = self.with(|state| {
            state.outcome.crash_points += 1;
            if state.outcome.crash_points != state.seed.crash_point {
                return state.rng.percent(state.weather.crashes).then_some(drawn);
            }
            // The schedules of a scenario share only what came before their crash.
            state.rng = Rng(state.rng.0 ^ state.seed.crash_point);
            Some(swept)
        });
        if let Some(when) = when {
            self.crash(when).await;
        }
    }

    /// Sends a commit until an answer comes.
    pub(crate) async fn commit(&self, commit: Commit) -> Result<Landed, StoreError> {
        let mut doubted = false;
        loop {
            self.lag().await;
            self.crash_point("before a commit, swept", "before a commit, at random").await;
            if !self.with(|state| state.mishap("commit lost")) {
                let version = self.with(|state| state.land(self.seat, &commit))?;
                self.crash_point("after a commit, swept", "after a commit, at random").await;
                self.lag().await;
                if !self.with(|state| state.mishap("commit landed, reply lost")) {
                    return Ok(Landed { version, doubted });
                }
            }
            doubted = true;
        }
    }

    /// Runs the jobs of all processes until none is left.
    pub(crate) fn run_all(&self) {
        let mut jobs = Vec::new();
        for _ in 0..MOST_POLLS {
            let next = self.with(|state| {
                jobs.append(&mut state.spawned);
                let next = (0..jobs.len()).min_by_key(|at| jobs[*at].wake_at)?;
                (state.now, state.wake_at) = (state.now.max(jobs[next].wake_at), NEVER);
                Some(next)
            });
            let Some(next) = next else { return };
            let seat = jobs[next].seat;
            let polled = jobs[next].future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            self.with(|state| {
                (jobs[next].begun, jobs[next].wake_at) = (true, state.wake_at);
                if polled.is_ready() {
                    jobs.swap_remove(next);
                }
                if std::mem::take(&mut state.dying) {
                    jobs.append(&mut state.spawned);
                    jobs.retain(|job| job.seat != seat || !job.begun);
                    state.seats[seat] = Seat::new(&mut state.rng);
                }
            });
        }
        self.with(|state| state.require(Promise::Rests, false, || "the processes never fall idle".into()));
    }
}
