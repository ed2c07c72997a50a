//! Carries DevTools messages to and from the browser: over a pipe to one that MELRA started, or over a WebSocket to one
//! that the operator runs.

use chromiumoxide::{
    Connection, Method,
    cdp::browser_protocol::target::SessionId,
    error::CdpError,
    types::{self, CallId, EventMessage, Message, MethodCall, MethodId},
};
use futures::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use tokio::{io::AsyncWriteExt, net::UnixStream};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// The byte that ends each message on a pipe.
const PIPE_DELIMITER: u8 = 0;

/// An open connection to a browser.
pub(super) enum Transport {
    Pipe { stream: FramedRead<UnixStream, AnyDelimiterCodec>, last_call_id: usize },
    WebSocket(Box<Connection<WebSocketEvent>>),
}

/// A message from the browser: the answer to a call if it has an id, and otherwise an event.
///
/// Its content stays unparsed until it is needed, because pages write some of it and it may be unreadable.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct IncomingMessage {
    pub(super) id: Option<CallId>,
    pub(super) result: Option<Box<RawValue>>,
    pub(super) error: Option<types::Error>,
    /// The name of the event.
    pub(super) method: String,
    /// The page or frame that the message is from, or `None` for the browser itself.
    pub(super) session_id: Option<SessionId>,
    params: Option<Box<RawValue>>,
}

impl IncomingMessage {
    /// Parses an event's parameters. Returns `None` if they are missing or have another shape.
    pub(super) fn params<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.params.as_ref()?.get()).ok()
    }
}

impl Transport {
    pub(super) fn pipe(stream: UnixStream) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![PIPE_DELIMITER], Vec::new(), MAX_MESSAGE_BYTES);
        Self::Pipe { stream: FramedRead::new(stream, codec), last_call_id: 0 }
    }

    /// Sends a call, and returns the id that its answer will have. Returns `None` if the browser is gone.
    pub(super) async fn send(&mut self, method: MethodId, session: Option<SessionId>, params: Value) -> Option<CallId> {
        match self {
            Self::WebSocket(socket) => socket.submit_command(method, session, params).ok(),
            Self::Pipe { stream, last_call_id } => {
                *last_call_id += 1;
                let id = CallId::new(*last_call_id);
                let call = MethodCall { id, method, session_id: session.map(Into::into), params };
                let mut bytes = serde_json::to_vec(&call).ok()?;
                bytes.push(PIPE_DELIMITER);
                stream.get_mut().write_all(&bytes).await.ok()?;
                Some(id)
            }
        }
    }

    /// Returns the next message, or `None` once the browser is gone. A message that cannot be read becomes an event
    /// with no name. This is safe to cancel.
    pub(super) async fn receive(&mut self) -> Option<IncomingMessage> {
        match self {
            Self::Pipe { stream, .. } => {
                let bytes = stream.next().await?.ok()?;
                Some(serde_json::from_slice(&bytes).unwrap_or_default())
            }
            Self::WebSocket(socket) => match socket.next().await? {
                Ok(Message::Response(types::Response { id, result, error })) => {
                    let result = result.and_then(|result| to_raw_value(&result).ok());
                    Some(IncomingMessage { id: Some(id), result, error, ..IncomingMessage::default() })
                }
                Ok(Message::Event(WebSocketEvent { method, session_id, params })) => {
                    let params = to_raw_value(&params).ok();
                    Some(IncomingMessage { method, session_id, params, ..IncomingMessage::default() })
                }
                Err(CdpError::InvalidMessage(text, _)) => Some(serde_json::from_str(&text).unwrap_or_default()),
                Err(_) => None,
            },
        }
    }
}

/// An event on a WebSocket. chromiumoxide's own type for a raw event loses the session that it came from.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WebSocketEvent {
    method: String,
    session_id: Option<SessionId>,
    params: Value,
}

impl Method for WebSocketEvent {
    fn identifier(&self) -> MethodId {
        self.method.clone().into()
    }
}

impl EventMessage for WebSocketEvent {
    fn session_id(&self) -> Option<&str> {
        self.session_id.as_ref().map(AsRef::as_ref)
    }
}
