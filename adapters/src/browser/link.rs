//! Calls and events of the DevTools protocol, over a pipe or a WebSocket.
//!
//! chromiumoxide's own pages know no cross-origin frames and no pipe, so only its commands and its socket are used.

use std::{collections::HashMap, time::Duration};

use chromiumoxide::{
    Command, Connection, Method,
    cdp::browser_protocol::target::SessionId,
    types::{self, CallId, EventMessage, Message, MethodCall, MethodId},
};
use futures::StreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use tokio::{
    io::AsyncWriteExt,
    net::UnixStream,
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use super::error::{Error, Result};

const LARGEST_MESSAGE: usize = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) enum Wire {
    Pipe { stream: FramedRead<UnixStream, AnyDelimiterCodec>, sent: usize },
    Socket(Box<Connection<SocketEvent>>),
}

/// Sends calls to the browser, or to one page or frame of it.
#[derive(Clone)]
pub(super) struct Link {
    /// Unbounded, but each call is either awaited or the answer to one event.
    calls: mpsc::UnboundedSender<Call>,
    session: Option<SessionId>,
    patience: Duration,
}

struct Call {
    method: MethodId,
    session: Option<SessionId>,
    params: Value,
    reply: Reply,
}

type Reply = oneshot::Sender<Result<Box<RawValue>>>;

/// An answer if it has an id, and otherwise an event. Its content stays raw, as pages write some of it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Incoming {
    id: Option<CallId>,
    result: Option<Box<RawValue>>,
    error: Option<types::Error>,
    pub(super) method: String,
    pub(super) session_id: Option<SessionId>,
    params: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Detached {
    pub(super) session_id: SessionId,
}

impl Incoming {
    pub(super) fn params<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.params.as_ref()?.get()).ok()
    }
}

impl Link {
    /// `hear` gets each event before any later answer is delivered. Dropping the handle hangs up.
    pub(super) fn open(wire: Wire, hear: impl Fn(&Link, &Incoming) + Send + 'static) -> (Self, AbortOnDropHandle<()>) {
        let (calls, queue) = mpsc::unbounded_channel();
        let link = Self { calls, session: None, patience: PATIENCE };
        let browser = link.clone();
        (link, AbortOnDropHandle::new(tokio::spawn(exchange(wire, queue, move |event| hear(&browser, event)))))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    pub(super) async fn closed(&self) {
        self.calls.closed().await;
    }

    pub(super) fn to(&self, session: &SessionId) -> Self {
        Self { session: Some(session.clone()), ..self.clone() }
    }

    /// The same, with each call given this long.
    pub(super) fn within(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub(super) async fn call<C: Command>(&self, command: C) -> Result<C::Response> {
        self.call_for(command).await
    }

    /// Reads only a part of the answer, so that a newer browser's additions to the rest do no harm.
    pub(super) async fn call_for<T: DeserializeOwned>(&self, command: impl Method + Serialize) -> Result<T> {
        let method = command.identifier();
        let answer = timeout(self.patience, self.send(command)).await.map_err(|_| Error::CallTimeout(method.into()))?;
        serde_json::from_str(answer.map_err(|_| Error::Exited)??.get()).map_err(|error| Error::Call(error.to_string()))
    }

    /// Sends a command whose answer does not matter.
    pub(super) fn tell(&self, command: impl Method + Serialize) {
        drop(self.send(command));
    }

    fn send(&self, command: impl Method + Serialize) -> oneshot::Receiver<Result<Box<RawValue>>> {
        let (reply, answer) = oneshot::channel();
        let method = command.identifier();
        let params = serde_json::to_value(command).unwrap_or_default();
        // If the browser is gone, the reply is dropped, which says so.
        let _ = self.calls.send(Call { method, session: self.session.clone(), params, reply });
        answer
    }
}

async fn exchange(mut wire: Wire, mut queue: mpsc::UnboundedReceiver<Call>, hear: impl Fn(&Incoming)) {
    let mut open: HashMap<CallId, (Option<SessionId>, Reply)> = HashMap::new();
    loop {
        let message = tokio::select! {
            Some(Call { method, session, params, reply }) = queue.recv() => {
                let Some(id) = wire.send(method, session.clone(), params).await else { break };
                open.retain(|_, (_, reply)| !reply.is_closed());
                open.insert(id, (session, reply));
                continue;
            }
            message = wire.receive() => message,
        };
        let Some(message) = message else { break };
        if let Some(id) = message.id {
            let refusal = || Error::Call(message.error.map(|error| error.message).unwrap_or_default());
            if let Some((_, reply)) = open.remove(&id) {
                let _ = reply.send(message.result.ok_or_else(refusal));
            }
            continue;
        }
        hear(&message);
        // The browser never answers for a page that is gone.
        let (gone, why): (_, fn() -> Error) = match message.method.as_str() {
            "Target.detachedFromTarget" => {
                (message.params::<Detached>().map(|it| it.session_id), || Error::PageChanged)
            }
            "Inspector.targetCrashed" => (message.session_id, || Error::Crashed),
            _ => continue,
        };
        for (_, (_, reply)) in open.extract_if(|_, (session, _)| session.is_some() && *session == gone) {
            let _ = reply.send(Err(why()));
        }
    }
    // Before the open calls hear of it, so that their callers find the link closed.
    queue.close();
}

impl Wire {
    pub(super) fn pipe(stream: UnixStream) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![0], Vec::new(), LARGEST_MESSAGE);
        Self::Pipe { stream: FramedRead::new(stream, codec), sent: 0 }
    }

    async fn send(&mut self, method: MethodId, session: Option<SessionId>, params: Value) -> Option<CallId> {
        match self {
            Self::Socket(socket) => socket.submit_command(method, session, params).ok(),
            Self::Pipe { stream, sent } => {
                *sent += 1;
                let call = MethodCall { id: CallId::new(*sent), method, session_id: session.map(Into::into), params };
                let mut bytes = serde_json::to_vec(&call).ok()?;
                bytes.push(0);
                stream.get_mut().write_all(&bytes).await.ok().map(|()| call.id)
            }
        }
    }

    /// `None` once the browser is gone. What cannot be read becomes an event with no name. Safe to cancel.
    async fn receive(&mut self) -> Option<Incoming> {
        let socket = match self {
            Self::Pipe { stream, .. } => {
                return Some(serde_json::from_slice(&stream.next().await?.ok()?).unwrap_or_default());
            }
            Self::Socket(socket) => socket,
        };
        Some(match socket.next().await? {
            Ok(Message::Response(types::Response { id, result, error })) => Incoming {
                id: Some(id),
                result: result.and_then(|it| to_raw_value(&it).ok()),
                error,
                ..Incoming::default()
            },
            Ok(Message::Event(SocketEvent { method, session_id, params })) => {
                Incoming { method, session_id, params: to_raw_value(&params).ok(), ..Incoming::default() }
            }
            Err(chromiumoxide::error::CdpError::InvalidMessage(text, _)) => {
                serde_json::from_str(&text).unwrap_or_default()
            }
            Err(_) => return None,
        })
    }
}

/// chromiumoxide's own raw event loses the session that it came from.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SocketEvent {
    method: String,
    session_id: Option<SessionId>,
    params: Value,
}

impl Method for SocketEvent {
    fn identifier(&self) -> MethodId {
        self.method.clone().into()
    }
}

impl EventMessage for SocketEvent {
    fn session_id(&self) -> Option<&str> {
        self.session_id.as_ref().map(AsRef::as_ref)
    }
}
