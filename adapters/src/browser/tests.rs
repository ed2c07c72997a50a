//! How actions queue at the session's actor. No browser runs here: the adapter is told to attach to a port that never
//! answers, so the first action hangs and those behind it wait.

use std::{sync::Arc, time::Duration};

use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose},
    operation::Operation,
    policy::Policy,
    request::Request,
};
use melra_supervision::Parent;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinHandle, yield_now},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{BrowserAdapter, BrowserSettings, settings::AttachSettings};
use crate::{AdapterContext, GuardConfig};

/// A limit far below the ten seconds after which the hanging action would give up by itself.
const PROMPTLY: Duration = Duration::from_secs(3);

/// Stands in for the adapter's actor in the kernel.
struct ParentActor;

impl Actor for ParentActor {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

struct Fixture {
    adapter: Arc<BrowserAdapter>,
    parent: ActorRef<()>,
    silent_port: TcpListener,
}

/// A dispatch that runs in the background.
struct Dispatch {
    outcome: JoinHandle<Result<Output, Fault>>,
    stop: CancellationToken,
    /// Has a token for as long as any clone of the dispatch's handle lives.
    handles: TaskTracker,
}

fn operation(fields: Value) -> Operation {
    Request::read(json!({"goal": "test", "operation": fields})).unwrap().operation
}

impl Fixture {
    async fn new() -> Self {
        let silent_port = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", silent_port.local_addr().unwrap()).parse().unwrap();
        let mut settings = BrowserSettings::default();
        settings.attach = Some(AttachSettings { endpoint, cookie_context_index: None });

        let policy = Arc::new(Policy::built_in("/workspace".into()));
        let context = AdapterContext { policy, home: "/home".into(), policy_file: None, private: Vec::new() };
        let guard = GuardConfig { program: "/unused".into(), liveness: None };
        let (parent, _) = Actor::spawn(None, ParentActor, ()).await.unwrap();
        let adapter = Parent::scope(parent.get_cell(), || BrowserAdapter::new(context, guard, settings));
        Self { adapter: Arc::new(adapter), parent, silent_port }
    }

    /// Dispatches an action that needs a browser, and lets it get as far as the mailbox.
    async fn dispatch(&self) -> Dispatch {
        let permit = Permit::unclaimed(operation(json!({"kind": "browser", "action": "tabs"})), Survey::default());
        let stop = CancellationToken::new();
        let handles = TaskTracker::new();
        let handle = DispatchHandle::new(stop.clone(), handles.token());
        let adapter = self.adapter.clone();
        let outcome = tokio::spawn(async move { adapter.dispatch(permit, handle).await });
        yield_now().await;
        Dispatch { outcome, stop, handles }
    }

    /// Returns a dispatch that the actor is running, with the connection that it hangs on.
    async fn dispatch_and_hang(&self) -> (Dispatch, TcpStream) {
        let dispatch = self.dispatch().await;
        let (connection, _) = self.silent_port.accept().await.unwrap();
        (dispatch, connection)
    }
}

impl Dispatch {
    /// Waits until the dispatch has returned and has let go of its handle.
    async fn fault(self) -> Fault {
        let outcome = timeout(PROMPTLY, self.outcome).await.unwrap().unwrap();
        self.handles.close();
        timeout(PROMPTLY, self.handles.wait()).await.unwrap();
        outcome.unwrap_err()
    }
}

#[tokio::test]
async fn an_action_that_is_cancelled_while_it_waits_returns_at_once_and_never_runs() {
    let fixture = Fixture::new().await;
    let (running, _connection) = fixture.dispatch_and_hang().await;
    let waiting = fixture.dispatch().await;

    waiting.stop.cancel();
    assert_eq!(waiting.fault().await, Fault::Stopped);
    assert!(!running.outcome.is_finished());

    running.stop.cancel();
    assert_eq!(running.fault().await, Fault::Stopped);
    timeout(PROMPTLY, fixture.adapter.close()).await.unwrap();
    // Had the waiting action run, it would have made a second connection to the port.
    assert!(timeout(Duration::from_millis(50), fixture.silent_port.accept()).await.is_err());
}

#[tokio::test]
async fn a_survey_does_not_wait_for_an_action() {
    let fixture = Fixture::new().await;
    let press = operation(json!({"kind": "browser", "action": "press", "key": "Enter"}));
    let survey = || timeout(PROMPTLY, fixture.adapter.survey(&press, SurveyPurpose::Planning));

    let obstacle = survey().await.unwrap().unwrap().obstacle.unwrap();
    assert!(obstacle.to_string().starts_with("session_lost"), "{obstacle}");

    let _hanging = fixture.dispatch_and_hang().await;
    assert_eq!(survey().await.unwrap().unwrap().obstacle, None);
}

#[tokio::test]
async fn when_the_actor_dies_only_the_action_in_flight_is_unknown() {
    let fixture = Fixture::new().await;
    let (running, _connection) = fixture.dispatch_and_hang().await;
    let waiting = fixture.dispatch().await;

    fixture.parent.kill();
    assert_eq!(running.fault().await, Fault::Unknown("adapter_crashed:browser".into()));
    assert_eq!(waiting.fault().await, Fault::Unreachable("adapter_crashed:browser".into()));
}
