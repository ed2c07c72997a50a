//! Turns the pieces of one word into the arguments that a program gets: braces, `~`, splitting and globs.

use super::{Result, ScriptReader, pieces::Piece};
use crate::policy::commands::word::{Word, WordForm, WordRoot};

/// A word whose braces give more words than this counts as unknown.
const MAX_BRACE_WORDS: usize = 256;

/// The arguments that some words expand to.
#[derive(Debug, Default)]
pub(super) struct Fields {
    pub words: Vec<Word>,
    /// Whether a part that is not known could split into further arguments.
    pub may_have_more: bool,
}

impl ScriptReader {
    /// Expands `word`, and adds its arguments to `fields`.
    pub(super) fn expand_into(&mut self, word: &str, fields: &mut Fields) -> Result<()> {
        let pieces = self.pieces_of_word(word)?;
        let Some(alternatives) = self.expand_braces(pieces)? else {
            fields.words.push(Word::unknown());
            fields.may_have_more = true;
            return Ok(());
        };
        for pieces in alternatives {
            split_into(&self.with_tilde_expanded(pieces), fields);
        }
        Ok(())
    }

    /// Expands a word that is neither split nor matched against files, such as the value of a variable.
    pub(super) fn expand_whole(&mut self, word: &str) -> Result<Word> {
        let pieces = self.pieces_of_word(word)?;
        Ok(join_pieces(&self.with_tilde_expanded(pieces)))
    }

    fn with_tilde_expanded(&self, mut pieces: Vec<Piece>) -> Vec<Piece> {
        let prefix_length = pieces.iter().take_while(|piece| **piece != Piece::Bare('/')).count();
        let prefix = &pieces[..prefix_length];
        if prefix.first() == Some(&Piece::Bare('~')) && prefix.iter().all(|piece| matches!(piece, Piece::Bare(_))) {
            // Another user's home is some folder outside the workspace.
            let other_home = Word { text: "/*".into(), ..Word::unknown() };
            let home = if prefix_length == 1 { self.state.value_of("HOME") } else { other_home };
            pieces.splice(..prefix_length, [Piece::Quoted(home)]);
        }
        pieces
    }

    /// Returns `None` if there are too many words.
    fn expand_braces(&mut self, pieces: Vec<Piece>) -> Result<Option<Vec<Vec<Piece>>>> {
        let mut expanded = Vec::new();
        let mut pending = vec![pieces];
        while let Some(pieces) = pending.pop() {
            let Some(braces) = find_braces(&pieces) else {
                expanded.push(pieces);
                continue;
            };
            for alternative in braces.alternatives(&pieces).into_iter().rev() {
                self.spend(pieces.iter().map(Piece::size).sum())?;
                pending.push([&pieces[..braces.open], &alternative, &pieces[braces.close + 1..]].concat());
                if pending.len() + expanded.len() > MAX_BRACE_WORDS {
                    return Ok(None);
                }
            }
        }
        Ok(Some(expanded))
    }
}

impl Piece {
    fn size(&self) -> usize {
        match self {
            Self::Bare(_) => 1,
            Self::Quoted(word) | Self::Unquoted(word) => word.text.len() + 1,
        }
    }
}

/// The positions, among a word's pieces, of a list like `{a,b}` or a sequence like `{1..9}`.
struct Braces {
    open: usize,
    commas: Vec<usize>,
    close: usize,
}

impl Braces {
    fn alternatives(&self, pieces: &[Piece]) -> Vec<Vec<Piece>> {
        if self.commas.is_empty() {
            return vec![vec![Piece::Quoted(Word::unknown())]];
        }
        let starts = [&self.open].into_iter().chain(&self.commas);
        let ends = self.commas.iter().chain([&self.close]);
        starts.zip(ends).map(|(start, end)| pieces[start + 1..*end].to_vec()).collect()
    }
}

/// Finds the braces that open first.
fn find_braces(pieces: &[Piece]) -> Option<Braces> {
    let mut open: Vec<(Braces, bool)> = Vec::new();
    let mut found = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        match (piece, open.last_mut()) {
            (Piece::Bare('{'), _) => open.push((Braces { open: index, commas: Vec::new(), close: index }, false)),
            (Piece::Bare(','), Some((braces, _))) => braces.commas.push(index),
            (Piece::Bare('.'), Some((_, has_dots))) => *has_dots |= pieces.get(index + 1) == Some(piece),
            (Piece::Bare('}'), Some(_)) => {
                let (braces, has_dots) = open.pop()?;
                if has_dots || !braces.commas.is_empty() {
                    found.push(Braces { close: index, ..braces });
                }
            }
            _ => {}
        }
    }
    found.into_iter().min_by_key(|braces| braces.open)
}

/// One argument while it is put together.
#[derive(Default)]
struct FieldBuilder {
    /// The text, for an argument that turns out to be literal.
    plain: String,
    /// The text as a glob, for any other.
    glob: String,
    form: Option<WordForm>,
    root: Option<WordRoot>,
    /// Whether there is a `[` outside quotes, so that a `]` makes a glob.
    has_open_class: bool,
}

impl FieldBuilder {
    fn push_word(&mut self, word: &Word) {
        // After a space, the home folder may begin a path of a script, as in `sh -c "rm $HOME/a"`.
        if word.root == WordRoot::Home && self.plain.ends_with(' ') {
            return self.push_word(&Word { text: word.glob_text(), ..Word::unknown() });
        }
        // A home or temporary folder in the middle of a word is some path that is not known here.
        if word.root != WordRoot::None && !self.plain.is_empty() && !self.plain.ends_with(['=', '@']) {
            return self.push_word(&Word::unknown());
        }
        if word.root != WordRoot::None && self.plain.is_empty() {
            self.root = Some(word.root);
        }
        self.plain += &word.text;
        self.glob += &word.glob_text();
        self.form = self.form.max(Some(word.form));
    }

    fn push_unquoted(&mut self, letter: char) {
        self.has_open_class |= letter == '[';
        let is_glob = matches!(letter, '*' | '?') || letter == ']' && self.has_open_class;
        self.plain.push(letter);
        self.glob.extend((letter == '\\').then_some('\\').into_iter().chain([letter]));
        self.form = self.form.max(Some(if is_glob { WordForm::Glob } else { WordForm::Literal }));
    }

    /// Returns `None` if nothing was added, not even an empty pair of quotes.
    fn finish(self) -> Option<Word> {
        let form = self.form?;
        let text = if form == WordForm::Literal { self.plain } else { self.glob };
        let root = self.root.unwrap_or(WordRoot::None);
        let after_root = text.strip_prefix('~').or(text.strip_prefix("$TMPDIR")).unwrap_or_default();
        // What follows may make another path of the folder, as in `$HOME.old`, or lead out of it.
        let leaves_root = !after_root.is_empty() && !after_root.starts_with('/')
            || root == WordRoot::Temporary && text.contains("..");
        if root != WordRoot::None && leaves_root {
            return Some(Word { text: "/*".into(), ..Word::unknown() });
        }
        Some(Word { text, form, root })
    }
}

/// Joins pieces into one word, in which nothing is split and nothing is a glob.
pub(super) fn join_pieces(pieces: &[Piece]) -> Word {
    let mut field = FieldBuilder::default();
    for piece in pieces {
        match piece {
            Piece::Bare(letter) => field.push_word(&Word::literal(*letter)),
            Piece::Quoted(word) | Piece::Unquoted(word) => field.push_word(word),
        }
    }
    field.finish().unwrap_or_else(|| Word::literal(""))
}

fn split_into(pieces: &[Piece], fields: &mut Fields) {
    let mut field = FieldBuilder::default();
    for piece in pieces {
        match piece {
            Piece::Bare(letter) => field.push_unquoted(*letter),
            Piece::Quoted(word) => field.push_word(word),
            Piece::Unquoted(word) if word.as_literal().is_none() => {
                fields.may_have_more |= word.form == WordForm::Unknown && word.root == WordRoot::None
                    || word.text.contains(char::is_whitespace);
                field.push_word(word);
            }
            Piece::Unquoted(word) => {
                for letter in word.text.chars() {
                    if matches!(letter, ' ' | '\t' | '\n') {
                        fields.words.extend(std::mem::take(&mut field).finish());
                    } else {
                        field.push_unquoted(letter);
                    }
                }
            }
        }
    }
    fields.words.extend(field.finish());
}
