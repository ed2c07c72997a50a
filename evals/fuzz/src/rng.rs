//! The seeded random number generator, and the mutations of text, bytes and JSON that all fuzz targets share.

use serde_json::{Value, json};

/// What parsers tend to trip on: separators, escapes, and characters whose length or case is not what it seems.
const AWKWARD_PIECES: &[&str] = &[
    "-", "--", "=", "/", "\\", "//", ".", "..", ":", "@", "?", "#", "&", "%", "%2e", "%2F", " ", "\t", "\n", "\0",
    "\"", "'", "$", "{", "}", "${{", "}}", "*", ",", "é", "İ", "ß", "\u{212a}", "\u{202e}", "\u{feff}", "🦀", "a", "Z",
    "0",
];

/// A SplitMix64 generator. It is written out here so that a seed means the same after any upgrade.
pub(crate) struct Rng(u64);

impl Rng {
    pub(crate) fn new(seed: u64, trial: u64) -> Self {
        Self(Self(Self(seed).next_u64() ^ trial).next_u64())
    }

    pub(crate) fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns a number from 0 up to but excluding `bound`, or 0 if `bound` is 0.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.next_u64() % bound.max(1) as u64) as usize
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Picks one of the words in a list that is separated by whitespace.
    pub(crate) fn pick_word<'a>(&mut self, words: &'a str) -> &'a str {
        self.pick(&words.split_whitespace().collect::<Vec<_>>())
    }

    pub(crate) fn list_of_up_to<T>(&mut self, max_length: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(max_length + 1)).map(|_| make(self)).collect()
    }

    /// Joins up to six pieces that parsers tend to trip on.
    pub(crate) fn awkward_text(&mut self) -> String {
        self.list_of_up_to(6, |rng| rng.pick(AWKWARD_PIECES)).concat()
    }

    /// Replaces up to two bytes of `text`, in whole characters, with an awkward piece or with nothing.
    pub(crate) fn mutate_text(&mut self, text: &str) -> String {
        let start = text.floor_char_boundary(self.below(text.len() + 1));
        let end = text.ceil_char_boundary((start + self.below(3)).min(text.len()));
        let inserted = if self.one_in(3) { "" } else { self.pick(AWKWARD_PIECES) };
        [&text[..start], inserted, &text[end..]].concat()
    }

    /// Makes one to three changes: flips a bit, removes or inserts bytes, or cuts off the end.
    pub(crate) fn mutate_bytes(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..=self.below(3) {
            let index = self.below(bytes.len());
            match self.below(5) {
                0 if index < bytes.len() => bytes[index] ^= 1 << self.below(8),
                1 if index < bytes.len() => {
                    bytes.remove(index);
                }
                2 => bytes.truncate(index),
                // If these bytes land on a length, that length claims up to 2^63 items.
                3 => {
                    bytes.splice(index..index, vec![0xff; self.below(9)]);
                }
                _ => bytes.insert(index, self.next_u64() as u8),
            }
        }
    }

    /// Changes one place in a document.
    pub(crate) fn mutate_json(&mut self, value: &mut Value) {
        let descends = !self.one_in(8);
        match value {
            Value::Object(members) if descends && !members.is_empty() => {
                let key = self.pick(&members.keys().collect::<Vec<_>>()).clone();
                match self.below(10) {
                    0 => {
                        members.remove(&key);
                    }
                    1 => {
                        members.insert(self.mutate_text(&key), json!(1));
                    }
                    _ => self.mutate_json(&mut members[&key]),
                }
            }
            Value::Array(items) if descends && !items.is_empty() => {
                let index = self.below(items.len());
                if self.one_in(5) { items.push(items[index].clone()) } else { self.mutate_json(&mut items[index]) }
            }
            Value::String(text) if descends => *text = self.mutate_text(text),
            _ => {
                *value = match self.below(5) {
                    0 => value.to_string().into(),
                    1 => json!([value]),
                    2 => self.awkward_text().into(),
                    3 => self.pick(&[json!(0), json!(-1), json!(100.0), json!(0.5), json!(1e300), json!(u64::MAX)]),
                    _ => self.pick(&[json!(null), json!(true), json!([]), json!({})]),
                }
            }
        }
    }
}
