//! What OAuth accepts: where a code may be sent, what may be asked for, and what redeems a code.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::StatusCode;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::{Host, Url};

use super::registry::{Book, Client};
use crate::web::{
    call::Fields,
    reply::{Reply, json_with},
};

const LONGEST_URI: usize = 2048;
const CHALLENGE_LENGTHS: std::ops::RangeInclusive<usize> = 43..=512;
/// These run code, read files or leave the machine, where a private scheme starts an app.
const BARRED_SCHEMES: [&str; 9] = ["javascript", "data", "file", "blob", "vbscript", "about", "ftp", "ws", "wss"];

/// Each prints as `code: description`.
#[derive(Debug, thiserror::Error)]
pub(super) enum Flaw {
    #[error("invalid_client_metadata: send a JSON object with a list of redirect_uris")]
    Metadata,
    #[error(
        "invalid_redirect_uri: give at least one loopback http(s) URL or one of the app's own scheme, with no fragment"
    )]
    RedirectUri,
    #[error("registration_full: every place is an approved client's; `melra clients --revoke` frees one")]
    RegistrationFull,
    #[error("invalid_client: no client has this client_id; register again")]
    Client,
    #[error("unsupported_response_type: response_type must be code")]
    ResponseType,
    #[error("invalid_request: send code_challenge_method=S256 and a code_challenge of 43 or more characters")]
    Challenge,
    #[error(
        "invalid_request: redirect_uri must be one that the client registered; on loopback, only its port may differ"
    )]
    UnregisteredUri,
    #[error("unsupported_grant_type: grant_type must be authorization_code")]
    GrantType,
    #[error("invalid_grant: the code is unknown, spent or expired, or does not go with these fields; authorize again")]
    Grant,
}

impl Flaw {
    pub(super) fn reply(self) -> Reply {
        let text = self.to_string();
        let (error, description) = text.split_once(": ").unwrap_or_default();
        json_with(StatusCode::BAD_REQUEST, &json!({"error": error, "error_description": description}))
    }
}

/// A client's request to be let in.
pub(super) struct Petition {
    pub client: Client,
    pub redirect_uri: String,
    pub challenge: String,
    pub state: Option<String>,
}

impl Petition {
    /// From the client's own link.
    pub(super) fn asked(query: Fields, book: &Book) -> Result<Self, Flaw> {
        client_of(query, book)?;
        if query.get("response_type").as_deref() != Some("code") {
            return Err(Flaw::ResponseType);
        }
        if query.get("code_challenge_method").as_deref() != Some("S256") {
            return Err(Flaw::Challenge);
        }
        Self::read(query, book)
    }

    /// From the consent page's form, which anyone could have filled in.
    pub(super) fn read(fields: Fields, book: &Book) -> Result<Self, Flaw> {
        let client = client_of(fields, book)?;
        let challenge = fields.get("code_challenge").filter(|it| CHALLENGE_LENGTHS.contains(&it.len()));
        let challenge = challenge.ok_or(Flaw::Challenge)?.into_owned();
        let asked = fields.get("redirect_uri").map(String::from).or_else(|| client.redirect_uris.first().cloned());
        let redirect_uri = asked.filter(|uri| may_return_to(client, uri)).ok_or(Flaw::UnregisteredUri)?;
        Ok(Self { client: client.clone(), redirect_uri, challenge, state: fields.get("state").map(Into::into) })
    }

    /// Where the browser goes with the answer.
    pub(super) fn way_back(&self, name: &str, value: &str) -> Result<Url, Flaw> {
        let mut url = Url::parse(&self.redirect_uri).map_err(|_| Flaw::RedirectUri)?;
        url.query_pairs_mut().append_pair(name, value).extend_pairs(self.state.iter().map(|state| ("state", state)));
        Ok(url)
    }

    pub(super) fn is_redeemed_by(&self, form: Fields) -> bool {
        let proof = form.get("code_verifier").map(|verifier| Sha256::digest(verifier.as_bytes()));
        proof.is_some_and(|proof| BASE64_URL_SAFE_NO_PAD.encode(proof) == self.challenge)
            && form.get("client_id").is_some_and(|id| id == self.client.id)
            && form.get("redirect_uri").is_none_or(|uri| uri == self.redirect_uri)
    }
}

fn client_of<'a>(fields: Fields, book: &'a Book) -> Result<&'a Client, Flaw> {
    fields.get("client_id").and_then(|id| book.client(&id)).ok_or(Flaw::Client)
}

/// An app listens on whichever loopback port is free when it signs in, so any port will do (RFC 8252, section 7.3).
fn may_return_to(client: &Client, uri: &str) -> bool {
    let portless = web_url_without_port(uri);
    let matches =
        |registered: &String| registered == uri || portless.is_some() && web_url_without_port(registered) == portless;
    is_redirect_uri(uri) && client.redirect_uris.iter().any(matches)
}

fn web_url_without_port(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_port(None).ok()?;
    Some(url)
}

/// Whether a code that is sent there stays on this machine.
pub(super) fn is_redirect_uri(text: &str) -> bool {
    // The parser drops some of these, so that the person would be shown one address and sent to another.
    let is_plain = text.len() <= LONGEST_URI && !text.contains(|it: char| it.is_control() || it.is_whitespace());
    let Some(url) = Url::parse(text).ok().filter(|url| is_plain && url.fragment().is_none()) else { return false };
    match (url.scheme(), url.host()) {
        ("http" | "https", Some(Host::Domain(name))) => name == "localhost",
        ("http" | "https", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http" | "https", Some(Host::Ipv6(address))) => address.is_loopback(),
        (scheme, _) => !BARRED_SCHEMES.contains(&scheme),
    }
}
