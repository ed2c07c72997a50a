//! Replies, and the refusals that become them.

use std::convert::Infallible;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use melra_core::{input::Problem, refusal::Refusal, store::StoreError, task::Status};
use melra_workflows::WorkflowError;
use serde::Serialize;

use super::WebError;

pub(super) type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;
pub(super) type Answer = Result<Reply, Rejection>;

/// Each prints as `code` or `code: detail`.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    #[error("host_not_allowed: use 127.0.0.1 or localhost")]
    HostNotAllowed,
    /// With the URL at which a client learns how to get a token, if it can.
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
    #[error("not_found")]
    NoRoute(String),

    #[error("open_code_used: open the Console URL that the server printed")]
    OpenCodeUsed,
    #[error("open_code_invalid: open the Console URL that the server printed")]
    OpenCodeInvalid,
    #[error("mcp_session_not_found: send initialize first, and then its Mcp-Session-Id with every request")]
    SessionRequired,
    #[error("mcp_session_belongs_to_another_client")]
    AnotherClientsSession,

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

    #[error(transparent)]
    Refused(WorkflowError),
    #[error("internal_error: {0}")]
    Internal(String),
}

#[derive(Default, Serialize)]
struct Complaint<'a> {
    error: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oauth: Option<&'a str>,
}

impl Rejection {
    pub(super) fn invalid(field: &str, problem: impl ToString) -> Self {
        Refusal::InvalidArguments(Problem::new(field, problem.to_string()).into()).into()
    }

    pub(super) fn into_reply(self) -> Reply {
        let text = self.to_string();
        let (error, detail) = text.split_once(": ").map_or((&*text, None), |(code, detail)| (code, Some(detail)));
        let status = self.status(error);
        let complaint = Complaint { error, detail, ..Complaint::default() };
        let plain = |complaint: Complaint| json_with(status, &complaint);
        match &self {
            Self::Unauthorized(metadata) => {
                let hint =
                    metadata.as_ref().map_or("Bearer".into(), |url| format!("Bearer resource_metadata=\"{url}\""));
                with(plain(Complaint { oauth: metadata.as_deref(), ..complaint }), header::WWW_AUTHENTICATE, &hint)
            }
            Self::MethodNotAllowed(methods) => with(plain(complaint), header::ALLOW, methods),
            Self::NoRoute(path) => plain(Complaint { path: Some(path), ..complaint }),
            Self::Refused(refusal) => {
                let advice = refusal.advice();
                plain(Complaint { detail: detail.or(advice.as_deref()), ..complaint })
            }
            _ => plain(complaint),
        }
    }

    fn status(&self, code: &str) -> StatusCode {
        use Rejection::*;
        match self {
            HostNotAllowed => StatusCode::MISDIRECTED_REQUEST,
            Unauthorized(_) => StatusCode::UNAUTHORIZED,
            OperatorTokenRequired | OriginNotAllowed | AnotherClientsSession => StatusCode::FORBIDDEN,
            OpenCodeUsed | OpenCodeInvalid | PairingCodeInvalid => StatusCode::FORBIDDEN,
            MethodNotAllowed(_) => StatusCode::METHOD_NOT_ALLOWED,
            BodyTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            JsonRequired => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            AlreadyPaired => StatusCode::CONFLICT,
            NoRoute(_) => StatusCode::NOT_FOUND,
            Refused(_) if code.ends_with("_not_found") => StatusCode::NOT_FOUND,
            Refused(_) | BodyIncomplete | SessionRequired => StatusCode::BAD_REQUEST,
            TaskMismatch | RenderDigestRequired | NotCancellable(_) => StatusCode::BAD_REQUEST,
            Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl From<WorkflowError> for Rejection {
    fn from(error: WorkflowError) -> Self {
        match error {
            WorkflowError::Refused(Refusal::Internal(why)) => Self::Internal(why),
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

pub(super) fn json(value: &impl Serialize) -> Answer {
    Ok(json_with(StatusCode::OK, value))
}

pub(super) fn json_with(status: StatusCode, value: &impl Serialize) -> Reply {
    whole(status, "application/json", melra_core::to_json(value))
}

pub(super) fn whole(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()).boxed_unsync());
    *reply.status_mut() = status;
    with(reply, header::CONTENT_TYPE, content_type)
}

pub(super) fn redirect(status: StatusCode, to: &str) -> Reply {
    with(with(whole(status, "text/plain", ""), header::LOCATION, to), header::REFERRER_POLICY, "no-referrer")
}

/// A value that no header could hold is left out.
pub(super) fn with(mut reply: Reply, name: HeaderName, value: &str) -> Reply {
    if let Ok(value) = HeaderValue::from_str(value) {
        reply.headers_mut().insert(name, value);
    }
    reply
}
