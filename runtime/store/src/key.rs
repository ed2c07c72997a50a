//! A home's secret key, and the separate keys derived from it for each use.

use std::{fmt, ops::RangeInclusive};

use aes_gcm::{
    Aes256Gcm,
    aead::{Aead, Payload},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use melra_core::store::{StoreError, Vault};
use secrecy::zeroize::Zeroizing;
use sha2::Sha256;

use crate::{
    compression::{compress, decompress},
    error::unavailable,
    request::MAX_TRANSFER_BYTES,
};

/// The first byte of an encrypted value. It says that the rest is AES-256-GCM: nonce, ciphertext and tag.
const ENCRYPTED: u8 = 1;
/// The first byte of a value that was compressed and then encrypted in the same way.
const COMPRESSED_AND_ENCRYPTED: u8 = 2;
/// Only values of these sizes are compressed. The length of a short one should say nothing more about its content.
const COMPRESSIBLE_BYTES: RangeInclusive<usize> = 1024..=MAX_TRANSFER_BYTES;
const NONCE_BYTES: usize = 12;

/// The keys derived from a home's secret. They encrypt records, make keyed digests and authenticate the store's socket.
pub struct HomeKey {
    encryption_key: Aes256Gcm,
    digest_key: Hmac<Sha256>,
    handshake_key: Hmac<Sha256>,
    fingerprint: String,
}

impl HomeKey {
    /// Reads 256 bits of canonical, unpadded base64url. An error names `source`, the file or variable that the text
    /// came from, and never quotes `text`.
    pub(crate) fn parse(text: &[u8], source: impl fmt::Display) -> Result<Self, StoreError> {
        // Text that is not base64url decodes to nothing, which the check of the length then refuses.
        let decoded = Zeroizing::new(URL_SAFE_NO_PAD.decode(text).unwrap_or_default());
        let secret = decoded.as_slice().try_into().map_err(|_| StoreError::KeyInvalid {
            detail: format!("{source} must hold 256 bits as 43 characters of unpadded base64url"),
        })?;

        let root_key = new_hmac(secret);
        let derive = |purpose| Zeroizing::new(compute_mac(&root_key, purpose, b"melra home key"));
        Ok(Self {
            encryption_key: Aes256Gcm::new((&*derive("sealing")).into()),
            digest_key: new_hmac(&derive("digests")),
            handshake_key: new_hmac(&derive("handshake")),
            fingerprint: hex::encode(*derive("check")),
        })
    }

    /// Returns a new random secret, as the text that [`HomeKey::parse`] reads.
    pub(crate) fn generate_text() -> Result<Zeroizing<String>, StoreError> {
        let secret = Zeroizing::new(random_bytes::<32>()?);
        Ok(Zeroizing::new(URL_SAFE_NO_PAD.encode(secret)))
    }

    /// Returns 64 hex digits that tell this key from any other and reveal nothing of it. The store keeps them as its
    /// "key check".
    pub(crate) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Returns the proof that the end of a socket that plays `role` has this key.
    pub(crate) fn handshake_proof(&self, role: &str, challenge: &[u8]) -> [u8; 32] {
        compute_mac(&self.handshake_key, role, challenge)
    }

    /// Returns `None` if `sealed` is malformed, was altered, or was encrypted under another label or key.
    fn decrypt(&self, label: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (&encoding, body) = sealed.split_first()?;
        let (nonce, ciphertext) = body.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload { msg: ciphertext, aad: &associated_data(encoding, label) };
        let content = self.encryption_key.decrypt(nonce.into(), payload).ok()?;
        if encoding == ENCRYPTED { Some(content) } else { decompress(&content) }
    }
}

impl Vault for HomeKey {
    /// Encrypts `plain` under a random nonce. The label is authenticated too, so the result cannot be passed off as
    /// another record.
    fn seal(&self, label: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        let compressed = COMPRESSIBLE_BYTES.contains(&plain.len()).then(|| compress(plain));
        let (encoding, content) = match &compressed {
            Some(compressed) if compressed.len() < plain.len() => (COMPRESSED_AND_ENCRYPTED, compressed.as_slice()),
            _ => (ENCRYPTED, plain),
        };
        let nonce = random_bytes::<NONCE_BYTES>()?;
        let ciphertext = self
            .encryption_key
            .encrypt(&nonce.into(), Payload { msg: content, aad: &associated_data(encoding, label) })
            .map_err(|_| unavailable(format!("{label} is too large to seal")))?;
        Ok([&[encoding][..], &nonce, &ciphertext].concat())
    }

    fn open(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.decrypt(label, sealed).ok_or_else(|| StoreError::Damaged {
            detail: format!("{label} was altered, or was not sealed for this record with this key"),
        })
    }

    fn digest(&self, purpose: &str, data: &[u8]) -> String {
        hex::encode(compute_mac(&self.digest_key, purpose, data))
    }
}

impl fmt::Debug for HomeKey {
    /// Shows nothing of the keys, so that they cannot reach a log.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("HomeKey(..)")
    }
}

/// Returns what is authenticated with a value. That includes its first byte, other than in the encoding of format 1.
fn associated_data(encoding: u8, label: &str) -> Vec<u8> {
    // No label starts with the byte 0xFF, which is never part of UTF-8.
    if encoding == ENCRYPTED { label.into() } else { [&[0xFF, encoding], label.as_bytes()].concat() }
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| unavailable(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes)
}

fn new_hmac(key: &[u8; 32]) -> Hmac<Sha256> {
    // Padding the key to a block, as HMAC itself would, allows the constructor that cannot fail.
    let mut block = Zeroizing::new([0; 64]);
    block[..32].copy_from_slice(key);
    Hmac::new((&*block).into())
}

/// Returns the HMAC of `data` for one `purpose`.
fn compute_mac(key: &Hmac<Sha256>, purpose: &str, data: &[u8]) -> [u8; 32] {
    // The length comes first so that no two pairs of purpose and data run together into the same bytes.
    let length = (purpose.len() as u64).to_be_bytes();
    key.clone().chain_update(length).chain_update(purpose).chain_update(data).finalize().into_bytes().into()
}
