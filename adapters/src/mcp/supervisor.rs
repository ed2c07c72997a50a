//! Keeps one server: starts it when it is wanted, ends it when it fails, and pauses before the next start.

use std::{
    future::pending,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{
    client::Client,
    connection::{Connection, Route},
    error::Error,
    session::Session,
};

const QUEUE: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Also how long a server must stay up to have its failures forgotten.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A caller sits out this much of a pause, and is refused during a longer one.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How long the other calls in flight may take once a server is to be replaced.
const TIME_TO_DRAIN: Duration = Duration::from_secs(2);
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

type Caller = oneshot::Sender<Result<Arc<Session>, Error>>;

/// The way to one server's supervisor.
pub(super) struct Server {
    name: String,
    pub(super) client: Client,
    callers: mpsc::Sender<Caller>,
    /// Spares a call the trip to the supervisor while all is well.
    current: watch::Receiver<Weak<Session>>,
}

impl Server {
    pub(super) fn supervise(name: String, route: Route, supervisors: &TaskTracker) -> Self {
        let (callers, queue) = mpsc::channel(QUEUE);
        let (published, current) = watch::channel(Weak::new());
        let client = route.client.clone();
        supervisors.spawn(Supervisor { name: name.clone(), route, queue, published, failures: 0, setback: None }.run());
        Self { name, client, callers, current }
    }

    /// Starts the server if it is down. A start goes on when its caller gives up.
    pub(super) async fn session(&self) -> Result<Arc<Session>, Error> {
        if let Some(session) = self.current.borrow().upgrade().filter(|session| !session.retired.is_cancelled()) {
            return Ok(session);
        }
        let (caller, answer) = oneshot::channel();
        let _ = self.callers.send(caller).await;
        let stopped = || Error::Unavailable { server: self.name.clone(), why: "its supervisor has stopped".into() };
        answer.await.unwrap_or_else(|_| Err(stopped()))
    }
}

struct Supervisor {
    name: String,
    route: Route,
    queue: mpsc::Receiver<Caller>,
    published: watch::Sender<Weak<Session>>,
    /// In a row.
    failures: u32,
    /// Why it is down, and the earliest time for its next start.
    setback: Option<(String, Instant)>,
}

impl Supervisor {
    async fn run(mut self) {
        let closing = self.route.closing.clone();
        while let Some(Some(caller)) = closing.run_until_cancelled(self.queue.recv()).await {
            if let Some((why, until)) = &self.setback {
                let left = until.saturating_duration_since(Instant::now());
                if left > LONGEST_WAIT {
                    let _ = caller.send(Err(Error::Resting { server: self.name.clone(), why: why.clone(), left }));
                    continue;
                }
                if closing.run_until_cancelled(sleep(left)).await.is_none() {
                    return;
                }
            }
            // Boxed, so that a server which is never used costs next to nothing.
            let why = AssertUnwindSafe(Box::pin(self.live(caller))).catch_unwind().await;
            let why = why.unwrap_or_else(|_| "its client panicked".into());
            if !closing.is_cancelled() {
                tracing::warn!("the MCP server {} is down: {why}", self.name);
            }
            self.setback = Some((why, Instant::now() + pause_after(self.failures)));
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// One life of the server. Returns why it ended, once no process of it is left.
    async fn live(&mut self, first: Caller) -> String {
        let Connection { client, process } = match self.route.connect().await {
            Ok(connection) => connection,
            Err(why) => {
                let queued: Vec<_> = std::iter::from_fn(|| self.queue.try_recv().ok()).take(QUEUE).collect();
                for caller in [first].into_iter().chain(queued) {
                    let _ = caller.send(Err(Error::Unavailable { server: self.name.clone(), why: why.clone() }));
                }
                return why;
            }
        };
        let session = Arc::new(Session::new(self.name.clone(), client.peer().clone()));
        let started = Instant::now();
        let _in_a_panic_too = [&session.retired, &session.gone].map(|token| token.clone().drop_guard());
        let _listening = AbortOnDropHandle::new(tokio::spawn(self.route.client.clone().listen(client.peer().clone())));
        self.published.send_replace(Arc::downgrade(&session));
        let hang_up = client.cancellation_token();
        let mut closed = pin!(client.waiting().fuse());
        let mut exited = pin!(async {
            match &process {
                Some(process) => process.ended().await,
                None => pending().await,
            }
        });
        let mut caller = Some(first);
        let mut is_closed = false;
        let why = loop {
            let _ = caller.take().map(|caller| caller.send(Ok(session.clone())));
            tokio::select! {
                biased;
                why = &mut exited => break why,
                _ = &mut closed => {
                    is_closed = true;
                    session.retired.cancel();
                    break timeout(FIRST_PAUSE, exited).await.unwrap_or_else(|_| "it closed the connection".into());
                }
                () = self.route.closing.cancelled() => break "MELRA is shutting down".into(),
                () = session.retired.cancelled() => break "it left a request without a usable answer".into(),
                Some(next) = self.queue.recv() => caller = Some(next),
            }
        };
        session.retired.cancel();
        session.calls.close();
        // Also after an exit, as the last answers may still be in the pipe.
        let _ = timeout(TIME_TO_DRAIN, session.calls.wait()).await;
        hang_up.cancel();
        match &process {
            Some(process) => process.stop().await,
            None if is_closed => {}
            None => drop(timeout(TIME_TO_CLOSE, closed).await),
        }
        if session.proved.is_cancelled() || started.elapsed() > LONGEST_PAUSE {
            self.failures = 0;
        }
        why
    }
}

fn pause_after(earlier_failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let pauses = [0, 1, 2, 9, 10, u32::MAX].map(|failures| pause_after(failures).as_millis());
        assert_eq!(pauses, [50, 100, 200, 25_600, 30_000, 30_000]);
    }
}
