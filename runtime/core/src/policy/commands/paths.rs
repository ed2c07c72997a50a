//! Finds the file paths among a command's arguments.

use super::{
    git::{self, GitRead},
    program::is_path,
    programs::{Released, creates_paths, released_class},
    word_list::list_contains,
};
use crate::operation::shell_paths::unexpanded_start;

/// These subcommands create the files or folders that their arguments name.
const PATH_CREATING_GIT_SUBCOMMANDS: &str = "clone init mv worktree";

/// The arguments, or the values within them, that may name a file. Only what is certain to be text is left out, such
/// as the pattern of a search.
pub fn path_arguments<'a>(command: &str, args: &'a [String]) -> Vec<&'a str> {
    let known_paths = if is_path(command) {
        // A file may be any program, whatever its name.
        None
    } else {
        match released_class(command) {
            Released::Git => GitRead::parse(args).map(|read| read.path_arguments()),
            Released::Search(paths_if_read_only) => paths_if_read_only(args),
            _ => None,
        }
    };
    known_paths.unwrap_or_else(|| args.iter().map(String::as_str).collect())
}

/// Finds an argument such as `~/notes` from which the call would make a folder named `~`, as no shell expands it.
pub fn unexpanded_path_argument<'a>(command: &str, args: &'a [String]) -> Option<&'a str> {
    let creates_python_venv = || args.starts_with(&["-m".to_owned(), "venv".to_owned()]);
    let makes_paths = match released_class(command) {
        Released::Git => {
            git::subcommand(args).is_some_and(|subcommand| list_contains(PATH_CREATING_GIT_SUBCOMMANDS, subcommand))
        }
        _ => creates_paths(command) || creates_python_venv(),
    };
    if !makes_paths {
        return None;
    }
    let is_unexpanded = |arg: &&str| {
        let option_value = arg.split_once('=').filter(|(name, _)| name.starts_with('-'));
        unexpanded_start(option_value.map_or(arg, |(_, value)| value)).is_some()
    };
    args.iter().map(String::as_str).find(is_unexpanded)
}

/// Whether `arg` could be a network share or a device. On Windows, merely opening such a path sends the user's
/// credentials to a host.
pub(super) fn may_name_a_share_or_device(arg: &str) -> bool {
    arg.replace('\\', "/").contains("//") || arg.contains(r"\??\")
}

/// Whether `arg` has the form `//host/share`, alone or as an option's value, but not as part of a URL.
pub(super) fn names_a_share(arg: &str) -> bool {
    // Windows also spells a share as `\\host\share` or `\??\UNC\host\share`.
    let arg = arg.replace('\\', "/").replace("/??/UNC/", "//");
    arg.match_indices("//").any(|(offset, _)| {
        let (before, path) = arg.split_at(offset);
        let is_switch = before.starts_with(['-', '/'])
            && before.trim_matches(['-', '/', ':']).chars().all(|letter| letter.is_ascii_alphanumeric());
        let (host, share) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        let starts_a_value = before.is_empty() || before.ends_with('=') || is_switch;
        starts_a_value && !share.is_empty() && !host.contains(char::is_whitespace)
    })
}

/// Every path that `arg` could give: the argument itself, what follows its `=`, and each value that a group of short
/// options such as `-nfPATH` may end in.
pub fn possible_paths(arg: &str) -> impl Iterator<Item = &str> {
    let group = arg.strip_prefix('-').filter(|group| !group.starts_with('-')).unwrap_or_default();
    let letter_count = group.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'.').count();
    let attached_values = (1..=letter_count).filter_map(move |offset| group.get(offset..));
    let after_equals = arg.split_once('=').map(|(_, value)| value);
    [arg].into_iter().chain(after_equals).chain(attached_values)
}
