//! Splits text of any script into the words that a search compares.

use std::hash::{DefaultHasher, Hasher};

use unicode_general_category::{GeneralCategory, get_general_category};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// The low bits of a word's hash, which are left zero so that its position fits in them.
pub(super) const POSITION_MASK: u64 = (1 << 24) - 1;

/// One occurrence of a word in a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Word {
    /// The hash of the word's normalised spelling, without the bits of [`POSITION_MASK`].
    pub hash: u64,
    /// How many words come before this one. A phrase is found by comparing positions.
    pub position: u64,
    pub role: WordRole,
}

/// How a word was cut from its text, which decides when it counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WordRole {
    /// A word, a part of an identifier, or two neighbouring characters of a script without spaces.
    Plain,
    /// All of an identifier's parts as one word, so that `JavaScript` and `javascript` find each other.
    Joined,
    /// One character among others of a script without spaces. A query asks for it only by giving it alone.
    Character,
}

/// How a character takes part in words.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CharClass {
    /// Spaces and punctuation, which belong to no word.
    Separator,
    /// A letter or digit of a script that puts spaces between words.
    Spaced,
    /// A character of a script without spaces between words, such as Chinese or Thai.
    Unspaced,
}

/// The words of one text or several, in order.
#[derive(Default)]
pub(super) struct WordList {
    pub words: Vec<Word>,
    next_position: u64,
    /// A buffer for the spelling of the word that is being added, which saves an allocation for each.
    spelling: String,
}

impl WordList {
    pub(super) fn from_text(text: &str) -> Self {
        let mut words = Self::default();
        words.append_text(text);
        words
    }

    /// Adds the words of one more text, without their accents.
    pub(super) fn append_text(&mut self, text: &str) {
        let letters: Vec<char> = if text.is_ascii() {
            text.chars().collect()
        } else {
            text.nfkd().filter(|letter| !is_accent(*letter)).nfc().collect()
        };
        for run in letters.chunk_by(|left, right| classify_char(*left) == classify_char(*right)) {
            match classify_char(run[0]) {
                CharClass::Separator => {}
                CharClass::Spaced => self.add_identifier(run),
                CharClass::Unspaced => self.add_unspaced_run(run),
            }
        }
        // No phrase reaches from one text into the next.
        self.next_position += 1;
    }

    /// The hashes of the words that have `role`, in order.
    pub(super) fn hashes(&self, role: WordRole) -> impl Iterator<Item = u64> {
        self.words.iter().filter(move |word| word.role == role).map(|word| word.hash)
    }

    /// Adds each part of a word or identifier, and also the whole if it has several parts.
    fn add_identifier(&mut self, run: &[char]) {
        let first_position = self.next_position;
        for piece in run.split(|letter| *letter == '_') {
            let mut start = 0;
            for end in (1..=piece.len()).filter(|end| *end == piece.len() || starts_a_part(piece, *end)) {
                self.add_word(&piece[start..end], self.next_position, WordRole::Plain);
                start = end;
                self.next_position += 1;
            }
        }
        if self.next_position > first_position + 1 {
            self.add_word(run, first_position, WordRole::Joined);
        }
    }

    /// Adds each character of a script without spaces, and each pair of neighbours.
    fn add_unspaced_run(&mut self, run: &[char]) {
        let single_role = if run.len() == 1 { WordRole::Plain } else { WordRole::Character };
        for index in 0..run.len() {
            self.add_word(&run[index..=index], self.next_position, single_role);
            if let Some(pair) = run.get(index..index + 2) {
                self.add_word(pair, self.next_position, WordRole::Plain);
            }
            self.next_position += 1;
        }
    }

    /// Adds one word, in lower case and in the form that it shares with its plural.
    fn add_word(&mut self, letters: &[char], position: u64, role: WordRole) {
        let spelling = &mut self.spelling;
        spelling.clear();
        for letter in letters.iter().flat_map(|letter| letter.to_lowercase()) {
            // These have no decomposition, and people type them plainly all the same.
            match letter {
                '_' => {}
                'ß' => spelling.push_str("ss"),
                'æ' => spelling.push_str("ae"),
                'œ' => spelling.push_str("oe"),
                'ø' => spelling.push('o'),
                'ł' => spelling.push('l'),
                'đ' => spelling.push('d'),
                'ı' => spelling.push('i'),
                'ς' => spelling.push('σ'),
                letter => spelling.push(letter),
            }
        }
        normalise_plural(spelling);
        let hash = hash_text(spelling) & !POSITION_MASK;
        self.words.push(Word { hash, position: position.min(POSITION_MASK), role });
    }
}

/// Hashes a text. The hash is only ever held in memory, so it may differ between builds.
pub(super) fn hash_text(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// Gives an English noun and its regular plural one spelling, which need not be a word: `cache` becomes `cach`.
fn normalise_plural(word: &mut String) {
    // A final `s` is dropped, except after `s`, `u` or `i`, as in `class`, `status` and `analysis`.
    if word.len() > 3 && matches!(word.as_bytes(), [.., before, b's'] if !b"sui".contains(before)) {
        word.pop();
    }
    // Then `querie` becomes `query`, and `classe`, `branche` and `indexe` lose their `e`.
    match word.as_bytes() {
        [.., _, _, b'i', b'e'] => word.replace_range(word.len() - 2.., "y"),
        [.., b's', b's', b'e'] | [.., b'c' | b's', b'h', b'e'] | [.., _, _, b'x', b'e'] => {
            word.truncate(word.len() - 1)
        }
        _ => {}
    }
}

/// Whether a capital begins a part of a camel-case name: `parse|HTTP|Response`, `utf8|Text`, but not `UR|Ls`.
fn starts_a_part(word: &[char], index: usize) -> bool {
    let is_capitalised = || matches!(&word[index + 1..], rest @ [next, ..] if next.is_lowercase() && rest != ['s']);
    word[index].is_uppercase() && (word[index - 1].is_lowercase() || is_capitalised())
}

/// Whether `letter` is a mark that writers often leave out. Other marks, such as the vowel signs of Indian scripts, are
/// part of the spelling.
fn is_accent(letter: char) -> bool {
    let latin_greek_cyrillic = '\u{300}'..='\u{36f}';
    let hebrew_arabic = '\u{591}'..='\u{6ed}';
    let variation_selectors = '\u{fe00}'..='\u{fe0f}';
    latin_greek_cyrillic.contains(&letter)
        || hebrew_arabic.contains(&letter) && is_combining_mark(letter)
        || variation_selectors.contains(&letter)
}

fn classify_char(letter: char) -> CharClass {
    match letter {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => CharClass::Spaced,
        _ if letter.is_ascii() => CharClass::Separator,
        // Emoji are written without spaces between them.
        _ if get_general_category(letter) == GeneralCategory::OtherSymbol => CharClass::Unspaced,
        _ if !letter.is_alphanumeric() && !is_combining_mark(letter) => CharClass::Separator,
        // These are Thai and Lao, Burmese, Khmer, kana and Han, Hangul (whose words carry their particles), more Han.
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}' => CharClass::Unspaced,
        _ => CharClass::Spaced,
    }
}
