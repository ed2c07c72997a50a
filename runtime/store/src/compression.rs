//! The one way in which the store compresses: an LZ4 block that may refer to a fixed dictionary.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict, uncompressed_size};

/// Text that most records contain, so that even one small record compresses. It is part of the format.
const DICTIONARY: &[u8] = include_bytes!("compression.dictionary");

/// One byte of an LZ4 block stands for at most this many.
const MAX_RATIO: usize = 255;

/// Compresses fewer than 4 GiB.
pub(crate) fn compress(plain: &[u8]) -> Vec<u8> {
    compress_prepend_size_with_dict(plain, DICTIONARY)
}

/// Returns `None` if `compressed` is not what [`compress`] gives.
pub(crate) fn decompress(compressed: &[u8]) -> Option<Vec<u8>> {
    // The stated size is allocated at once, so an impossible one is refused first.
    let (size, _) = uncompressed_size(compressed).ok()?;
    if size / MAX_RATIO > compressed.len() {
        return None;
    }
    decompress_size_prepended_with_dict(compressed, DICTIONARY).ok()
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    /// With any other dictionary, stored records would decompress to other bytes.
    #[test]
    fn the_dictionary_is_that_of_format_2() {
        let expected = "c24aec0352d8ab4bd835e5cb8e6a4e8416b5a93556b6fd063ef568d86ac509b0";
        assert_eq!(hex::encode(Sha256::digest(DICTIONARY)), expected);
    }

    #[test]
    fn the_most_compressible_input_comes_back_and_an_impossible_size_is_refused() {
        let zeros = vec![0; 8 << 20];
        assert!(decompress(&compress(&zeros)) == Some(zeros));
        assert_eq!(decompress(&[0xFF, 0xFF, 0xFF, 0xFF, 0]), None);
    }
}
