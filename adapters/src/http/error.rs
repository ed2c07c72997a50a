//! Why a request has no response. No text here quotes a URL or a header's value, which may be secret.

use std::{error::Error, io};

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
    /// Policy lists this credential for the URL's host, but the credential's scope does not cover the request.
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
    /// No connection was made, and the operating system said why, such as `ECONNREFUSED`.
    #[error("{}", describe(*.0))]
    ConnectErrno(Errno),
    #[error("http_tls_failed: {0}")]
    Tls(String),
    /// No connection was made, and neither the operating system nor TLS gave a reason.
    #[error("http_connect_failed")]
    ConnectUnexplained,
    #[error("http_timeout")]
    Timeout,
    /// The MELRA task was cancelled or ran out of time. Both have the code of [`Fault::Stopped`], which this mirrors.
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
        let mut io_errors = causes(&error).filter_map(|cause| cause.downcast_ref::<io::Error>());
        match io_errors.find_map(Errno::from_io_error) {
            Some(errno) => Self::ConnectErrno(errno),
            None => Self::ConnectUnexplained,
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
            | Self::ConnectErrno(_)
            | Self::Tls(_)
            | Self::ConnectUnexplained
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
    // `io::Error::source` skips the error that the `io::Error` wraps, which may be the TLS error that is looked for.
    // `get_ref` returns that wrapped error, so it is used instead.
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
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
    /// Reports the failure of a dispatch. If the server may have the request, the outcome is unknown whatever the error
    /// is. Otherwise nothing happened, and the fault says why.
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
    /// Reports the failure of a probe, which is a request made to check evidence. It is `Unanswerable` if MELRA's own
    /// rules forbid asking, and `Silent` if MELRA tried and got no answer. A probe changes nothing, so it does not
    /// matter whether the server received it.
    fn from(RequestFailure { error, .. }: RequestFailure) -> Self {
        if error.is_refusal() { Self::Unanswerable(error.to_string()) } else { Self::Silent(error.to_string()) }
    }
}
