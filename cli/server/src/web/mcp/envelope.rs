//! As much of a JSON-RPC message as routing needs, read without copying the rest.

use bytes::Bytes;
use rmcp::model::{JsonObject, RequestId};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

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
    pub(super) fn respelled(&self, body: &[u8]) -> Option<Bytes> {
        let text: String = serde_json::from_str(self.params.as_ref()?.arguments?.get()).ok()?;
        let mut message: Value = serde_json::from_slice(body).ok()?;
        *message.pointer_mut("/params/arguments")? = serde_json::from_str::<JsonObject>(&text).ok()?.into();
        Some(melra_core::to_json(&message).into())
    }
}
