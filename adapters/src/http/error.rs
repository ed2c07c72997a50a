//! Why a request has no response. No text here quotes a URL or a header's value, which may be secret.

use std::error::Error;

use melra_core::{
    adapter::{Fault, Observation},
    policy::network::Forbidden,
};
use rustix::io::Errno;

use super::destination::Unfit;
use crate::errno::describe;

#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error(transparent)]
    Destination(#[from] Forbidden),
    #[error("credential_capability_not_covered:{0}")]
    NotCovered(String),
    #[error("credential_source_missing:{0}")]
    SourceMissing(String),
    #[error("credential_source_invalid:{0}")]
    SourceInvalid(String),
    #[error("credential_file_empty")]
    FileEmpty,
    #[error("credential_file_must_not_be_symlink")]
    FileIsLink,
    #[error("credential_file_not_regular_file")]
    FileNotRegular,
    #[error("credential_file_permissions_too_open")]
    FileTooOpen,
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
    #[error("http_response_incomplete")]
    ResponseIncomplete,
    #[error("http_upgrade_refused")]
    UpgradeRefused,
}

impl From<Unfit> for HttpError {
    fn from(unfit: Unfit) -> Self {
        match unfit {
            Unfit::Forbidden(why) => Self::Destination(why),
            Unfit::Unresolved => Self::NameUnresolved,
        }
    }
}

impl HttpError {
    pub(crate) fn before_response(error: reqwest::Error) -> Self {
        if error.is_builder() {
            Self::UrlInvalid
        } else if !error.is_connect() {
            let is_garbled = causes(&error).any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
            if is_garbled { Self::ResponseInvalid } else { Self::ClosedWithoutResponse }
        } else if let Some(tls) = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
            Self::Tls(tls.to_string())
        } else {
            let errno = causes(&error).find_map(|cause| Errno::from_io_error(cause.downcast_ref()?));
            errno.map_or(Self::ConnectFailed, Self::Connect)
        }
    }

    /// Whether this is a rule of MELRA's, and not the network's doing.
    fn is_refusal(&self) -> bool {
        match self {
            Self::Destination(_)
            | Self::NotCovered(_)
            | Self::SourceMissing(_)
            | Self::SourceInvalid(_)
            | Self::FileEmpty
            | Self::FileIsLink
            | Self::FileNotRegular
            | Self::FileTooOpen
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

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    // An `io::Error` gives the source of the error that it wraps, and skips that error itself.
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
        None => cause.source(),
    })
}

pub(super) struct Failure {
    pub(super) error: HttpError,
    pub(super) maybe_sent: bool,
}

impl From<Failure> for Fault {
    fn from(Failure { error, maybe_sent }: Failure) -> Self {
        match error {
            error if maybe_sent => Self::Unknown(error.to_string()),
            HttpError::Stopped => Self::Stopped,
            error if error.is_refusal() => Self::Refused(error.to_string()),
            error => Self::Unreachable(error.to_string()),
        }
    }
}

impl From<Failure> for Observation {
    fn from(Failure { error, .. }: Failure) -> Self {
        if error.is_refusal() { Self::Unanswerable(error.to_string()) } else { Self::Silent(error.to_string()) }
    }
}
