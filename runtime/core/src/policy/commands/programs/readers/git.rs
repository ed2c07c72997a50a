//! Reads what the rows of git's subcommands cannot say.

use super::{git_config, names, prelude::*, search::texts_of};
use crate::policy::commands::git::GitRead;

/// With these, a subcommand that otherwise only adds can overwrite a file, a branch or a commit.
const OVERWRITING_OPTIONS: &str = "-B -C -f --amend --discard-changes --force --force-create --output";

/// Reads the options before the subcommand, and lowers the reach of a call that is certain to be a read.
pub(in super::super) fn read(arguments: &Arguments<'_>, description: &mut Description) {
    let position = arguments.subcommand_position.unwrap_or(arguments.words.len());
    let (leading_words, from_subcommand) = arguments.words.split_at(position);
    let Some(program) = arguments.rows.first() else { return };
    let leading = Arguments::parse(program, leading_words);

    git_config::read_overrides(&leading, description);
    names::guess_added_subcommand(arguments, description);
    description.call.is_redefined |= leading.values("--exec-path").next().is_some();
    let is_plain = !description.call.is_redefined
        && !arguments.may_have_other_flags
        && !leading.may_have_unknown_option()
        && !leading.has("-p --paginate")
        && leading.operands.is_empty()
        && leading.values("-c --config-env").all(git_config::only_changes_output);
    let checked = if from_subcommand.is_empty() { arguments.words } else { from_subcommand };
    let is_read = texts_of(checked).is_some_and(|texts| GitRead::parse(&texts).is_some());
    if is_read && (is_plain || from_subcommand.is_empty()) {
        description.call.reach = Reach::Read;
        description.call.runs_code = false;
    }

    let overwrites = arguments
        .options
        .iter()
        .skip(leading.options.len())
        .any(|option| list_contains(OVERWRITING_OPTIONS, &option.name));
    description.call.only_adds &= !overwrites && description.call.reach > Reach::Read;

    let action = if description.call.reach == Reach::Read { PathAction::List } else { PathAction::Write };
    for repository in leading.values("--git-dir") {
        description.add_path(repository, action);
    }
}

/// Adds the flags that a refspec or `--mirror` stands for, so that a rule about those flags matches.
pub(in super::super) fn read_push(arguments: &Arguments<'_>, description: &mut Description) {
    let has_refspec = |start: char| arguments.operand_words().any(|word| word.text.starts_with(start));
    if has_refspec('+') || arguments.has("--mirror") {
        description.call.flags.push("--force".to_owned());
    }
    if has_refspec(':') {
        description.call.flags.push("--delete".to_owned());
    }
}

/// Corrects the paths of a subcommand whose operands may be revisions. `HEAD:a` names the file `a`.
pub(in super::super) fn read_revisions(arguments: &Arguments<'_>, description: &mut Description) {
    // The value of `-L` may end in a file, as in `-L1,5:a`.
    for range in arguments.values("-L").filter(|range| range.text.contains(':')) {
        description.add_path(range, PathAction::Read);
    }
    let is_revision = |text: &str| {
        let is_range = text.contains("..") && !text.split('/').any(|name| name == "..");
        is_range || text == "HEAD" || text.starts_with("HEAD~") || text.starts_with("HEAD^") || text.contains("@{")
    };
    description.call.paths.retain_mut(|used| {
        if used.action == PathAction::Write {
            return true;
        }
        // A pathspec such as `:!a` or `:(exclude)a` leaves files out.
        if [":!", ":^", ":(exclude"].iter().any(|start| used.path.text.starts_with(start)) {
            return false;
        }
        match used.path.text.rsplit_once(':') {
            Some((_, file)) => {
                used.path = used.path.part(file);
                !used.path.text.is_empty()
            }
            None => !is_revision(&used.path.text),
        }
    });
}

pub(in super::super) fn read_clean(arguments: &Arguments<'_>, description: &mut Description) {
    let action = if arguments.has("-n --dry-run") { PathAction::List } else { PathAction::Delete };
    if arguments.operands.is_empty() {
        description.add_path_use(&Word::literal("."), action, true);
    }
    for path in arguments.operand_words() {
        description.add_path_use(path, action, true);
    }
}

pub(in super::super) fn read_restore(arguments: &Arguments<'_>, description: &mut Description) {
    let only_unstages = arguments.has("-S --staged") && !arguments.has("-W --worktree");
    for path in arguments.operand_words() {
        description.add_path(path, if only_unstages { PathAction::List } else { PathAction::Write });
    }
}

/// Without `--`, the first operand of `checkout` is a branch or a file, and the others are files.
pub(in super::super) fn read_checkout(arguments: &Arguments<'_>, description: &mut Description) {
    description.call.only_adds = arguments.has("-b");
    let may_start_with_file = arguments.separator.is_none() && !arguments.has("-B -b --orphan");
    for (position, word) in arguments.operand_words().enumerate() {
        if position >= arguments.separator.unwrap_or(1) {
            description.add_path(word, PathAction::Write);
        } else if may_start_with_file {
            description.add_path(word, PathAction::Mention);
        }
    }
}
