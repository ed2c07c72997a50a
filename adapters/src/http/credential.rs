//! Secrets, read afresh for each request.

use std::{env::VarError, fs::File, io::Read, os::unix::fs::PermissionsExt, path::Path};

use melra_core::policy::{Credential, Source};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};

use super::{echo::Echoes, error::HttpError};

const LONGEST_SOURCE: usize = 8192;

/// What one request carries, and how to keep it out of the response.
#[derive(Default)]
pub(super) struct Secrets {
    pub(super) names: Vec<String>,
    pub(super) headers: HeaderMap,
    pub(super) echoes: Echoes,
}

impl Secrets {
    pub(super) async fn read(credentials: &[(&str, &Credential)]) -> Result<Self, HttpError> {
        let Some((first, _)) = credentials.first() else { return Ok(Self::default()) };
        let owned: Vec<_> = credentials.iter().map(|&(name, it)| (name.to_owned(), it.clone())).collect();
        let read = tokio::task::spawn_blocking(move || Self::read_now(owned)).await;
        read.map_err(|_| HttpError::SourceInvalid((*first).into()))?
    }

    fn read_now(credentials: Vec<(String, Credential)>) -> Result<Self, HttpError> {
        let mut secrets = Self::default();
        for (name, Credential { source, inject, .. }) in credentials {
            let invalid = || HttpError::SourceInvalid(name.clone());
            let header = HeaderName::try_from(inject.header).map_err(|_| invalid())?;
            if secrets.headers.contains_key(&header) {
                continue;
            }
            let secret = secret_from(&source, &name)?;
            let scheme = inject.scheme.unwrap_or_default();
            let text = Zeroizing::new(format!("{scheme} {}", secret.expose_secret()));
            let mut value = HeaderValue::try_from(text.trim_start()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            secrets.headers.insert(header, value);
            secrets.echoes.watch_for(secret.expose_secret()).map_err(|_| invalid())?;
            secrets.names.push(name);
        }
        Ok(secrets)
    }
}

fn secret_from(source: &Source, name: &str) -> Result<SecretString, HttpError> {
    let missing = HttpError::SourceMissing(name.into());
    let invalid = HttpError::SourceInvalid(name.into());
    let text = match source {
        Source::Env(variable) => match std::env::var(variable) {
            Ok(text) => Zeroizing::new(text),
            Err(VarError::NotPresent) => return Err(missing),
            Err(VarError::NotUnicode(_)) => return Err(invalid),
        },
        Source::File(path) => text_in(path, name)?,
    };
    // A server drops the spaces around a header's value, so an echo would not have them.
    let (secret, if_empty) = match source {
        Source::Env(_) => (text.trim_matches(' '), missing),
        Source::File(_) => (text.trim(), HttpError::FileEmpty),
    };
    if secret.is_empty() {
        return Err(if_empty);
    }
    let is_printable = secret.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable && text.len() <= LONGEST_SOURCE { Ok(secret.into()) } else { Err(invalid) }
}

fn text_in(path: &Path, name: &str) -> Result<Zeroizing<String>, HttpError> {
    let invalid = |_| HttpError::SourceInvalid(name.into());
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|errno| match errno {
        Errno::LOOP => HttpError::FileIsLink,
        // What opening a socket gives, on Linux and on macOS.
        Errno::NXIO | Errno::OPNOTSUPP => HttpError::FileNotRegular,
        _ => HttpError::SourceMissing(name.into()),
    })?);
    let metadata = file.metadata().map_err(invalid)?;
    if !metadata.is_file() {
        return Err(HttpError::FileNotRegular);
    }
    if metadata.permissions().mode() & 0o177 != 0 {
        return Err(HttpError::FileTooOpen);
    }
    let mut text = Zeroizing::new(String::with_capacity(LONGEST_SOURCE + 1));
    file.take(LONGEST_SOURCE as u64 + 1).read_to_string(&mut text).map_err(invalid)?;
    Ok(text)
}
