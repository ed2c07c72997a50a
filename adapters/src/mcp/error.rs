//! Why an upstream server gave no result, and whether the call may still have had an effect.
//!
//! These texts go on readable records, so none of them quotes a URL or the arguments of a call.

use std::time::Duration;

use melra_core::adapter::Fault;
use rmcp::{
    ServiceError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use crate::http::HttpError;

/// Why an `mcp` operation has no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum UpstreamError {
    #[error("mcp_tool_unknown:{target}: the server has {known}")]
    UnknownTool { target: String, known: String },
    #[error("mcp_tool_changed:{0}: its schema or description is not what was planned, so nothing ran; plan it again")]
    ToolChanged(String),
    /// The call was not sent, or the server rejected it without reading it.
    #[error("mcp_server_unavailable:{server}: {reason}")]
    Unavailable { server: String, reason: String },
    /// The call was not sent, because the server went down and the pause before its next start is not over.
    #[error("mcp_server_unavailable:{server}: {reason}; it is started again in {} s", .remaining.as_secs() + 1)]
    RestartPending { server: String, reason: String, remaining: Duration },
    /// The server may have read the call, and gave no answer.
    #[error("mcp_server_lost:{server}: {reason}")]
    Lost { server: String, reason: String },
    /// The MELRA task was cancelled or ran out of time while the named server had the call.
    #[error("mcp_call_stopped:{0}")]
    Stopped(String),
}

impl From<UpstreamError> for Fault {
    /// The outcome is unknown only if the server may have read the call. In every other case nothing happened.
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::UnknownTool { .. } | UpstreamError::ToolChanged(_) => Self::Refused(error.to_string()),
            UpstreamError::Unavailable { .. } | UpstreamError::RestartPending { .. } => {
                Self::Unreachable(error.to_string())
            }
            UpstreamError::Lost { .. } | UpstreamError::Stopped(_) => Self::Unknown(error.to_string()),
        }
    }
}

/// Why a request to a server got no answer, and whether the server may have read it.
pub(super) struct NoAnswer {
    pub(super) reason: String,
    pub(super) may_have_been_read: bool,
}

impl NoAnswer {
    pub(super) fn after_sending(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), may_have_been_read: true }
    }
}

impl From<ServiceError> for NoAnswer {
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

impl From<DynamicTransportError> for NoAnswer {
    /// A request counts as unread only if no connection was made, or the server turned it away for lack of
    /// authorization or with HTTP 429. After any other failure, the server may have acted on it.
    fn from(error: DynamicTransportError) -> Self {
        let not_read = |reason: String| Self { reason, may_have_been_read: false };
        match error.error.downcast::<StreamableHttpError<reqwest::Error>>().map(|error| *error) {
            Ok(StreamableHttpError::Client(error)) if error.is_connect() => {
                not_read(HttpError::from_send_error(error).to_string())
            }
            Ok(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
                not_read("it asks for authorization".into())
            }
            Ok(StreamableHttpError::HttpStatus(error)) => {
                Self { reason: format!("it answered HTTP {}", error.status), may_have_been_read: error.status != 429 }
            }
            // A server may also say this of a session that it lost while it worked on the call.
            Ok(StreamableHttpError::SessionExpired) => Self::after_sending("it has forgotten the session"),
            Ok(StreamableHttpError::ResponseBodyTooLarge { .. }) => Self::after_sending("its answer is too large"),
            // rmcp gives this status only as text. Its first 8 characters are kept, as in `HTTP 500`, because the rest
            // is the body, which may echo the URL.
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
