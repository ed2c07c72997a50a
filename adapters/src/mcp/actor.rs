//! The actor for one connection to an upstream server. It exits when the connection ends, and its supervisor starts
//! another when the server is next needed.

use std::{future::pending, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::{
    sync::DropGuard,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    connector::{Connection, Connector},
    session::Session,
};

/// How long a server that has closed the connection is given to exit, so that an error can say how it exited.
const EXIT_TIMEOUT: Duration = Duration::from_millis(50);
/// How long the calls in flight may still take once a server is to be replaced.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a server that is reached over HTTP is given to close its session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Hands the session with one upstream server to callers. They then use it directly, so calls run concurrently.
#[derive(Clone)]
pub(super) struct UpstreamActor {
    pub server_name: String,
    pub connector: Arc<Connector>,
    /// Tracks the Tokio tasks that hold a connection, so that the adapter can wait until every server is gone.
    pub connection_tasks: TaskTracker,
}

pub(super) enum UpstreamMessage {
    /// A caller asks for the session.
    GetSession(oneshot::Sender<Arc<Session>>),
    /// The handshake is complete. Dropping `retire_on_drop` ends the connection.
    Connected { session: Arc<Session>, retire_on_drop: DropGuard },
    /// The server could not be started or reached, for this reason.
    ConnectFailed(String),
    /// The connection has ended for this reason, and none of the server's processes is left.
    Disconnected(String),
}

#[derive(Default)]
pub(super) struct UpstreamState {
    has_begun_connecting: bool,
    /// The session, with a drop guard that ends its connection when this actor ends, even if the actor is killed.
    session: Option<(Arc<Session>, DropGuard)>,
    /// The callers that came while there was no usable session. They get the session, or learn that this actor exited.
    waiting_callers: Vec<oneshot::Sender<Arc<Session>>>,
}

impl Actor for UpstreamActor {
    type Msg = UpstreamMessage;
    type State = UpstreamState;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<UpstreamMessage>, (): ()) -> Result<UpstreamState, ActorProcessingErr> {
        Ok(UpstreamState::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<UpstreamMessage>,
        message: UpstreamMessage,
        state: &mut UpstreamState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            UpstreamMessage::GetSession(caller) => match &state.session {
                Some((session, _)) if !session.retired.is_cancelled() => {
                    // A caller that has gone needs no reply.
                    let _ = caller.send(session.clone());
                }
                _ => {
                    state.waiting_callers.retain(|waiting| !waiting.is_closed());
                    state.waiting_callers.push(caller);
                    // Connecting begins only now, so that the first caller is sure to learn how it went.
                    if !state.has_begun_connecting {
                        state.has_begun_connecting = true;
                        self.begin_connecting(myself);
                    }
                }
            },
            UpstreamMessage::Connected { session, retire_on_drop } => {
                for caller in state.waiting_callers.drain(..) {
                    let _ = caller.send(session.clone());
                }
                state.session = Some((session, retire_on_drop));
            }
            UpstreamMessage::ConnectFailed(reason) => {
                self.log_down(&reason);
                return Err(reason.into());
            }
            UpstreamMessage::Disconnected(reason) => {
                self.log_down(&reason);
                myself.stop(Some(reason));
            }
        }
        Ok(())
    }
}

impl UpstreamActor {
    fn begin_connecting(&self, myself: ActorRef<UpstreamMessage>) {
        // This Tokio task is not aborted with the actor. An unanswered change could still take effect until the
        // server's processes have ended, and this task is what waits for that.
        self.connection_tasks.spawn(self.clone().run_connection(myself));
    }

    /// Connects, keeps the connection until it ends, and tells `actor` how it ended.
    async fn run_connection(self, actor: ActorRef<UpstreamMessage>) {
        let connect_and_serve = async {
            match self.connector.connect().await {
                Ok(connection) => UpstreamMessage::Disconnected(self.serve(connection, &actor).await),
                Err(reason) => UpstreamMessage::ConnectFailed(reason),
            }
        };
        let outcome = AssertUnwindSafe(Box::pin(connect_and_serve)).catch_unwind().await;
        let message = outcome.unwrap_or_else(|_| UpstreamMessage::ConnectFailed("its client panicked".into()));
        // This fails only if the actor has ended already.
        let _ = actor.send_message(message);
    }

    /// Gives `actor` a session on `connection`. Returns why the connection ended, once no process of it is left.
    async fn serve(&self, connection: Connection, actor: &ActorRef<UpstreamMessage>) -> String {
        let Connection { client, process } = connection;
        let session = Arc::new(Session::new(self.server_name.clone(), client.peer().clone()));
        // These drop guards mark the session as retired and as gone on every way out, including a panic.
        let _mark_retired = session.retired.clone().drop_guard();
        let _mark_gone = session.gone.clone().drop_guard();
        let listen = self.connector.client.clone().listen_for_tool_changes(client.peer().clone());
        let _listener = AbortOnDropHandle::new(tokio::spawn(listen));

        // If the actor has ended, the message is dropped, and its guard retires the session.
        let retire_on_drop = session.retired.clone().drop_guard();
        let _ = actor.send_message(UpstreamMessage::Connected { session: session.clone(), retire_on_drop });

        let hang_up = client.cancellation_token();
        let mut connection_closed = pin!(client.waiting().fuse());
        let mut process_exited = pin!(async {
            match &process {
                Some(process) => process.wait_for_end().await,
                None => pending().await,
            }
        });
        let mut is_closed = false;
        let reason = tokio::select! {
            biased;
            reason = &mut process_exited => reason,
            _ = &mut connection_closed => {
                is_closed = true;
                session.retired.cancel();
                timeout(EXIT_TIMEOUT, process_exited).await.unwrap_or_else(|_| "it closed the connection".into())
            }
            () = self.connector.closing.cancelled() => "MELRA is shutting down".into(),
            () = session.retired.cancelled() => "it left a request without a usable answer".into(),
        };

        session.retired.cancel();
        session.calls.close();
        // This wait applies after an exit too, because the last answers may still be in the pipe.
        let _ = timeout(DRAIN_TIMEOUT, session.calls.wait()).await;
        hang_up.cancel();
        if let Some(process) = &process {
            process.stop().await;
        } else if !is_closed {
            let _ = timeout(CLOSE_TIMEOUT, connection_closed).await;
        }
        reason
    }

    fn log_down(&self, reason: &str) {
        if !self.connector.closing.is_cancelled() {
            tracing::warn!("the MCP server {} is down: {reason}", self.server_name);
        }
    }
}
