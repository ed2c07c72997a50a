//! Reads changes to git's configuration, some keys of which make git run a program.

use super::prelude::*;
use crate::policy::commands::programs::row::{PUSH, SYSTEM};

/// The sections in which any key can name a program, or a further file of settings.
const CODE_SECTIONS: &str = "alias browser credential difftool filter guitool hook include includeif man mergetool \
    pager protocol sendemail trailer";
/// The last parts of the other keys that can.
const CODE_NAMES: &str = "alternaterefscommand askpass browser cmd command defaultkeycommand difffilter driver editor \
    external fsmonitor gitproxy hookspath packobjectshook pager program receivepack sshcommand templatedir textconv \
    update uploadpack vcs worktree";
/// Those of `CODE_NAMES` whose value is shell code.
const SCRIPT_NAMES: &str = "askpass cmd command driver editor external fsmonitor pager sshcommand textconv";
/// The values that turn a helper program off.
const HARMLESS_VALUES: [&str; 6] = ["", "cat", "true", "false", ":", "/dev/null"];
/// The most aliases that are read in one call.
const MAX_ALIASES: usize = 4;

/// Whether the key, which is in lower case, can make git run a program.
fn is_code_key(key: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    list_contains(CODE_SECTIONS, section) || list_contains(CODE_NAMES, name)
}

/// Whether a `key=value` that is given with `-c` is certain to change only how the output looks.
pub(in super::super) fn only_changes_output(setting: &Word) -> bool {
    let setting = setting.as_literal().unwrap_or_default().to_ascii_lowercase();
    ["color.", "core.quotepath="].iter().any(|start| setting.starts_with(start)) || setting == "core.pager=cat"
}

/// Reads the settings that `-c` and its like give for one call.
pub(in super::super) fn read_overrides(arguments: &Arguments<'_>, description: &mut Description) {
    let from_variables = arguments.values("--config-env").map(|setting| (setting, true));
    for (setting, names_variable) in
        arguments.values("-c --config").map(|setting| (setting, false)).chain(from_variables)
    {
        let (key, value) = setting.text.split_once('=').unwrap_or((&setting.text, ""));
        let value = if names_variable { Word::unknown() } else { setting.part(value) };
        let is_known = setting.is_known(key);
        let key = key.to_ascii_lowercase();
        // With this, git runs the subcommand that is spelt most like an unknown one.
        if key == "help.autocorrect" {
            read_alias(arguments, None, description);
        }
        if is_known && (!is_code_key(&key) || HARMLESS_VALUES.contains(&value.text.as_str())) {
            continue;
        }

        description.call.is_redefined = true;
        if !is_known || key.starts_with("include") || key.starts_with("alias.") {
            read_alias(arguments, key.starts_with("alias.").then_some(&value), description);
        } else if let Some(script) = value.after("!") {
            description.add_helper(&script);
        } else if list_contains(SCRIPT_NAMES, key.rsplit('.').next().unwrap_or_default()) {
            description.add_helper(&value);
        }
    }
}

/// Reads the command that an alias stands for. Git ignores an alias that has the name of one of its own subcommands.
fn read_alias(arguments: &Arguments<'_>, definition: Option<&Word>, description: &mut Description) {
    if arguments.operands.is_empty() {
        return;
    }
    // An alias that is not read could stand for anything.
    let definition = definition.and_then(Word::as_literal).filter(|_| description.call.wrapped.len() < MAX_ALIASES);
    let Some(definition) = definition else { return description.raise(PUSH) };
    if let Some(script) = definition.strip_prefix('!') {
        return description.wrap(WrappedBody::Script(Word::literal(script)));
    }
    let defined = definition.split_whitespace().map(|word| Word::literal(word.replace(['\'', '"', '\\'], "")));
    let given = arguments.operand_words().skip(1).cloned();
    description.wrap(WrappedBody::Words([Word::literal("git")].into_iter().chain(defined).chain(given).collect()));
}

pub(in super::super) fn read_config(arguments: &Arguments<'_>, description: &mut Description) {
    let operands: Vec<_> = arguments.operand_words().collect();
    let (verb, operands) = match operands.split_first() {
        Some((first, rest)) if first.as_literal().is_some_and(|text| !text.contains('.')) => {
            (first.text.as_str(), rest)
        }
        _ => ("", operands.as_slice()),
    };
    let only_looks =
        list_contains("get list", verb) || arguments.has("-l --get --get-all --get-regexp --get-urlmatch --list");
    let edits_freely = list_contains("edit rename-section", verb) || arguments.has("-e --edit --rename-section");
    let removes = list_contains("unset remove-section", verb) || arguments.has("--remove-section --unset --unset-all");
    let sets = !removes && operands.len() > 1;
    let changes = !only_looks && (edits_freely || removes || sets);

    for file in arguments.values("-f --file") {
        description.add_path(file, if changes { PathAction::Write } else { PathAction::Read });
    }
    if !changes || arguments.has("-f --file") {
        return;
    }
    let may_run_code = |key: &&Word| key.as_literal().is_none_or(|key| is_code_key(&key.to_ascii_lowercase()));
    if arguments.has("--global --system") {
        description.raise(SYSTEM);
    } else if edits_freely || sets && operands.first().is_some_and(may_run_code) {
        description.add_path(&Word::literal(".git/config"), PathAction::Write);
    }
}
