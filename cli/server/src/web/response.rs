//! Builds HTTP responses, and defines the rejections that become error responses.

use std::convert::Infallible;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use melra_core::{
    input::Problem,
    refusal::{Refusal, RefusalCategory},
    store::StoreError,
    task::Status,
};
use melra_workflows::WorkflowError;
use serde::Serialize;

use super::error::WebError;

pub(super) type HttpResponse = Response<UnsyncBoxBody<Bytes, Infallible>>;
/// What a route returns. The listener turns a rejection into an error response.
pub(super) type HttpResult = Result<HttpResponse, Rejection>;

/// Why a request is refused. Each variant prints as `code` or `code: detail`.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    #[error("host_not_allowed: use 127.0.0.1 or localhost")]
    HostNotAllowed,
    /// Holds the URL at which a client can learn how to get a token, if OAuth is on.
    #[error("unauthorized")]
    Unauthorized(Option<String>),
    #[error("operator_token_required: a client's token opens only /mcp")]
    OperatorTokenRequired,
    #[error("origin_not_allowed")]
    OriginNotAllowed,
    #[error("method_not_allowed: this route takes {0}")]
    MethodNotAllowed(&'static str),
    #[error("request_body_too_large: this route takes at most {} MiB", .0 >> 20)]
    BodyTooLarge(usize),
    #[error("request_body_incomplete: it broke off, or took over a minute")]
    BodyIncomplete,
    #[error("json_required: send Content-Type application/json")]
    JsonRequired,
    /// Holds the path that was asked for.
    #[error("not_found")]
    NoRoute(String),

    #[error("open_code_used: open the Console URL that the server printed")]
    OpenCodeUsed,
    #[error("open_code_invalid: open the Console URL that the server printed")]
    OpenCodeInvalid,
    #[error("mcp_session_not_found: send initialize first, and then its Mcp-Session-Id with every request")]
    SessionRequired,
    #[error("mcp_session_belongs_to_another_client")]
    SessionOfAnotherClient,

    #[error("console_already_paired: run `melra console` again for a new page")]
    AlreadyPaired,
    #[error("pairing_code_invalid")]
    PairingCodeInvalid,
    #[error("approval_task_mismatch: taskId must be the task in the path")]
    TaskMismatch,
    #[error("render_digest_required: send the renderDigest of what was shown")]
    RenderDigestRequired,
    #[error("task_not_cancellable:{0}")]
    NotCancellable(Status),

    /// The kernel's own refusal.
    #[error(transparent)]
    Refused(WorkflowError),
    #[error("internal_error: {0}")]
    Internal(String),
}

/// The JSON body of an error response.
#[derive(Default, Serialize)]
struct ErrorBody<'a> {
    /// The stable code.
    error: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    /// The path for which there is no route.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<&'a str>,
    /// The URL of the OAuth metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    oauth: Option<&'a str>,
}

impl Rejection {
    /// Returns the rejection of a bad value in one field of a query or a body.
    pub(super) fn invalid_field(field: &str, problem: impl ToString) -> Self {
        Refusal::InvalidArguments(Problem::new(field, problem.to_string()).into()).into()
    }

    pub(super) fn into_response(self) -> HttpResponse {
        let text = self.to_string();
        let mut body = match text.split_once(": ") {
            Some((code, detail)) => ErrorBody { error: code, detail: Some(detail), ..ErrorBody::default() },
            None => ErrorBody { error: &text, ..ErrorBody::default() },
        };

        let status = self.status();
        match &self {
            Self::Unauthorized(metadata_url) => {
                body.oauth = metadata_url.as_deref();
                let challenge = match metadata_url {
                    Some(url) => format!("Bearer resource_metadata=\"{url}\""),
                    None => "Bearer".into(),
                };
                with_header(json_response(status, &body), header::WWW_AUTHENTICATE, &challenge)
            }
            Self::MethodNotAllowed(methods) => with_header(json_response(status, &body), header::ALLOW, methods),
            Self::NoRoute(path) => json_response(status, &ErrorBody { path: Some(path), ..body }),
            Self::Refused(refusal) => {
                let advice = refusal.advice();
                json_response(status, &ErrorBody { detail: body.detail.or(advice.as_deref()), ..body })
            }
            _ => json_response(status, &body),
        }
    }

    fn status(&self) -> StatusCode {
        use Rejection::*;
        match self {
            HostNotAllowed => StatusCode::MISDIRECTED_REQUEST,
            Unauthorized(_) => StatusCode::UNAUTHORIZED,
            OperatorTokenRequired | OriginNotAllowed | SessionOfAnotherClient => StatusCode::FORBIDDEN,
            OpenCodeUsed | OpenCodeInvalid | PairingCodeInvalid => StatusCode::FORBIDDEN,
            MethodNotAllowed(_) => StatusCode::METHOD_NOT_ALLOWED,
            BodyTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            JsonRequired => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            AlreadyPaired => StatusCode::CONFLICT,
            NoRoute(_) => StatusCode::NOT_FOUND,
            Refused(error) if is_not_found(error) => StatusCode::NOT_FOUND,
            Refused(_) | BodyIncomplete | SessionRequired => StatusCode::BAD_REQUEST,
            TaskMismatch | RenderDigestRequired | NotCancellable(_) => StatusCode::BAD_REQUEST,
            Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// Returns whether the kernel refused because the task, run or record that was asked for does not exist.
fn is_not_found(error: &WorkflowError) -> bool {
    match error {
        WorkflowError::NotFound | WorkflowError::PayloadNotFound => true,
        WorkflowError::Refused(refusal) => refusal.category() == RefusalCategory::NotFound,
        _ => false,
    }
}

impl From<WorkflowError> for Rejection {
    fn from(error: WorkflowError) -> Self {
        match error {
            WorkflowError::Refused(Refusal::Internal(reason)) => Self::Internal(reason),
            WorkflowError::Refused(Refusal::Store(_) | Refusal::Unrecorded(_)) => Self::Internal(error.to_string()),
            refusal => Self::Refused(refusal),
        }
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        WorkflowError::Refused(refusal).into()
    }
}

impl From<StoreError> for Rejection {
    fn from(error: StoreError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<WebError> for Rejection {
    fn from(error: WebError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Rejection {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::Internal("the request panicked".into())
    }
}

/// Answers with status 200 and `value` as JSON.
pub(super) fn json_ok(value: &impl Serialize) -> HttpResult {
    Ok(json_response(StatusCode::OK, value))
}

pub(super) fn json_response(status: StatusCode, value: &impl Serialize) -> HttpResponse {
    full_response(status, "application/json", melra_core::to_json(value))
}

/// Builds a response whose body is all in memory, rather than a stream.
pub(super) fn full_response(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    with_header(response, header::CONTENT_TYPE, content_type)
}

pub(super) fn redirect(status: StatusCode, location: &str) -> HttpResponse {
    let response = full_response(status, "text/plain", "");
    let response = with_header(response, header::LOCATION, location);
    with_header(response, header::REFERRER_POLICY, "no-referrer")
}

/// Sets a header, unless `value` has characters that no header can hold.
pub(super) fn with_header(mut response: HttpResponse, name: HeaderName, value: &str) -> HttpResponse {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().insert(name, value);
    }
    response
}
