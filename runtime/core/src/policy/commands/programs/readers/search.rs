//! Reads the arguments of the searches and filters whose files a row cannot place.

use super::prelude::*;
use crate::policy::commands::{programs::row::OptionEffect, ripgrep};

/// The operators of `test` that look at a file.
const FILE_TESTS: &str = "-b -c -d -e -f -G -g -h -k -L -N -O -p -r -S -s -u -w -x";

/// The arguments as text for the option tables of certain reads, unless one that is not known could be an option.
pub(in super::super) fn texts_of(words: &[Word]) -> Option<Vec<String>> {
    let mut texts = Vec::new();
    let mut has_ended_options = false;
    for word in words {
        let name = word.text.split('=').next().unwrap_or_default();
        let may_be_any_option = word.has_unknown_start() || name.starts_with('-') && !word.is_known(name);
        if may_be_any_option && !has_ended_options {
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
    if texts_of(arguments.words).is_none_or(|texts| ripgrep::paths_if_read_only(&texts).is_none()) {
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

    let are_plain = names.iter().all(|name| name.form != WordForm::Unknown && !name.text.contains(['/', '{']));
    for root in &roots {
        // A file that is named outright may be searched whatever its name, and a name with a dot may be a file.
        let may_be_file = root.text.rsplit('/').next().is_some_and(|name| name.contains(['.', '*']) && name != ".");
        if names.is_empty() || !are_plain || may_be_file {
            description.add_path_use(root, action, true);
            continue;
        }
        for name in names {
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
