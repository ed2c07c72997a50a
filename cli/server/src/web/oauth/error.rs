//! The errors that OAuth defines. Their responses have OAuth's shape, which differs from that of MELRA's rejections.

use http::StatusCode;
use serde_json::json;

use crate::web::response::{HttpResponse, json_response};

/// Why an OAuth request is refused. Each variant prints as `code: description`.
#[derive(Debug, thiserror::Error)]
pub(super) enum OAuthError {
    #[error("invalid_client_metadata: send a JSON object with a list of redirect_uris")]
    InvalidClientMetadata,
    #[error(
        "invalid_redirect_uri: give at least one loopback http(s) URL or one of the app's own scheme, with no fragment"
    )]
    InvalidRedirectUri,
    #[error("registration_full: every place is an approved client's; `melra clients --revoke` frees one")]
    RegistrationFull,
    #[error("invalid_client: no client has this client_id; register again")]
    UnknownClient,
    #[error("unsupported_response_type: response_type must be code")]
    UnsupportedResponseType,
    #[error("invalid_request: send code_challenge_method=S256 and a code_challenge of 43 or more characters")]
    InvalidChallenge,
    #[error(
        "invalid_request: redirect_uri must be one that the client registered; on loopback, only its port may differ"
    )]
    UnregisteredRedirectUri,
    #[error("unsupported_grant_type: grant_type must be authorization_code")]
    UnsupportedGrantType,
    #[error("invalid_grant: the code is unknown, spent or expired, or does not go with these fields; authorize again")]
    InvalidGrant,
}

impl OAuthError {
    pub(super) fn into_response(self) -> HttpResponse {
        let text = self.to_string();
        let (error, description) = text.split_once(": ").unwrap_or_default();
        json_response(StatusCode::BAD_REQUEST, &json!({"error": error, "error_description": description}))
    }
}
