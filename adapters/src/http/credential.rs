//! Reads the secrets that a request carries from their files or environment variables, afresh for each request.

use std::{env::VarError, fs::File, io::Read, os::unix::fs::PermissionsExt, path::Path};

use melra_core::policy::{Credential, Source};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};

use super::{error::HttpError, masking::SecretMasker};

const MAX_SOURCE_BYTES: usize = 8192;
/// The permission bits that a credential's file must not have: all but its owner's read and write.
const FORBIDDEN_PERMISSIONS: u32 = 0o177;

/// The credentials that one request carries, and the means to keep them out of its response.
#[derive(Default)]
pub(super) struct LoadedCredentials {
    /// The names that policy gives the credentials. Unlike the headers, these are no secret.
    pub(super) names: Vec<String>,
    pub(super) headers: HeaderMap,
    pub(super) masker: SecretMasker,
}

impl LoadedCredentials {
    /// Reads the secrets of the named `credentials`, on the blocking pool.
    pub(super) async fn load(credentials: &[(&str, &Credential)]) -> Result<Self, HttpError> {
        let Some(&(first_name, _)) = credentials.first() else { return Ok(Self::default()) };
        let owned = credentials.iter().map(|&(name, credential)| (name.to_owned(), credential.clone())).collect();
        let loaded = tokio::task::spawn_blocking(move || Self::load_blocking(owned)).await;
        loaded.map_err(|_| HttpError::CredentialInvalid(first_name.into()))?
    }

    fn load_blocking(credentials: Vec<(String, Credential)>) -> Result<Self, HttpError> {
        let mut loaded = Self::default();
        for (name, Credential { source, inject, .. }) in credentials {
            let invalid = || HttpError::CredentialInvalid(name.clone());
            let header = HeaderName::try_from(inject.header).map_err(|_| invalid())?;
            // Of two credentials for one header, the first is used.
            if loaded.headers.contains_key(&header) {
                continue;
            }

            let secret = read_secret(&source, &name)?;
            let scheme = inject.scheme.unwrap_or_default();
            let header_text = Zeroizing::new(format!("{scheme} {}", secret.expose_secret()));
            let mut value = HeaderValue::try_from(header_text.trim_start()).map_err(|_| invalid())?;
            value.set_sensitive(true);

            loaded.headers.insert(header, value);
            loaded.masker.add_secret(secret.expose_secret()).map_err(|_| invalid())?;
            loaded.names.push(name);
        }
        Ok(loaded)
    }
}

/// Reads and trims the secret of the credential `name`, which must be printable ASCII.
fn read_secret(source: &Source, name: &str) -> Result<SecretString, HttpError> {
    let text = match source {
        Source::Env(variable) => read_variable(variable, name)?,
        Source::File(path) => read_private_file(path, name)?,
    };
    // A server drops the spaces around a header's value, so an echo would not have them.
    let secret = match source {
        Source::Env(_) => text.trim_matches(' '),
        Source::File(_) => text.trim(),
    };
    if secret.is_empty() {
        return Err(match source {
            Source::Env(_) => HttpError::CredentialMissing(name.into()),
            Source::File(_) => HttpError::CredentialFileEmpty,
        });
    }

    let is_printable = secret.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_printable || text.len() > MAX_SOURCE_BYTES {
        return Err(HttpError::CredentialInvalid(name.into()));
    }
    Ok(secret.into())
}

fn read_variable(variable: &str, name: &str) -> Result<Zeroizing<String>, HttpError> {
    match std::env::var(variable) {
        Ok(text) => Ok(Zeroizing::new(text)),
        Err(VarError::NotPresent) => Err(HttpError::CredentialMissing(name.into())),
        Err(VarError::NotUnicode(_)) => Err(HttpError::CredentialInvalid(name.into())),
    }
}

/// Reads a regular file that only its owner may use, up to one byte past the size limit.
fn read_private_file(path: &Path, name: &str) -> Result<Zeroizing<String>, HttpError> {
    // `NOFOLLOW` refuses a link, and `NONBLOCK` keeps the open from waiting for ever on a named pipe.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(descriptor) => File::from(descriptor),
        Err(Errno::LOOP) => return Err(HttpError::CredentialFileIsLink),
        // These are what opening a socket gives, on Linux and on macOS.
        Err(Errno::NXIO | Errno::OPNOTSUPP) => return Err(HttpError::CredentialFileNotRegular),
        Err(_) => return Err(HttpError::CredentialMissing(name.into())),
    };

    let invalid = |_| HttpError::CredentialInvalid(name.into());
    let metadata = file.metadata().map_err(invalid)?;
    if !metadata.is_file() {
        return Err(HttpError::CredentialFileNotRegular);
    }
    if metadata.permissions().mode() & FORBIDDEN_PERMISSIONS != 0 {
        return Err(HttpError::CredentialFileTooOpen);
    }

    // The buffer never has to grow, which would leave a copy of the secret behind.
    let mut text = Zeroizing::new(String::with_capacity(MAX_SOURCE_BYTES + 1));
    file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_string(&mut text).map_err(invalid)?;
    Ok(text)
}
