//! Makes job ids that show which adapter issued them.
//!
//! A job id is a version 4 UUID: 8 random bytes, 4 that name the issuer, and a 4-byte checksum of those 12. So the id
//! of another adapter's job can be told from a made-up one with nothing stored.

use melra_core::id::JobId;
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// Issues the job ids of one adapter.
pub(super) struct JobIdIssuer {
    /// The random number that names this issuer in each of its ids.
    tag: u32,
}

impl JobIdIssuer {
    pub(super) fn new() -> Self {
        Self { tag: tag_of(Uuid::new_v4()) }
    }

    pub(super) fn issue(&self) -> JobId {
        JobId(with_checksum(random_part_of(Uuid::new_v4()), self.tag))
    }

    /// Whether `id` is a real job id that another issuer made.
    pub(super) fn is_from_another_issuer(&self, JobId(id): JobId) -> bool {
        let has_valid_checksum = id == with_checksum(random_part_of(id), tag_of(id));
        has_valid_checksum && tag_of(id) != self.tag
    }
}

/// Returns bytes 0 to 7 of `id`, which include the UUID's version.
fn random_part_of(id: Uuid) -> u64 {
    id.as_u64_pair().0
}

/// Returns bytes 8 to 11 of `id`, which begin with the UUID's variant bits.
fn tag_of(id: Uuid) -> u32 {
    (id.as_u64_pair().1 >> 32) as u32
}

/// Puts an id together from its first two parts and their checksum.
fn with_checksum(random_part: u64, tag: u32) -> Uuid {
    let digest = Sha256::new().chain_update(random_part.to_be_bytes()).chain_update(tag.to_be_bytes()).finalize();
    let checksum = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
    Uuid::from_u64_pair(random_part, u64::from(tag) << 32 | u64::from(checksum))
}
