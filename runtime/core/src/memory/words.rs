//! Splits text of any script into the words that a search compares.

use std::hash::{DefaultHasher, Hasher};

use unicode_general_category::{GeneralCategory, get_general_category};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// The low bits of [`Word::hash`] are zero, so that a position fits in them.
pub(super) const POSITION: u64 = (1 << 24) - 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Word {
    /// Only ever held in memory, so it may differ between builds.
    pub hash: u64,
    pub position: u64,
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A word, a part of an identifier, or two neighbouring characters of a script without spaces.
    Plain,
    /// All of an identifier's parts as one word, so that `JavaScript` and `javascript` find each other.
    Joined,
    /// One character among others of a script without spaces. A query asks for it only by giving it alone.
    Character,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Script {
    Gap,
    Spaced,
    Unspaced,
}

/// The words of one text or several, in order.
#[derive(Default)]
pub(super) struct Words {
    pub found: Vec<Word>,
    pub positions: u64,
    spelling: String,
}

impl Words {
    pub(super) fn of(text: &str) -> Self {
        let mut words = Self::default();
        words.read(text);
        words
    }

    pub(super) fn read(&mut self, text: &str) {
        let letters: Vec<char> = match text.is_ascii() {
            true => text.chars().collect(),
            false => text.nfkd().filter(|letter| !is_accent(*letter)).nfc().collect(),
        };
        for run in letters.chunk_by(|left, right| script(*left) == script(*right)) {
            match script(run[0]) {
                Script::Gap => {}
                Script::Spaced => self.identifier(run),
                Script::Unspaced => self.characters(run),
            }
        }
        // No phrase reaches from one text into the next.
        self.positions += 1;
    }

    pub(super) fn hashes(&self, role: Role) -> impl Iterator<Item = u64> {
        self.found.iter().filter(move |word| word.role == role).map(|word| word.hash)
    }

    fn identifier(&mut self, run: &[char]) {
        let first = self.positions;
        for piece in run.split(|letter| *letter == '_') {
            let mut start = 0;
            for end in (1..=piece.len()).filter(|end| *end == piece.len() || starts_a_part(piece, *end)) {
                self.add(&piece[start..end], self.positions, Role::Plain);
                (start, self.positions) = (end, self.positions + 1);
            }
        }
        if self.positions > first + 1 {
            self.add(run, first, Role::Joined);
        }
    }

    fn characters(&mut self, run: &[char]) {
        for at in 0..run.len() {
            self.add(&run[at..=at], self.positions, if run.len() == 1 { Role::Plain } else { Role::Character });
            if let Some(pair) = run.get(at..at + 2) {
                self.add(pair, self.positions, Role::Plain);
            }
            self.positions += 1;
        }
    }

    fn add(&mut self, letters: &[char], position: u64, role: Role) {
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
        drop_plural(spelling);
        self.found.push(Word { hash: hash(spelling) & !POSITION, position: position.min(POSITION), role });
    }
}

pub(super) fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// Gives an English noun and its regular plural one spelling, which need not be a word: `cache` becomes `cach`.
fn drop_plural(word: &mut String) {
    if word.len() > 3 && matches!(word.as_bytes(), [.., before, b's'] if !b"sui".contains(before)) {
        word.pop();
    }
    match word.as_bytes() {
        [.., _, _, b'i', b'e'] => word.replace_range(word.len() - 2.., "y"),
        [.., b's', b's', b'e'] | [.., b'c' | b's', b'h', b'e'] | [.., _, _, b'x', b'e'] => drop(word.pop()),
        _ => {}
    }
}

/// Whether a capital begins a part of a camel-case name: `parse|HTTP|Response`, `utf8|Text`, but not `UR|Ls`.
fn starts_a_part(word: &[char], at: usize) -> bool {
    let is_capitalised = || matches!(&word[at + 1..], rest @ [next, ..] if next.is_lowercase() && rest != ['s']);
    word[at].is_uppercase() && (word[at - 1].is_lowercase() || is_capitalised())
}

/// Marks that writers often leave out. Others, such as the vowel signs of Indian scripts, are part of the spelling.
fn is_accent(letter: char) -> bool {
    let latin_greek_cyrillic = '\u{300}'..='\u{36f}';
    let hebrew_arabic = '\u{591}'..='\u{6ed}';
    let variation_selectors = '\u{fe00}'..='\u{fe0f}';
    latin_greek_cyrillic.contains(&letter)
        || hebrew_arabic.contains(&letter) && is_combining_mark(letter)
        || variation_selectors.contains(&letter)
}

fn script(letter: char) -> Script {
    match letter {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => Script::Spaced,
        _ if letter.is_ascii() => Script::Gap,
        // Emoji.
        _ if get_general_category(letter) == GeneralCategory::OtherSymbol => Script::Unspaced,
        _ if !letter.is_alphanumeric() && !is_combining_mark(letter) => Script::Gap,
        // Thai and Lao, Burmese, Khmer, kana and Han, Hangul (whose words carry their particles), more Han.
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}' => Script::Unspaced,
        _ => Script::Spaced,
    }
}
