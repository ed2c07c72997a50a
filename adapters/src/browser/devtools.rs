//! A client for the Chrome DevTools protocol: it sends calls, matches answers to them, and passes events on.
//!
//! chromiumoxide's own page API supports neither cross-origin frames nor a pipe, so only its command types and its
//! WebSocket are used. In this protocol, a "session" is the channel to one page or frame of the browser.

use std::{collections::HashMap, time::Duration};

use chromiumoxide::{
    Command, Method,
    cdp::browser_protocol::target::SessionId,
    types::{CallId, MethodId},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    error::{Error, Result},
    transport::{IncomingMessage, Transport},
};

const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends calls to the browser, or to one page or frame of it. Clones share one connection.
#[derive(Clone)]
pub(super) struct DevToolsClient {
    /// The channel is unbounded, but each call is either awaited or made in response to one event.
    calls: mpsc::UnboundedSender<OutgoingCall>,
    /// The page or frame that calls go to, or `None` for the browser itself.
    session: Option<SessionId>,
    call_timeout: Duration,
}

/// A call on its way to the Tokio task that runs the connection.
struct OutgoingCall {
    method: MethodId,
    session: Option<SessionId>,
    params: Value,
    reply: oneshot::Sender<RawAnswer>,
}

/// A call that has been sent and not yet answered.
struct OpenCall {
    session: Option<SessionId>,
    reply: oneshot::Sender<RawAnswer>,
}

type RawAnswer = Result<Box<RawValue>>;

/// The parameters of the event `Target.detachedFromTarget`, which says that a page or frame is gone.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DetachedEvent {
    pub(super) session_id: SessionId,
}

impl DevToolsClient {
    /// Starts the Tokio task that runs the connection. Dropping the returned handle closes the connection.
    ///
    /// `on_event` gets each event before any later answer is delivered.
    pub(super) fn open(
        transport: Transport,
        on_event: impl Fn(&DevToolsClient, &IncomingMessage) + Send + 'static,
    ) -> (Self, AbortOnDropHandle<()>) {
        let (calls, queue) = mpsc::unbounded_channel();
        let client = Self { calls, session: None, call_timeout: DEFAULT_CALL_TIMEOUT };
        let browser = client.clone();
        let connection = tokio::spawn(run_connection(transport, queue, move |event| on_event(&browser, event)));
        (client, AbortOnDropHandle::new(connection))
    }

    /// Returns whether the connection has ended, as it does when the browser exits.
    pub(super) fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    /// Waits until the connection has ended.
    pub(super) async fn closed(&self) {
        self.calls.closed().await;
    }

    /// Returns a client whose calls go to one page or frame.
    pub(super) fn for_session(&self, session: &SessionId) -> Self {
        Self { session: Some(session.clone()), ..self.clone() }
    }

    /// Returns a client that waits this long for the answer to each call.
    pub(super) fn with_timeout(&self, call_timeout: Duration) -> Self {
        Self { call_timeout, ..self.clone() }
    }

    pub(super) async fn call<C: Command>(&self, command: C) -> Result<C::Response> {
        self.call_as(command).await
    }

    /// Makes a call and reads its answer as `T`. If `T` has only the fields that are needed, a newer browser's changes
    /// to the others do no harm.
    pub(super) async fn call_as<T: DeserializeOwned>(&self, command: impl Method + Serialize) -> Result<T> {
        let method = command.identifier();
        let answer = match timeout(self.call_timeout, self.enqueue(command)).await {
            Ok(Ok(answer)) => answer?,
            Ok(Err(_dropped)) => return Err(Error::BrowserExited),
            Err(_elapsed) => return Err(Error::CallTimeout(method.into())),
        };
        serde_json::from_str(answer.get()).map_err(|error| Error::CallFailed(error.to_string()))
    }

    /// Sends a command whose answer does not matter.
    pub(super) fn send_unawaited(&self, command: impl Method + Serialize) {
        let _answer = self.enqueue(command);
    }

    fn enqueue(&self, command: impl Method + Serialize) -> oneshot::Receiver<RawAnswer> {
        let (reply, answer) = oneshot::channel();
        let method = command.identifier();
        let params = serde_json::to_value(command).unwrap_or_default();
        // If the browser is gone, `reply` is dropped, which tells the caller so.
        let _ = self.calls.send(OutgoingCall { method, session: self.session.clone(), params, reply });
        answer
    }
}

/// Sends the queued calls and delivers the browser's messages, until the browser is gone.
async fn run_connection(
    mut transport: Transport,
    mut queue: mpsc::UnboundedReceiver<OutgoingCall>,
    on_event: impl Fn(&IncomingMessage),
) {
    let mut open_calls: HashMap<CallId, OpenCall> = HashMap::new();
    loop {
        tokio::select! {
            Some(OutgoingCall { method, session, params, reply }) = queue.recv() => {
                let Some(id) = transport.send(method, session.clone(), params).await else { break };
                // Calls that nobody waits for any more are forgotten, since some are never answered.
                open_calls.retain(|_, call| !call.reply.is_closed());
                open_calls.insert(id, OpenCall { session, reply });
            }
            message = transport.receive() => {
                let Some(message) = message else { break };
                if let Some(id) = message.id {
                    deliver_answer(&mut open_calls, id, message);
                } else {
                    on_event(&message);
                    fail_calls_to_lost_page(&mut open_calls, &message);
                }
            }
        }
    }
    // The queue closes before the open calls are dropped, so that their callers find the client closed.
    queue.close();
}

fn deliver_answer(open_calls: &mut HashMap<CallId, OpenCall>, id: CallId, message: IncomingMessage) {
    let Some(call) = open_calls.remove(&id) else { return };
    let answer = match message.result {
        Some(result) => Ok(result),
        None => Err(Error::CallFailed(message.error.map(|error| error.message).unwrap_or_default())),
    };
    // A caller that has gone needs no answer.
    let _ = call.reply.send(answer);
}

/// If `event` says that a page or frame has gone or crashed, fails the calls to it, which the browser never answers.
fn fail_calls_to_lost_page(open_calls: &mut HashMap<CallId, OpenCall>, event: &IncomingMessage) {
    let mut fail_calls = |lost: &SessionId, make_error: fn() -> Error| {
        for (_, call) in open_calls.extract_if(|_, call| call.session.as_ref() == Some(lost)) {
            let _ = call.reply.send(Err(make_error()));
        }
    };
    match event.method.as_str() {
        "Target.detachedFromTarget" => {
            if let Some(DetachedEvent { session_id }) = event.params() {
                fail_calls(&session_id, || Error::PageChanged);
            }
        }
        "Inspector.targetCrashed" => {
            if let Some(session_id) = &event.session_id {
                fail_calls(session_id, || Error::PageCrashed);
            }
        }
        _ => {}
    }
}
