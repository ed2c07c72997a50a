//! As much of a JSON-RPC message as routing needs, read without copying the rest.

use bytes::Bytes;
use rmcp::model::{ErrorCode, RequestId};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::lines::{BadLine, decode_arguments};

/// All is absent if the body is no message, which is left for rmcp to say.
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
    pub(super) fn of(body: &'a [u8]) -> Self {
        serde_json::from_slice(body).unwrap_or_default()
    }

    pub(super) fn is_initialize(&self) -> bool {
        self.method.as_deref() == Some("initialize")
    }

    /// A stateless request says its version each time.
    pub(super) fn names_version(&self) -> bool {
        self.params.as_ref().and_then(|params| params.meta.as_ref()).is_some_and(|meta| meta.version.is_some())
    }

    /// An answer to the server's own request has an id too, but from another series.
    pub(super) fn request_id(&self) -> Option<RequestId> {
        self.method.as_ref().and(self.id.clone())
    }

    /// The message with its arguments decoded, if the client sent them as JSON text.
    pub(super) fn respelled(&self, body: &[u8]) -> Result<Option<Bytes>, Box<BadLine>> {
        let Some(text) = self.arguments_text() else { return Ok(None) };
        let arguments = match decode_arguments(&text) {
            Ok(arguments) => arguments,
            // rmcp says what is wrong with arguments that are no object.
            Err(error) if error.code == ErrorCode::INVALID_PARAMS => return Ok(None),
            Err(error) => return Err(Box::new(BadLine { error, id: self.request_id() })),
        };
        let Ok(mut message) = serde_json::from_slice::<Value>(body) else { return Ok(None) };
        let Some(place) = message.pointer_mut("/params/arguments") else { return Ok(None) };
        *place = arguments.into();
        Ok(Some(melra_core::to_json(&message).into()))
    }

    fn arguments_text(&self) -> Option<String> {
        if self.method.as_deref() != Some("tools/call") {
            return None;
        }
        serde_json::from_str(self.params.as_ref()?.arguments?.get()).ok()
    }
}
