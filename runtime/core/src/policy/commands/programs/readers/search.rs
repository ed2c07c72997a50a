//! Reads the arguments of the searches and filters whose files a row cannot place.

use super::prelude::*;
use crate::policy::commands::{programs::row::OptionEffect, ripgrep};

/// The operators of `test` that look at a file.
const FILE_TESTS: &str = "-b -c -d -e -f -G -g -h -k -L -N -O -p -r -S -s -u -w -x";

/// The most globs that narrow one search. With more, the whole folder counts as searched.
const MAX_NAME_GLOBS: usize = 8;
/// The longest name that a file can have.
const MAX_NAME_BYTES: usize = 255;

/// Whether `word` is a known glob for the name of a file, without a folder or alternatives.
pub(in super::super) fn is_name_glob(word: &Word) -> bool {
    word.form != WordForm::Unknown && word.text.len() <= MAX_NAME_BYTES && !word.text.contains(['/', '{'])
}

/// The arguments as text for the option tables of certain reads, unless one that is not known could be an option.
pub(in super::super) fn texts_of(words: &[Word]) -> Option<Vec<String>> {
    let mut texts = Vec::new();
    let mut has_ended_options = false;
    for word in words {
        let name = word.text.split('=').next().unwrap_or_default();
        let is_unknown_option = name.starts_with('-') && (word.form == WordForm::Unknown || !word.is_known(name));
        if (word.has_unknown_start() || is_unknown_option) && !has_ended_options {
            return None;
        }
        has_ended_options |= word.text == "--";
        texts.push(word.text.clone());
    }
    Some(texts)
}

pub(in super::super) fn read_grep(arguments: &Arguments<'_>, description: &mut Description) {
    if description.is_recursive || arguments.values("-d --directories").any(|action| action.text.starts_with("rec")) {
        let names: Vec<_> = arguments.values("--include").collect();
        read_searched_folders(arguments, &names, PathAction::Read, description);
        return;
    }
    for file in files_after_pattern(arguments) {
        description.add_path(file, PathAction::Read);
    }
}

/// The operands without the first, which is a pattern or a script unless an option gives that.
pub(in super::super) fn files_after_pattern<'a>(arguments: &'a Arguments<'_>) -> impl Iterator<Item = &'a Word> {
    arguments.operand_words().skip(usize::from(!arguments.has_effect(OptionEffect::ReplacesFirstOperand)))
}

pub(in super::super) fn read_ripgrep(arguments: &Arguments<'_>, description: &mut Description) {
    let is_read = texts_of(arguments.words).is_some_and(|texts| ripgrep::paths_if_read_only(&texts).is_some());
    if !is_read || arguments.may_have_other_flags {
        description.raise(Reach::Files);
    }
    let names: Vec<_> = arguments.values("-g --glob").filter(|glob| !glob.text.starts_with('!')).collect();
    let action = if arguments.has("--files") { PathAction::List } else { PathAction::Read };
    read_searched_folders(arguments, &names, action, description);
}

/// Adds the files that a recursive search reads, which `names` may narrow.
fn read_searched_folders(
    arguments: &Arguments<'_>,
    names: &[&Word],
    action: PathAction,
    description: &mut Description,
) {
    let mut roots: Vec<_> = files_after_pattern(arguments).cloned().collect();
    if roots.is_empty() {
        roots.push(Word::literal("."));
    }

    let are_plain = names.len() <= MAX_NAME_GLOBS && names.iter().all(|name| is_name_glob(name));
    let is_narrowed = are_plain && !names.is_empty() && !arguments.has("--exclude --exclude-from --iglob");
    for root in &roots {
        // If the operand is a file, it is searched whatever its name.
        description.add_path_use(root, action, !is_narrowed);
        for name in names.iter().filter(|_| is_narrowed) {
            description.add_path_use(&root.join(&Word::glob(format!("**/{name}"))), action, true);
        }
    }
}

/// A glob may give `uniq` or `xxd` a second file, which it then writes.
pub(in super::super) fn read_input_and_output(arguments: &Arguments<'_>, description: &mut Description) {
    if arguments.operand_words().any(|word| word.form != WordForm::Literal) {
        description.raise(Reach::Files);
    }
}

/// Some options of `jq` take two values.
pub(in super::super) fn read_jq(arguments: &Arguments<'_>, description: &mut Description) {
    let mut expects_filter = !arguments.has("-f --from-file");
    let mut takes_files = true;
    let mut words = arguments.words.iter();
    while let Some(word) = words.next() {
        match word.text.as_str() {
            "--arg" | "--argjson" => _ = words.nth(1),
            "--indent" | "-L" => _ = words.next(),
            "--rawfile" | "--slurpfile" | "--argfile" => {
                if let Some(file) = words.nth(1) {
                    description.add_path(file, PathAction::Read);
                }
            }
            "--args" | "--jsonargs" => takes_files = false,
            option if option.starts_with('-') => {}
            _ if expects_filter => expects_filter = false,
            _ if takes_files => description.add_path(word, PathAction::Read),
            _ => {}
        }
    }
}

/// The filter of `yq` may be left out.
pub(in super::super) fn read_yq(arguments: &Arguments<'_>, description: &mut Description) {
    let is_file = |word: &&Word| [".yml", ".yaml", ".json"].iter().any(|extension| word.text.ends_with(extension));
    if let Some(file) = arguments.operand_words().next().filter(is_file) {
        description.add_path(file, PathAction::Read);
    }
}

pub(in super::super) fn read_test(arguments: &Arguments<'_>, description: &mut Description) {
    for (operator, file) in arguments.words.iter().zip(arguments.words.iter().skip(1)) {
        if list_contains(FILE_TESTS, &operator.text) {
            description.add_path(file, PathAction::List);
        }
    }
}
