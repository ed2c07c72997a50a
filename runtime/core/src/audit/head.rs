//! The signed end of the audit chain. A head is signed only when someone asks for it, so no commit pays for that.
//!
//! A home is one MELRA store with its secret key.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::chain::{Hash, Hex, Position};
use crate::store::{StoreError, Vault};

/// The Ed25519 key by which anyone can check a home's signatures.
pub type PublicKey = Hex<32>;

/// A home's signed statement that its chain has reached this position. It is the last line of an export.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Head {
    pub sequence: u64,
    pub link: Hash,
    pub signature: Hex<64>,
    pub public_key: PublicKey,
}

impl Head {
    /// Signs `position`. The signing key is derived from the home's key, so there is no second secret to keep.
    pub fn sign(position: Position, vault: &dyn Vault) -> Result<Self, StoreError> {
        // A vault's digest is keyed, so even that of no data is a secret, and the same one every time.
        let seed = vault.digest("audit signing key", b"").parse();
        let Hex(seed) = seed.map_err(|detail| StoreError::KeyInvalid { detail })?;
        let key = SigningKey::from_bytes(&seed);

        let Position { sequence, link } = position;
        let signature = Hex(key.sign(signed_message(position).as_bytes()).to_bytes());
        Ok(Self { sequence, link, signature, public_key: Hex(key.verifying_key().to_bytes()) })
    }

    pub fn position(&self) -> Position {
        Position { sequence: self.sequence, link: self.link }
    }

    /// Whether the signature matches the head's own public key. That says nothing about whose key it is.
    pub(super) fn has_valid_signature(&self) -> bool {
        let Ok(key) = VerifyingKey::from_bytes(&self.public_key.0) else { return false };
        let signature = Signature::from_bytes(&self.signature.0);
        key.verify_strict(signed_message(self.position()).as_bytes(), &signature).is_ok()
    }
}

/// The text that a head's signature covers.
fn signed_message(Position { sequence, link }: Position) -> String {
    format!("melra-audit-1:{sequence}:{link}")
}
