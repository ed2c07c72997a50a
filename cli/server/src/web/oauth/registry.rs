//! `oauth.json`: the clients that have registered, and the hashes of their tokens.
//!
//! It is read anew for each use, so a revocation by another process holds from the next request.

use std::{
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

use crate::web::WebError;

const MOST_CLIENTS: usize = 100;
const MOST_TOKENS: usize = 200;
const LONGEST_PRINCIPAL_NAME: usize = 60;
/// As much of an id as a principal shows.
const SHORT_ID: usize = 8;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
    pub registered_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    hash: String,
    client_id: String,
    issued_at: Timestamp,
}

/// Both lists are oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Book {
    clients: Vec<Client>,
    tokens: Vec<Token>,
}

#[derive(Clone)]
pub struct Registry {
    home: PathBuf,
}

impl Client {
    /// The link that leads the identity of all that it plans.
    pub fn principal(&self) -> Principal {
        let plain = self.name.chars().filter(|letter| letter.is_ascii_alphanumeric() || " ._-".contains(*letter));
        let name: String = plain.take(LONGEST_PRINCIPAL_NAME).collect();
        let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("client");
        Principal { kind: PrincipalKind::Harness, id: format!("{name}#{:.SHORT_ID$}", self.id) }
    }
}

impl Book {
    pub(super) fn client(&self, id: &str) -> Option<&Client> {
        self.clients.iter().find(|client| client.id == id)
    }

    pub(super) fn holder_of(&self, token: &str) -> Option<&Client> {
        let hash = hash(token);
        self.client(&self.tokens.iter().find(|issued| issued.hash == hash)?.client_id)
    }

    /// `None` if every place is an approved client's.
    pub(super) fn register(&mut self, client: Client) -> Option<()> {
        if self.clients.len() >= MOST_CLIENTS {
            self.clients.remove(self.clients.iter().position(|client| client.approved_at.is_none())?);
        }
        self.clients.push(client);
        Some(())
    }

    pub(super) fn approve(&mut self, id: &str, now: Timestamp) -> Option<()> {
        self.clients.iter_mut().find(|client| client.id == id)?.approved_at = Some(now);
        Some(())
    }

    /// `None` if the client has been revoked since it was approved.
    pub(super) fn issue(&mut self, client_id: String, token: &str, now: Timestamp) -> Option<()> {
        self.client(&client_id)?.approved_at?;
        self.tokens.push(Token { hash: hash(token), client_id, issued_at: now });
        self.tokens.drain(..self.tokens.len().saturating_sub(MOST_TOKENS));
        Some(())
    }

    /// Returns the number of tokens removed.
    fn revoke(&mut self, only: Option<&str>) -> usize {
        let before = self.tokens.len();
        let is_meant = |id: &str| only.is_none_or(|only| only == id);
        self.tokens.retain(|token| !is_meant(&token.client_id));
        self.clients.iter_mut().filter(|client| is_meant(&client.id)).for_each(|client| client.approved_at = None);
        before - self.tokens.len()
    }
}

impl Registry {
    pub fn at(home: PathBuf) -> Self {
        Self { home }
    }

    pub fn clients(&self) -> Result<Vec<Client>, WebError> {
        Ok(self.read()?.clients)
    }

    /// Removes the tokens of every client, or of the one whose id starts with `only`. Returns how many there were.
    pub fn revoke(&self, only: Option<&str>) -> Result<usize, WebError> {
        let clients = self.clients()?;
        let named = |start: &str| {
            let fits = |client: &&Client| client.id == start || start.len() >= SHORT_ID && client.id.starts_with(start);
            match clients.iter().filter(fits).collect::<Vec<_>>()[..] {
                [client] => Ok(client.id.as_str()),
                _ => Err(WebError::ClientNotFound(start.into())),
            }
        };
        let only = only.map(named).transpose()?;
        if clients.is_empty() {
            return Ok(0);
        }
        Ok(self.change(|book| Some(book.revoke(only)))?.unwrap_or(0))
    }

    /// Empty if there is no file, or if it is damaged: then it grants nothing, and the next registration replaces it.
    pub(super) fn read(&self) -> Result<Book, WebError> {
        let bytes = match fs::read(self.file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Book::default()),
            bytes => bytes.map_err(|error| self.unusable(error))?,
        };
        let book = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        let complain = |_: &_| tracing::warn!("{} is damaged, so it grants nothing", self.file().display());
        Ok(book.inspect_err(complain).unwrap_or_default())
    }

    /// Saves what `edit` does, unless it returns `None`. It blocks until that is on disk.
    pub(super) fn change<T>(&self, edit: impl FnOnce(&mut Book) -> Option<T>) -> Result<Option<T>, WebError> {
        // The file is replaced whole, so the lock that keeps processes from undoing each other is on its folder.
        let folder = File::open(&self.home).and_then(|folder| folder.lock().map(|()| folder));
        let folder = folder.map_err(|error| self.unusable(error))?;
        let mut book = self.read()?;
        let Some(result) = edit(&mut book) else { return Ok(None) };
        self.save(&book).and_then(|()| folder.sync_all()).map_err(|error| self.unusable(error))?;
        Ok(Some(result))
    }

    fn save(&self, book: &Book) -> io::Result<()> {
        // It has mode 0600 from the start.
        let mut draft = NamedTempFile::new_in(&self.home)?;
        draft.write_all(&serde_json::to_vec_pretty(book)?)?;
        draft.as_file().sync_all()?;
        draft.persist(self.file()).map(drop).map_err(|refused| refused.error)
    }

    fn file(&self) -> PathBuf {
        self.home.join("oauth.json")
    }

    fn unusable(&self, error: io::Error) -> WebError {
        WebError::RegistryUnusable { path: self.file(), error }
    }
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
