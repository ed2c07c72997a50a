//! A record's words in a form that is small and quick to look up, and the words of a query.

use super::words::{POSITION_MASK, Word, WordList, WordRole};

// These two bound the work that a query does on each record.
const MAX_QUERY_WORDS: usize = 256;
const MAX_PHRASE_WORDS: usize = 32;

/// The words of one record. Each occurrence is one number, with the word's hash in its high bits and the position in
/// its low bits. The numbers are sorted, so the occurrences of a word are adjacent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Terms(Box<[u64]>);

impl Terms {
    pub(super) fn new(list: &WordList) -> Self {
        let mut terms: Box<[u64]> = list.words.iter().map(|word| word.hash | word.position).collect();
        terms.sort_unstable();
        Self(terms)
    }

    /// The memory that the terms take.
    pub fn size_in_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    /// The positions at which the word with `hash` occurs.
    fn positions(&self, hash: u64) -> impl Iterator<Item = u64> {
        let first = self.0.partition_point(|term| *term < hash);
        let occurrences = self.0[first..].iter().take_while(move |term| *term & !POSITION_MASK == hash);
        occurrences.map(|term| term & POSITION_MASK)
    }

    /// How often the word with `hash` occurs.
    pub(super) fn count(&self, hash: u64) -> u32 {
        self.positions(hash).count() as u32
    }

    /// Whether the record has the query's words in the same order and at the same distances.
    pub(super) fn has_phrase(&self, query: &Query) -> bool {
        let [first, rest @ ..] = query.phrase.as_slice() else { return false };
        let is_in_place = |start: u64, word: &Word| {
            let position = (start + word.position - first.position).min(POSITION_MASK);
            self.0.binary_search(&(word.hash | position)).is_ok()
        };
        self.positions(first.hash).any(|start| rest.iter().all(|word| is_in_place(start, word)))
    }
}

/// The text of a search, split into words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    /// The hash of each distinct word. Those of the phrase come first.
    pub(super) hashes: Vec<u64>,
    /// The query's first plain words, in order. A record that has them in this order scores higher.
    phrase: Vec<Word>,
    /// How many of `hashes` belong to the phrase. A record needs all of those before it could hold the phrase.
    pub(super) phrase_hash_count: usize,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let words = WordList::from_text(text).words;
        let plain_words = words.iter().copied().filter(|word| word.role == WordRole::Plain);
        let phrase: Vec<_> = plain_words.take(MAX_PHRASE_WORDS).collect();

        let mut hashes = Vec::new();
        add_distinct_hashes(&mut hashes, &phrase);
        let phrase_hash_count = hashes.len();
        add_distinct_hashes(&mut hashes, &words);
        Self { hashes, phrase, phrase_hash_count }
    }
}

fn add_distinct_hashes(hashes: &mut Vec<u64>, words: &[Word]) {
    for word in words.iter().filter(|word| word.role != WordRole::Character) {
        if hashes.len() < MAX_QUERY_WORDS && !hashes.contains(&word.hash) {
            hashes.push(word.hash);
        }
    }
}
