//! Reads as much of a JSON-RPC message as routing needs, without copying the rest.

use bytes::Bytes;
use rmcp::model::{ErrorCode, RequestId};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::jsonrpc::{BadMessage, decode_arguments};

/// The parts of a message that decide how it is routed. If the body is not a message, every field is `None`, and rmcp
/// reports the error.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Envelope<'a> {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<IgnoredAny>,
}

impl<'a> Envelope<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Self {
        serde_json::from_slice(body).unwrap_or_default()
    }

    pub(super) fn is_initialize(&self) -> bool {
        self.method.as_deref() == Some("initialize")
    }

    /// Returns whether the message's `_meta` states any protocol version, as that of every stateless request does.
    pub(super) fn states_version_in_body(&self) -> bool {
        self.params.as_ref().and_then(|params| params.meta.as_ref()).is_some_and(|meta| meta.version.is_some())
    }

    /// Returns the id if the message is a request. An answer to one of the server's requests has an id too, but the
    /// server chose that id, so it may equal one of the client's.
    pub(super) fn request_id(&self) -> Option<RequestId> {
        if self.method.is_some() { self.id.clone() } else { None }
    }

    /// Some clients send a tool's arguments as a string that holds a JSON object. This returns a copy of `body` with
    /// the object in place of the string, or `None` if there is nothing to rewrite and `body` is to be passed on as it
    /// is.
    pub(super) fn rewrite_string_arguments_as_object(&self, body: &[u8]) -> Result<Option<Bytes>, Box<BadMessage>> {
        let Some(text) = self.arguments_text() else { return Ok(None) };
        let arguments = match decode_arguments(&text) {
            Ok(arguments) => arguments,
            // rmcp reports arguments that are not an object.
            Err(error) if error.code == ErrorCode::INVALID_PARAMS => return Ok(None),
            Err(error) => return Err(Box::new(BadMessage { error, id: self.request_id() })),
        };

        let Ok(mut message) = serde_json::from_slice::<Value>(body) else { return Ok(None) };
        let Some(sent_arguments) = message.pointer_mut("/params/arguments") else { return Ok(None) };
        *sent_arguments = arguments.into();
        Ok(Some(melra_core::to_json(&message).into()))
    }

    /// Returns the arguments of a `tools/call`, if they are a JSON string.
    fn arguments_text(&self) -> Option<String> {
        if self.method.as_deref() != Some("tools/call") {
            return None;
        }
        serde_json::from_str(self.params.as_ref()?.arguments?.get()).ok()
    }
}
