//! Why a server gave no result, and whether anything may have happened. No text here quotes a URL or a call.

use std::time::Duration;

use melra_core::adapter::Fault;
use rmcp::{
    ServiceError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use crate::http::HttpError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Error {
    #[error("mcp_tool_unknown:{target}: the server has {known}")]
    UnknownTool { target: String, known: String },
    #[error("mcp_tool_changed:{0}: its schema or description is not what was planned, so nothing ran; plan it again")]
    ToolChanged(String),
    /// The call was not sent, or was turned away unread.
    #[error("mcp_server_unavailable:{server}: {why}")]
    Unavailable { server: String, why: String },
    #[error("mcp_server_unavailable:{server}: {why}; it is started again in {} s", .left.as_secs() + 1)]
    Resting { server: String, why: String, left: Duration },
    #[error("mcp_server_lost:{server}: {why}")]
    Lost { server: String, why: String },
    #[error("mcp_call_stopped:{0}")]
    Stopped(String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::UnknownTool { .. } | Error::ToolChanged(_) => Self::Refused(error.to_string()),
            Error::Unavailable { .. } | Error::Resting { .. } => Self::Unreachable(error.to_string()),
            Error::Lost { .. } | Error::Stopped(_) => Self::Unknown(error.to_string()),
        }
    }
}

/// A request that has no answer.
pub(super) struct Silence {
    pub(super) why: String,
    pub(super) maybe_read: bool,
}

impl Silence {
    pub(super) fn after_sending(why: impl Into<String>) -> Self {
        Self { why: why.into(), maybe_read: true }
    }
}

impl From<ServiceError> for Silence {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::after_sending("it closed the connection without answering"),
            ServiceError::McpError(error) => Self::after_sending(format!("it answered with error {}", error.code.0)),
            ServiceError::ResponseTooLarge { .. } => Self::after_sending("its answer is too large"),
            _ => Self::after_sending("its answer is not valid MCP"),
        }
    }
}

impl From<DynamicTransportError> for Silence {
    fn from(error: DynamicTransportError) -> Self {
        let unread = |why: String| Self { why, maybe_read: false };
        match error.error.downcast::<StreamableHttpError<reqwest::Error>>().map(|error| *error) {
            Ok(StreamableHttpError::Client(error)) if error.is_connect() => {
                unread(HttpError::before_response(error).to_string())
            }
            Ok(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
                unread("it asks for authorization".into())
            }
            Ok(StreamableHttpError::HttpStatus(error)) => {
                Self { why: format!("it answered HTTP {}", error.status), maybe_read: error.status != 429 }
            }
            // A server may also say this of a session that it lost while it worked on the call.
            Ok(StreamableHttpError::SessionExpired) => Self::after_sending("it has forgotten the session"),
            Ok(StreamableHttpError::ResponseBodyTooLarge { .. }) => Self::after_sending("its answer is too large"),
            // The rest of that text is the body, which may echo the URL.
            Ok(StreamableHttpError::UnexpectedServerResponse(text)) if text.starts_with("HTTP ") => {
                Self::after_sending(format!("it answered {text:.8}"))
            }
            Ok(StreamableHttpError::UnexpectedServerResponse(_) | StreamableHttpError::UnexpectedContentType(_)) => {
                Self::after_sending("its answer is not MCP over streamable HTTP")
            }
            Ok(_) | Err(_) => Self::after_sending("the connection broke"),
        }
    }
}
