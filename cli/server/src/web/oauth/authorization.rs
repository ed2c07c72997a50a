//! Checks a client's authorization request: what it may ask for, where its code may be sent, and what redeems that
//! code.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use url::{Host, Url};

use super::{
    error::OAuthError,
    registry::{OAuthClient, RegistryContents},
};
use crate::web::request::FormFields;

const MAX_URI_BYTES: usize = 2048;
const CHALLENGE_LENGTHS: std::ops::RangeInclusive<usize> = 43..=512;
/// These schemes run code, read files or leave the machine. Any other is taken for an app's own, which starts that app.
const FORBIDDEN_SCHEMES: [&str; 9] = ["javascript", "data", "file", "blob", "vbscript", "about", "ftp", "ws", "wss"];

/// A client's request to be let in, once it has passed the checks.
pub(super) struct AuthorizationRequest {
    pub client: OAuthClient,
    pub redirect_uri: String,
    /// The PKCE challenge: the SHA-256 of the verifier that must come with the code.
    pub challenge: String,
    /// The client's own value, which is returned to it unchanged.
    pub state: Option<String>,
}

impl AuthorizationRequest {
    /// Reads the request from the link that the client opened.
    pub(super) fn from_query(query: FormFields, contents: &RegistryContents) -> Result<Self, OAuthError> {
        find_client(query, contents)?;
        if query.get("response_type").as_deref() != Some("code") {
            return Err(OAuthError::UnsupportedResponseType);
        }
        if query.get("code_challenge_method").as_deref() != Some("S256") {
            return Err(OAuthError::InvalidChallenge);
        }
        Self::from_form(query, contents)
    }

    /// Reads the request from the consent page's form. Anyone could have filled that in, so it is checked again.
    pub(super) fn from_form(fields: FormFields, contents: &RegistryContents) -> Result<Self, OAuthError> {
        let client = find_client(fields, contents)?;
        let challenge = match fields.get("code_challenge") {
            Some(challenge) if CHALLENGE_LENGTHS.contains(&challenge.len()) => challenge.into_owned(),
            _ => return Err(OAuthError::InvalidChallenge),
        };

        let redirect_uri = match fields.get("redirect_uri") {
            Some(uri) => uri.into_owned(),
            None => client.redirect_uris.first().ok_or(OAuthError::UnregisteredRedirectUri)?.clone(),
        };
        if !is_registered_redirect_uri(client, &redirect_uri) {
            return Err(OAuthError::UnregisteredRedirectUri);
        }
        Ok(Self { client: client.clone(), redirect_uri, challenge, state: fields.get("state").map(Into::into) })
    }

    /// Returns the URL that takes the browser back to the client, with the answer as `name=value` in its query.
    pub(super) fn redirect_url(&self, name: &str, value: &str) -> Result<Url, OAuthError> {
        let mut url = Url::parse(&self.redirect_uri).map_err(|_| OAuthError::InvalidRedirectUri)?;
        url.query_pairs_mut().append_pair(name, value);
        if let Some(state) = &self.state {
            url.query_pairs_mut().append_pair("state", state);
        }
        Ok(url)
    }

    /// Returns whether a token request has the verifier for this request's challenge, and is from the same client.
    pub(super) fn is_redeemed_by(&self, form: FormFields) -> bool {
        let Some(verifier) = form.get("code_verifier") else { return false };
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.as_bytes())) == self.challenge
            && form.get("client_id").is_some_and(|id| id == self.client.id)
            && form.get("redirect_uri").is_none_or(|uri| uri == self.redirect_uri)
    }
}

fn find_client<'a>(fields: FormFields, contents: &'a RegistryContents) -> Result<&'a OAuthClient, OAuthError> {
    fields.get("client_id").and_then(|id| contents.client(&id)).ok_or(OAuthError::UnknownClient)
}

/// Returns whether the client registered `uri`. An app listens on whichever loopback port is free when it signs in, so
/// the port may differ (RFC 8252, section 7.3).
fn is_registered_redirect_uri(client: &OAuthClient, uri: &str) -> bool {
    let without_port = web_url_without_port(uri);
    let matches = |registered: &String| {
        registered == uri || (without_port.is_some() && web_url_without_port(registered) == without_port)
    };
    is_local_redirect_uri(uri) && client.redirect_uris.iter().any(matches)
}

fn web_url_without_port(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_port(None).ok()?;
    Some(url)
}

/// Returns whether `text` is a redirect URI that keeps a code on this machine.
pub(super) fn is_local_redirect_uri(text: &str) -> bool {
    // The URL parser drops some of these characters, so the person would be shown one address and sent to another.
    let has_hidden_characters = text.contains(|character: char| character.is_control() || character.is_whitespace());
    if text.len() > MAX_URI_BYTES || has_hidden_characters {
        return false;
    }
    let Ok(url) = Url::parse(text) else { return false };
    if url.fragment().is_some() {
        return false;
    }

    match (url.scheme(), url.host()) {
        ("http" | "https", Some(Host::Domain(name))) => name == "localhost",
        ("http" | "https", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http" | "https", Some(Host::Ipv6(address))) => address.is_loopback(),
        (scheme, _) => !FORBIDDEN_SCHEMES.contains(&scheme),
    }
}
