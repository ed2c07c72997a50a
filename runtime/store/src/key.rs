//! A home's secret key, and the separate keys derived from it for each use.

use std::fmt;

use aes_gcm::{
    Aes256Gcm,
    aead::{Aead, Payload},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use melra_core::store::{StoreError, Vault};
use secrecy::zeroize::Zeroizing;
use sha2::Sha256;

use crate::error::unavailable;

/// The first byte of a sealed value: AES-256-GCM, as nonce, ciphertext and tag.
const SEALED_FORMAT: u8 = 1;
const NONCE_BYTES: usize = 12;

pub struct HomeKey {
    sealing: Aes256Gcm,
    digests: Hmac<Sha256>,
    handshake: Hmac<Sha256>,
    check: String,
}

impl HomeKey {
    /// Reads 256 bits of canonical, unpadded base64url. An error names `source` and never quotes `text`.
    pub(crate) fn parse(text: &[u8], source: impl fmt::Display) -> Result<Self, StoreError> {
        let decoded = Zeroizing::new(URL_SAFE_NO_PAD.decode(text).unwrap_or_default());
        let secret = decoded.as_slice().try_into().map_err(|_| StoreError::KeyInvalid {
            detail: format!("{source} must hold 256 bits as 43 characters of unpadded base64url"),
        })?;
        let root = keyed(secret);
        let derive = |purpose| Zeroizing::new(authenticate(&root, purpose, b"melra home key"));
        Ok(Self {
            sealing: Aes256Gcm::new((&*derive("sealing")).into()),
            digests: keyed(&derive("digests")),
            handshake: keyed(&derive("handshake")),
            check: hex::encode(*derive("check")),
        })
    }

    /// The text of a new key.
    pub(crate) fn generate() -> Result<Zeroizing<String>, StoreError> {
        Ok(Zeroizing::new(URL_SAFE_NO_PAD.encode(Zeroizing::new(random::<32>()?))))
    }

    /// Tells this key from any other, and reveals nothing of it.
    pub(crate) fn check(&self) -> &str {
        &self.check
    }

    /// Shows the other end of a socket that the one playing `role` has this key.
    pub(crate) fn prove(&self, role: &str, challenge: &[u8]) -> [u8; 32] {
        authenticate(&self.handshake, role, challenge)
    }
}

impl Vault for HomeKey {
    fn seal(&self, label: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        let nonce = random::<NONCE_BYTES>()?;
        let body = self
            .sealing
            .encrypt(&nonce.into(), Payload { msg: plain, aad: label.as_bytes() })
            .map_err(|_| unavailable(format!("{label} is too large to seal")))?;
        Ok([&[SEALED_FORMAT][..], &nonce, &body].concat())
    }

    fn open(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        sealed
            .strip_prefix(&[SEALED_FORMAT])
            .and_then(<[u8]>::split_first_chunk::<NONCE_BYTES>)
            .and_then(|(nonce, msg)| self.sealing.decrypt(nonce.into(), Payload { msg, aad: label.as_bytes() }).ok())
            .ok_or_else(|| StoreError::Damaged {
                detail: format!("{label} was altered, or was not sealed for this record with this key"),
            })
    }

    fn digest(&self, purpose: &str, data: &[u8]) -> String {
        hex::encode(authenticate(&self.digests, purpose, data))
    }
}

impl fmt::Debug for HomeKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("HomeKey(..)")
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| unavailable(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes)
}

/// Pads the key to a block as HMAC itself would, which allows the constructor that cannot fail.
fn keyed(key: &[u8; 32]) -> Hmac<Sha256> {
    let mut block = Zeroizing::new([0; 64]);
    block[..32].copy_from_slice(key);
    Hmac::new((&*block).into())
}

/// The length comes first so that no two pairs of purpose and data run together into the same bytes.
fn authenticate(key: &Hmac<Sha256>, purpose: &str, data: &[u8]) -> [u8; 32] {
    let length = (purpose.len() as u64).to_be_bytes();
    key.clone().chain_update(length).chain_update(purpose).chain_update(data).finalize().into_bytes().into()
}
