//! A record's words in a form that is small and quick to look up, and the words of a query.

use super::words::{POSITION, Role, Word, Words};

/// These bound the work that a query does on each record.
const MOST_QUERY_WORDS: usize = 256;
const LONGEST_PHRASE: usize = 32;

/// Each occurrence of a word as its hash plus its position, sorted: a word's occurrences are adjacent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Terms(Box<[u64]>);

impl Terms {
    pub(super) fn new(words: &Words) -> Self {
        let mut terms: Box<[u64]> = words.found.iter().map(|word| word.hash | word.position).collect();
        terms.sort_unstable();
        Self(terms)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    fn positions(&self, hash: u64) -> impl Iterator<Item = u64> {
        let from = &self.0[self.0.partition_point(|term| *term < hash)..];
        from.iter().take_while(move |term| *term & !POSITION == hash).map(|term| term & POSITION)
    }

    pub(super) fn count(&self, hash: u64) -> u32 {
        self.positions(hash).count() as u32
    }

    pub(super) fn has_phrase(&self, Query { phrase, .. }: &Query) -> bool {
        let [first, rest @ ..] = phrase.as_slice() else { return false };
        let follows = |start: u64, word: &Word| {
            self.0.binary_search(&(word.hash | (start + word.position - first.position).min(POSITION))).is_ok()
        };
        self.positions(first.hash).any(|start| rest.iter().all(|word| follows(start, word)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    /// Each only once.
    pub(super) hashes: Vec<u64>,
    phrase: Vec<Word>,
    /// How many of `hashes` a record needs before it could hold the phrase.
    pub(super) phrase_words: usize,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let words = Words::of(text).found;
        let phrase: Vec<_> =
            words.iter().copied().filter(|word| word.role == Role::Plain).take(LONGEST_PHRASE).collect();
        let mut hashes = Vec::new();
        let mut add = |words: &[Word]| {
            for word in words.iter().filter(|word| word.role != Role::Character) {
                if hashes.len() < MOST_QUERY_WORDS && !hashes.contains(&word.hash) {
                    hashes.push(word.hash);
                }
            }
            hashes.len()
        };
        let phrase_words = add(&phrase);
        add(&words);
        Self { hashes, phrase, phrase_words }
    }
}
