//! Secret tokens and codes: generating them, and comparing them in constant time.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::WebError;

/// A token or a code. The type has neither `Debug` nor `Display`, so it reaches no log by accident.
pub(super) struct Secret(String);

impl Secret {
    /// Generates a secret of `BYTES` random bytes, written in hex.
    pub(super) fn random<const BYTES: usize>() -> Result<Self, WebError> {
        random_hex::<BYTES>().map(Self)
    }

    pub(super) fn reveal(&self) -> &str {
        &self.0
    }

    /// Returns whether `given` is this secret. An empty text never matches.
    pub(super) fn matches(&self, given: &str) -> bool {
        // Digests are compared, so that the time taken does not reveal the secret's length either.
        !given.is_empty() && bool::from(Sha256::digest(&self.0)[..].ct_eq(&Sha256::digest(given)[..]))
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

pub(super) fn random_hex<const BYTES: usize>() -> Result<String, WebError> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(WebError::NoRandomness)?;
    Ok(hex::encode(bytes))
}
