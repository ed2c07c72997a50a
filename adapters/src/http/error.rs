//! Why a request has no response. No text here quotes a URL or a header's value, which may be secret.

use std::error::Error;

use melra_core::{
    adapter::{Fault, Observation},
    policy::network::ForbiddenDestination,
};
use rustix::io::Errno;

use super::destination::DestinationError;
use crate::errno::describe;

/// A failure of a request. The string in a variant is the name of a credential or header, or what TLS reported.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error(transparent)]
    Destination(#[from] ForbiddenDestination),
    /// The host has this credential, but the credential's scope does not cover the request.
    #[error("credential_capability_not_covered:{0}")]
    CredentialOutOfScope(String),
    #[error("credential_source_missing:{0}")]
    CredentialMissing(String),
    #[error("credential_source_invalid:{0}")]
    CredentialInvalid(String),
    #[error("credential_file_empty")]
    CredentialFileEmpty,
    #[error("credential_file_must_not_be_symlink")]
    CredentialFileIsLink,
    #[error("credential_file_not_regular_file")]
    CredentialFileNotRegular,
    #[error("credential_file_permissions_too_open")]
    CredentialFileTooOpen,
    #[error("http_url_invalid: the URL cannot be put in a request")]
    UrlInvalid,
    #[error("http_header_name_invalid: a name is letters, digits and hyphens, with no spaces or colon")]
    HeaderNameInvalid,
    #[error("http_header_value_invalid:{0}")]
    HeaderValueInvalid(String),
    #[error("http_header_not_allowed:{0}")]
    HeaderNotAllowed(String),
    #[error("ENOTFOUND: the host name could not be resolved")]
    NameUnresolved,
    #[error("{}", describe(*.0))]
    Connect(Errno),
    #[error("http_tls_failed: {0}")]
    Tls(String),
    #[error("http_connect_failed")]
    ConnectFailed,
    #[error("http_timeout")]
    Timeout,
    #[error("task_cancelled")]
    Stopped,
    #[error("http_closed_without_response")]
    ClosedWithoutResponse,
    #[error("http_response_invalid")]
    ResponseInvalid,
    /// The connection broke before the end of the body.
    #[error("http_response_incomplete")]
    ResponseIncomplete,
    /// The server switched to another protocol, which MELRA does not follow.
    #[error("http_upgrade_refused")]
    UpgradeRefused,
}

impl From<DestinationError> for HttpError {
    fn from(error: DestinationError) -> Self {
        match error {
            DestinationError::Forbidden(reason) => Self::Destination(reason),
            DestinationError::Unresolved => Self::NameUnresolved,
        }
    }
}

impl HttpError {
    /// Classifies an error that the client gave before it had the head of a response.
    pub(crate) fn from_send_error(error: reqwest::Error) -> Self {
        if error.is_builder() {
            return Self::UrlInvalid;
        }
        if !error.is_connect() {
            let is_unparsable = causes(&error).any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
            return if is_unparsable { Self::ResponseInvalid } else { Self::ClosedWithoutResponse };
        }
        if let Some(tls_error) = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
            return Self::Tls(tls_error.to_string());
        }
        match causes(&error).find_map(|cause| Errno::from_io_error(cause.downcast_ref()?)) {
            Some(errno) => Self::Connect(errno),
            None => Self::ConnectFailed,
        }
    }

    /// Whether one of MELRA's own rules stopped the request, as opposed to the network or the server.
    fn is_refusal(&self) -> bool {
        match self {
            Self::Destination(_)
            | Self::CredentialOutOfScope(_)
            | Self::CredentialMissing(_)
            | Self::CredentialInvalid(_)
            | Self::CredentialFileEmpty
            | Self::CredentialFileIsLink
            | Self::CredentialFileNotRegular
            | Self::CredentialFileTooOpen
            | Self::UrlInvalid
            | Self::HeaderNameInvalid
            | Self::HeaderValueInvalid(_)
            | Self::HeaderNotAllowed(_) => true,
            Self::NameUnresolved
            | Self::Connect(_)
            | Self::Tls(_)
            | Self::ConnectFailed
            | Self::Timeout
            | Self::Stopped
            | Self::ClosedWithoutResponse
            | Self::ResponseInvalid
            | Self::ResponseIncomplete
            | Self::UpgradeRefused => false,
        }
    }
}

/// The chain of errors that led to `error`, outermost first.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    // An `io::Error` gives the source of the error that it wraps, and skips that error itself.
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
        None => cause.source(),
    })
}

/// An error, together with whether the server may have received the request all the same.
pub(super) struct RequestFailure {
    pub(super) error: HttpError,
    pub(super) maybe_sent: bool,
}

impl From<RequestFailure> for Fault {
    fn from(RequestFailure { error, maybe_sent }: RequestFailure) -> Self {
        match error {
            error if maybe_sent => Self::Unknown(error.to_string()),
            HttpError::Stopped => Self::Stopped,
            error if error.is_refusal() => Self::Refused(error.to_string()),
            error => Self::Unreachable(error.to_string()),
        }
    }
}

impl From<RequestFailure> for Observation {
    fn from(RequestFailure { error, .. }: RequestFailure) -> Self {
        if error.is_refusal() { Self::Unanswerable(error.to_string()) } else { Self::Silent(error.to_string()) }
    }
}
