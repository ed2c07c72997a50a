//! Seeded choices, and the mutations that all targets share.

use serde_json::{Value, json};

/// What parsers tend to trip on: separators, escapes, and characters whose length or case is not what it seems.
const AWKWARD: &[&str] = &[
    "-", "--", "=", "/", "\\", "//", ".", "..", ":", "@", "?", "#", "&", "%", "%2e", "%2F", " ", "\t", "\n", "\0",
    "\"", "'", "$", "{", "}", "${{", "}}", "*", ",", "é", "İ", "ß", "\u{212a}", "\u{202e}", "\u{feff}", "🦀", "a", "Z",
    "0",
];

/// SplitMix64, written out so that a seed means the same after any upgrade.
pub(crate) struct Dice(u64);

impl Dice {
    pub(crate) fn new(seed: u64, trial: u64) -> Self {
        Self(Self(Self(seed).roll() ^ trial).roll())
    }

    pub(crate) fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound.max(1) as u64) as usize
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub(crate) fn word<'a>(&mut self, words: &'a str) -> &'a str {
        self.pick(&words.split_whitespace().collect::<Vec<_>>())
    }

    pub(crate) fn up_to<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| make(self)).collect()
    }

    pub(crate) fn noise(&mut self) -> String {
        self.up_to(6, |dice| dice.pick(AWKWARD)).concat()
    }

    pub(crate) fn mutate_text(&mut self, text: &str) -> String {
        let start = text.floor_char_boundary(self.below(text.len() + 1));
        let end = text.ceil_char_boundary((start + self.below(3)).min(text.len()));
        let inserted = if self.one_in(3) { "" } else { self.pick(AWKWARD) };
        [&text[..start], inserted, &text[end..]].concat()
    }

    pub(crate) fn mutate_bytes(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..=self.below(3) {
            let at = self.below(bytes.len());
            match self.below(5) {
                0 if at < bytes.len() => bytes[at] ^= 1 << self.below(8),
                1 if at < bytes.len() => drop(bytes.remove(at)),
                2 => bytes.truncate(at),
                // Where this lands on a length, it claims up to 2^63 items.
                3 => drop(bytes.splice(at..at, vec![0xff; self.below(9)])),
                _ => bytes.insert(at, self.roll() as u8),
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
                    0 => drop(members.remove(&key)),
                    1 => drop(members.insert(self.mutate_text(&key), json!(1))),
                    _ => self.mutate_json(&mut members[&key]),
                }
            }
            Value::Array(items) if descends && !items.is_empty() => {
                let at = self.below(items.len());
                if self.one_in(5) { items.push(items[at].clone()) } else { self.mutate_json(&mut items[at]) }
            }
            Value::String(text) if descends => *text = self.mutate_text(text),
            _ => {
                *value = match self.below(5) {
                    0 => value.to_string().into(),
                    1 => json!([value]),
                    2 => self.noise().into(),
                    3 => self.pick(&[json!(0), json!(-1), json!(100.0), json!(0.5), json!(1e300), json!(u64::MAX)]),
                    _ => self.pick(&[json!(null), json!(true), json!([]), json!({})]),
                }
            }
        }
    }
}
