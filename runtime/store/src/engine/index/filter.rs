//! A Bloom filter, which tells with one small read that a table lacks a key. Most commits ask about new keys.
//!
//! The filter is a row of lines. A key sets some bits of one line, and each line ends in a checksum of its own.

pub(super) const LINE_BYTES: usize = 64;
const BIT_BYTES: usize = LINE_BYTES - 4;
/// With these two, about one absent key in a hundred passes.
const KEYS_PER_LINE: usize = 44;
const BITS_PER_KEY: u32 = 6;

/// All that the filter needs to know of a key.
#[derive(Clone, Copy)]
pub(super) struct KeyHash(u32);

impl KeyHash {
    pub(super) fn of(key: &[u8]) -> Self {
        Self(crc32fast::hash(key))
    }

    /// Returns the number of this key's line.
    pub(super) fn line(self, line_count: usize) -> usize {
        self.draw(0) % line_count.max(1)
    }

    /// Returns the byte and the mask of each bit that this key sets in its line.
    fn bits(self) -> impl Iterator<Item = (usize, u8)> {
        (1..=BITS_PER_KEY).map(move |round| self.draw(round) % (BIT_BYTES * 8)).map(|bit| (bit / 8, 1 << (bit % 8)))
    }

    /// Derives a number from the hash. Multiplying and folding removes the patterns that a CRC keeps.
    fn draw(self, round: u32) -> usize {
        const ODD_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
        let mixed = (u64::from(self.0) << 8 | u64::from(round)).wrapping_mul(ODD_MULTIPLIER);
        ((mixed ^ (mixed >> 32)).wrapping_mul(ODD_MULTIPLIER) >> 32) as usize
    }
}

/// Builds the filter of `keys`. `salt` ties its checksums to the part of the table that it describes.
pub(super) fn build(keys: &[KeyHash], salt: u32) -> Vec<[u8; LINE_BYTES]> {
    let line_count = keys.len().div_ceil(KEYS_PER_LINE);
    let mut lines = vec![[0; LINE_BYTES]; line_count];
    for key in keys {
        for (byte, mask) in key.bits() {
            lines[key.line(line_count)][byte] |= mask;
        }
    }
    for (number, line) in lines.iter_mut().enumerate() {
        let crc = checksum(line, number, salt);
        line[BIT_BYTES..].copy_from_slice(&crc);
    }
    lines
}

/// Whether `line` is as it was built.
pub(super) fn is_whole(line: &[u8; LINE_BYTES], number: usize, salt: u32) -> bool {
    line[BIT_BYTES..] == checksum(line, number, salt)
}

/// Whether a key whose line this is may be in the table.
pub(super) fn may_contain(line: &[u8; LINE_BYTES], key: KeyHash) -> bool {
    key.bits().all(|(byte, mask)| line[byte] & mask != 0)
}

fn checksum(line: &[u8; LINE_BYTES], number: usize, salt: u32) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt.wrapping_add(number as u32));
    hasher.update(&line[..BIT_BYTES]);
    hasher.finalize().to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_passes_and_few_others_do() {
        let hash = |number: u32| KeyHash::of(format!("chain/{number:012x}").as_bytes());
        let lines = build(&Vec::from_iter((0..10_000).map(hash)), 0);
        let passes = |number: &u32| may_contain(&lines[hash(*number).line(lines.len())], hash(*number));
        assert_eq!((0..10_000).filter(passes).count(), 10_000);
        assert!((10_000..20_000).filter(passes).count() < 200);
    }
}
