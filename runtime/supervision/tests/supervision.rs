//! The handles against real actors, on a paused clock.
#![allow(clippy::unwrap_used, clippy::panic, reason = "clippy.toml lifts these only inside #[test] functions")]

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use melra_supervision::{Backoff, CallError, ChildSpec, Exit, Parent, StartMode, Supervised, Temporary};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::{sync::oneshot, time::Instant};

/// An actor that counts its starts, and does as each message tells it.
#[derive(Clone, Default)]
struct TestActor {
    starts: Arc<AtomicU32>,
}

enum Command {
    /// Replies with the number of starts so far.
    CountStarts(oneshot::Sender<u32>),
    /// Replies with a receiver that closes when the actor's state is dropped.
    WatchState(oneshot::Sender<oneshot::Receiver<()>>),
    Fail(#[expect(dead_code, reason = "it is dropped unanswered")] oneshot::Sender<()>),
    Panic(#[expect(dead_code, reason = "it is dropped unanswered")] oneshot::Sender<()>),
}

impl Actor for TestActor {
    type Msg = Command;
    type State = Vec<oneshot::Sender<()>>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Command>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        self.starts.fetch_add(1, SeqCst);
        Ok(Vec::new())
    }

    async fn handle(
        &self,
        _: ActorRef<Command>,
        command: Command,
        watchers: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match command {
            Command::CountStarts(reply) => reply.send(self.starts.load(SeqCst)).unwrap(),
            Command::WatchState(reply) => {
                let (sender, receiver) = oneshot::channel();
                watchers.push(sender);
                reply.send(receiver).unwrap();
            }
            Command::Fail(_) => return Err("told to fail".into()),
            Command::Panic(_) => panic!("told to panic"),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Command>,
        _: SupervisionEvent,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

fn supervise(parent: Parent, actor: &TestActor) -> Supervised<Command> {
    let spec = ChildSpec { name: "the test actor".into(), start: StartMode::OnDemand, backoff: Backoff::INTERNAL };
    let actor = actor.clone();
    Supervised::new(parent, spec, move || actor.clone())
}

fn failed() -> Exit {
    Exit::Failed("told to fail".into())
}

#[tokio::test(start_paused = true)]
async fn an_actor_starts_on_demand_and_a_message_that_crashed_it_is_not_sent_again() {
    let actor = TestActor::default();
    let supervised = supervise(Parent::default(), &actor);
    assert!(!supervised.is_running());
    assert_eq!(supervised.call(Command::CountStarts).await, Ok(1));

    let panicked = Exit::Failed("told to panic".into());
    assert_eq!(supervised.call(Command::Panic).await, Err(CallError::Unanswered(panicked)));
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(actor.starts.load(SeqCst), 1);
    assert_eq!(supervised.call(Command::CountStarts).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn callers_wait_out_short_pauses_and_are_refused_during_the_long_one() {
    let supervised = supervise(Parent::default(), &TestActor::default());
    for _ in 0..6 {
        assert_eq!(supervised.call(Command::Fail).await, Err(CallError::Unanswered(failed())));
    }
    let remaining = Duration::from_secs(30);
    assert_eq!(supervised.call(Command::CountStarts).await, Err(CallError::Paused { last_exit: failed(), remaining }));
    tokio::time::sleep(remaining).await;
    assert_eq!(supervised.call(Command::CountStarts).await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_did_useful_work_gets_the_shortest_pause() {
    let supervised = supervise(Parent::default(), &TestActor::default());
    let start = Instant::now();
    for _ in 0..10 {
        supervised.call(Command::CountStarts).await.unwrap();
        supervised.mark_healthy();
        assert_eq!(supervised.call(Command::Fail).await, Err(CallError::Unanswered(failed())));
    }
    assert_eq!(start.elapsed(), Duration::from_millis(9 * 5));
}

#[tokio::test(start_paused = true)]
async fn closing_or_dropping_a_handle_ends_its_actor() {
    let closed = supervise(Parent::default(), &TestActor::default());
    let state = closed.call(Command::WatchState).await.unwrap();
    closed.close().await;
    assert!(state.await.is_err());
    assert_eq!(closed.call(Command::CountStarts).await, Err(CallError::Closed));

    let dropped = supervise(Parent::default(), &TestActor::default());
    let state = dropped.call(Command::WatchState).await.unwrap();
    drop(dropped);
    assert!(state.await.is_err());
}

#[tokio::test(start_paused = true)]
async fn children_end_with_their_parent_and_a_temporary_child_ends_alone() {
    let (parent_actor, _) = Actor::spawn(None, TestActor::default(), ()).await.unwrap();
    let parent = Parent::scope(parent_actor.get_cell(), Parent::current);
    let supervised = supervise(parent.clone(), &TestActor::default());
    let crashing = Temporary::spawn(&parent, TestActor::default(), ()).await.unwrap();
    let sibling = Temporary::spawn(&parent, TestActor::default(), ()).await.unwrap();

    assert!(matches!(crashing.call(Command::Panic).await, Err(CallError::Unanswered(_))));
    crashing.close().await;
    assert_eq!(crashing.call(Command::CountStarts).await, Err(CallError::Closed));
    let states = [supervised.call(Command::WatchState).await, sibling.call(Command::WatchState).await];

    parent_actor.kill();
    for state in states {
        assert!(state.unwrap().await.is_err());
    }
    assert_eq!(supervised.call(Command::CountStarts).await, Err(CallError::Closed));
}
