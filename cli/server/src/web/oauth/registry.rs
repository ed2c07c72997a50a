//! The file `oauth.json`, which holds the clients that have registered and the hashes of their tokens.
//!
//! The file is read anew for each use, so a revocation by another process holds from the next request.

use std::{
    convert::Infallible,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::PathBuf,
};

use melra_core::{
    identity::{Principal, PrincipalKind},
    time::Timestamp,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::error::OAuthError;
use crate::web::error::WebError;

const MAX_CLIENTS: usize = 100;
const MAX_TOKENS: usize = 200;
const MAX_PRINCIPAL_NAME_CHARS: usize = 60;
/// How much of a client's id its principal shows. It is also the shortest prefix by which a client can be revoked.
const SHORT_ID_LEN: usize = 8;

/// An app that has registered. It can get a token only once the operator has approved it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OAuthClient {
    pub id: String,
    /// The name that the app chose for itself.
    pub name: String,
    pub redirect_uris: Vec<String>,
    pub registered_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<Timestamp>,
}

/// The record of an access token. The token itself is never stored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssuedToken {
    hash: String,
    client_id: String,
    issued_at: Timestamp,
}

/// The content of the file. Both lists are oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RegistryContents {
    clients: Vec<OAuthClient>,
    tokens: Vec<IssuedToken>,
}

/// Reads and changes the `oauth.json` of one home. Every method that does so blocks on the file system.
#[derive(Clone)]
pub struct OAuthRegistry {
    home: PathBuf,
}

impl OAuthClient {
    /// Returns the principal, which is the identity that every task planned by this client records first.
    pub fn principal(&self) -> Principal {
        let is_allowed = |character: &char| character.is_ascii_alphanumeric() || " ._-".contains(*character);
        let sanitized: String = self.name.chars().filter(is_allowed).take(MAX_PRINCIPAL_NAME_CHARS).collect();
        let name = match sanitized.trim() {
            "" => "client",
            name => name,
        };
        Principal { kind: PrincipalKind::Harness, id: format!("{name}#{:.SHORT_ID_LEN$}", self.id) }
    }
}

impl RegistryContents {
    pub(super) fn client(&self, id: &str) -> Option<&OAuthClient> {
        self.clients.iter().find(|client| client.id == id)
    }

    pub(super) fn client_with_token(&self, token: &str) -> Option<&OAuthClient> {
        let hash = hash_token(token);
        let issued = self.tokens.iter().find(|issued| issued.hash == hash)?;
        self.client(&issued.client_id)
    }

    /// Adds a client. In a full registry it replaces the oldest client that is not approved, and fails if there is
    /// none.
    pub(super) fn register(&mut self, client: OAuthClient) -> Result<(), OAuthError> {
        if self.clients.len() >= MAX_CLIENTS {
            let oldest_unapproved = self.clients.iter().position(|client| client.approved_at.is_none());
            self.clients.remove(oldest_unapproved.ok_or(OAuthError::RegistrationFull)?);
        }
        self.clients.push(client);
        Ok(())
    }

    pub(super) fn approve(&mut self, id: &str, now: Timestamp) -> Result<(), OAuthError> {
        let client = self.clients.iter_mut().find(|client| client.id == id).ok_or(OAuthError::UnknownClient)?;
        client.approved_at = Some(now);
        Ok(())
    }

    /// Records a new token, and forgets the oldest ones past the limit. Fails if the client has been revoked since it
    /// was approved.
    pub(super) fn add_token(&mut self, client_id: String, token: &str, now: Timestamp) -> Result<(), OAuthError> {
        let is_approved = self.client(&client_id).is_some_and(|client| client.approved_at.is_some());
        if !is_approved {
            return Err(OAuthError::InvalidGrant);
        }
        self.tokens.push(IssuedToken { hash: hash_token(token), client_id, issued_at: now });
        self.tokens.drain(..self.tokens.len().saturating_sub(MAX_TOKENS));
        Ok(())
    }

    /// Withdraws the approval and the tokens of the client `only`, or of all. Returns the number of tokens removed.
    fn revoke(&mut self, only: Option<&str>) -> usize {
        let is_revoked = |id: &str| only.is_none_or(|only| only == id);
        for client in &mut self.clients {
            if is_revoked(&client.id) {
                client.approved_at = None;
            }
        }

        let count_before = self.tokens.len();
        self.tokens.retain(|token| !is_revoked(&token.client_id));
        count_before - self.tokens.len()
    }
}

impl OAuthRegistry {
    pub fn in_home(home: PathBuf) -> Self {
        Self { home }
    }

    pub fn clients(&self) -> Result<Vec<OAuthClient>, WebError> {
        Ok(self.read()?.clients)
    }

    /// Removes the tokens of every client, or of the one whose id starts with `only`. Returns how many there were.
    pub fn revoke(&self, only: Option<&str>) -> Result<usize, WebError> {
        let clients = self.clients()?;
        let only = match only {
            Some(prefix) => Some(find_by_id_prefix(&clients, prefix)?.id.as_str()),
            None => None,
        };
        if clients.is_empty() {
            return Ok(0);
        }
        let Ok(removed) = self.update(|contents| Ok::<_, Infallible>(contents.revoke(only)))?;
        Ok(removed)
    }

    /// Reads the file. One that is missing or damaged counts as empty: it grants nothing, and the next registration
    /// replaces it.
    pub(super) fn read(&self) -> Result<RegistryContents, WebError> {
        let bytes = match fs::read(self.path()) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(RegistryContents::default()),
            Err(error) => return Err(self.unusable(error)),
        };
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        match serde_json::from_slice(json) {
            Ok(contents) => Ok(contents),
            Err(_) => {
                tracing::warn!("{} is damaged, so it grants nothing", self.path().display());
                Ok(RegistryContents::default())
            }
        }
    }

    /// Applies `edit` and returns its result. If that is `Ok`, the change is on disk by then; otherwise nothing is
    /// saved.
    pub(super) fn update<T, E>(
        &self,
        edit: impl FnOnce(&mut RegistryContents) -> Result<T, E>,
    ) -> Result<Result<T, E>, WebError> {
        let unusable = |error| self.unusable(error);
        // The file is replaced whole, so the lock that keeps processes from undoing each other is on its folder.
        let folder = File::open(&self.home).map_err(unusable)?;
        folder.lock().map_err(unusable)?;

        let mut contents = self.read()?;
        let result = edit(&mut contents);
        if result.is_ok() {
            self.save(&contents).map_err(unusable)?;
            folder.sync_all().map_err(unusable)?;
        }
        Ok(result)
    }

    fn save(&self, contents: &RegistryContents) -> io::Result<()> {
        // A temporary file has mode 0600 from the start.
        let mut temporary = NamedTempFile::new_in(&self.home)?;
        temporary.write_all(&serde_json::to_vec_pretty(contents)?)?;
        temporary.as_file().sync_all()?;
        temporary.persist(self.path()).map_err(|failed| failed.error)?;
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.home.join("oauth.json")
    }

    fn unusable(&self, error: io::Error) -> WebError {
        WebError::RegistryUnusable { path: self.path(), error }
    }
}

/// Returns the one client with this id, or with an id that starts with it if it is long enough to be a short id.
fn find_by_id_prefix<'a>(clients: &'a [OAuthClient], prefix: &str) -> Result<&'a OAuthClient, WebError> {
    let may_be_short_id = prefix.len() >= SHORT_ID_LEN;
    let is_match = |client: &&OAuthClient| client.id == prefix || (may_be_short_id && client.id.starts_with(prefix));
    let matching: Vec<_> = clients.iter().filter(is_match).collect();
    match matching[..] {
        [client] => Ok(client),
        _ => Err(WebError::ClientNotFound(prefix.into())),
    }
}

fn hash_token(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
