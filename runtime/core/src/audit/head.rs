//! The end of the chain, signed. It is signed when it is asked for, so no commit pays for a signature.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::chain::{Hash, Hex, Position};
use crate::store::{StoreError, Vault};

pub type PublicKey = Hex<32>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Head {
    pub sequence: u64,
    pub link: Hash,
    pub signature: Hex<64>,
    pub public_key: PublicKey,
}

impl Head {
    /// The signing key is derived from the home's key, so there is no second secret to keep.
    pub fn sign(position: Position, vault: &dyn Vault) -> Result<Self, StoreError> {
        let seed = vault.digest("audit signing key", b"").parse();
        let Hex(seed) = seed.map_err(|detail| StoreError::KeyInvalid { detail })?;
        let key = SigningKey::from_bytes(&seed);
        let Position { sequence, link } = position;
        let signature = Hex(key.sign(message(position).as_bytes()).to_bytes());
        Ok(Self { sequence, link, signature, public_key: Hex(key.verifying_key().to_bytes()) })
    }

    pub fn position(&self) -> Position {
        Position { sequence: self.sequence, link: self.link }
    }

    pub(super) fn is_signed(&self) -> bool {
        let message = message(self.position());
        let signature = Signature::from_bytes(&self.signature.0);
        VerifyingKey::from_bytes(&self.public_key.0)
            .is_ok_and(|key| key.verify_strict(message.as_bytes(), &signature).is_ok())
    }
}

fn message(Position { sequence, link }: Position) -> String {
    format!("melra-audit-1:{sequence}:{link}")
}
