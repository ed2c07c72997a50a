//! Recognises the `git` calls that only read, and those that stay on this computer.

mod syntax;

use super::{
    options::{self, OptionTable, ParsedArg},
    word_list::list_contains,
};

/// The subcommands that do not use the network.
const LOCAL_SUBCOMMANDS: &str = "status log diff show rev-parse ls-files blame branch tag \
    add commit checkout switch merge stash apply cat-file cherry-pick clean describe for-each-ref init ls-tree \
    merge-base mv reflog reset restore rev-list revert rm shortlog show-ref worktree";
/// The options that a read may have before its subcommand.
const LEADING_OPTIONS: &str = "--no-pager -P --no-optional-locks --literal-pathspecs --no-replace-objects";
/// The sections of the configuration that a read may look up. Others, such as `http`, can hold credentials.
const READABLE_SECTIONS: &str = "branch core init pull push remote user";
/// The options of `log` and its like whose value is never a file's name.
const TEXT_OPTIONS: &str = "G I S author committer format grep grep-reflog ignore-matching-lines line-prefix pretty \
    word-diff-regex";

/// A `git` call that changes nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitRead<'a> {
    /// The options before the subcommand.
    pub leading: &'a [String],
    /// The one or two words of the subcommand, such as `log`, or `stash` and `list`.
    pub subcommand: &'a [String],
    /// The arguments after the subcommand.
    pub rest: &'a [String],
    /// `rest`, split into options and operands.
    parsed: Vec<ParsedArg<'a>>,
}

impl<'a> GitRead<'a> {
    /// Parses the arguments of `git`. Returns `None` unless the call only reads.
    pub fn parse(args: &'a [String]) -> Option<Self> {
        let position = args.iter().position(|arg| !list_contains(LEADING_OPTIONS, arg))?;
        let (leading, args) = args.split_at(position);
        let (table, word_count) = read_only_subcommand(args)?;
        let (subcommand, rest) = args.split_at(word_count);
        let read = Self { leading, subcommand, rest, parsed: table.parse(rest)? };
        let is_read = read.has_harmless_operands() && !read.parsed.iter().any(runs_a_program);
        is_read.then_some(read)
    }

    /// The words of the subcommand, joined by a space.
    pub fn name(&self) -> String {
        self.subcommand.join(" ")
    }

    /// The operands and option values that may name a file.
    pub(super) fn path_arguments(&self) -> Vec<&'a str> {
        match self.name().as_str() {
            // `-e` gives the pattern, and `-f` a file of patterns.
            "grep" => options::searched_paths(&self.parsed, "e", "f"),
            // For `blame`, `-S` names a file, so no option is left out as text.
            "blame" => options::values_except(&self.parsed, ""),
            _ => options::values_except(&self.parsed, TEXT_OPTIONS),
        }
    }

    /// Whether the operands leave the call a read. For several subcommands, an operand turns a listing into a change.
    fn has_harmless_operands(&self) -> bool {
        let operands: Vec<_> = self.parsed.iter().filter_map(ParsedArg::operand).collect();
        match self.name().as_str() {
            // An operand is a name to create, unless one of these options makes it a pattern.
            "branch" => operands.is_empty() || options::has_any_option(&self.parsed, "list"),
            "tag" => operands.is_empty() || options::has_any_option(&self.parsed, "list l"),
            // An operand could be a further subcommand.
            "remote" => operands.is_empty(),
            "reflog" => matches!(operands[..], [] | ["HEAD"]),
            // These hand their arguments on to another parser, and may drop the `--` on the way.
            "stash list" | "stash show" | "reflog show" => !operands.iter().any(|operand| operand.starts_with('-')),
            // A second operand is a value to set.
            "symbolic-ref" => operands.len() == 1,
            // Whatever follows the key is a value to set, even if it looks like an option.
            "config" | "config get" => operands.len() == 1 && self.rest.last().is_some_and(|key| is_readable_key(key)),
            _ => true,
        }
    }
}

/// If `args` begin with a subcommand that can be a read, returns its option table and the number of words in its name.
fn read_only_subcommand(args: &[String]) -> Option<(OptionTable, usize)> {
    let second = args.get(1).map(String::as_str);
    Some(match (args.first()?.as_str(), second) {
        ("stash", Some("list" | "show")) | ("reflog", Some("show")) => (syntax::HISTORY, 2),
        ("remote", Some("get-url")) => (syntax::REMOTE_URL, 2),
        ("worktree", Some("list")) => (syntax::WORKTREE_LISTING, 2),
        ("config", Some("get")) => (syntax::CONFIG_LOOKUP, 2),
        ("config", _) => (syntax::CONFIG_LOOKUP, 1),
        ("log" | "diff" | "show" | "reflog" | "rev-list" | "diff-tree", _) => (syntax::HISTORY, 1),
        ("--version" | "-v" | "version", _) => (syntax::VERSION, 1),
        ("blame", _) => (syntax::BLAME, 1),
        ("branch", _) => (syntax::BRANCH_LISTING, 1),
        ("cat-file", _) => (syntax::CAT_FILE, 1),
        ("check-ignore", _) => (syntax::CHECK_IGNORE, 1),
        ("count-objects", _) => (syntax::COUNT_OBJECTS, 1),
        ("describe", _) => (syntax::DESCRIBE, 1),
        ("for-each-ref", _) => (syntax::FOR_EACH_REF, 1),
        ("grep", _) => (syntax::GREP, 1),
        ("ls-files", _) => (syntax::LS_FILES, 1),
        ("ls-tree", _) => (syntax::LS_TREE, 1),
        ("merge-base", _) => (syntax::MERGE_BASE, 1),
        ("name-rev", _) => (syntax::NAME_REV, 1),
        ("remote", _) => (syntax::REMOTE_LISTING, 1),
        ("rev-parse", _) => (syntax::REV_PARSE, 1),
        ("shortlog", _) => (syntax::SHORTLOG, 1),
        ("show-ref", _) => (syntax::SHOW_REF, 1),
        ("status", _) => (syntax::STATUS, 1),
        ("symbolic-ref", _) => (syntax::SYMBOLIC_REF, 1),
        ("tag", _) => (syntax::TAG_LISTING, 1),
        _ => return None,
    })
}

/// The subcommand of any git call: the first word after the leading options and any `-C <folder>`.
pub(super) fn subcommand(args: &[String]) -> Option<&str> {
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if arg == "-C" {
            args.next();
        } else if !list_contains(LEADING_OPTIONS, arg) {
            return Some(arg);
        }
    }
    None
}

/// Whether the call is known not to use the network.
pub(super) fn is_local(args: &[String]) -> bool {
    subcommand(args).is_some_and(|subcommand| list_contains(LOCAL_SUBCOMMANDS, subcommand))
        || GitRead::parse(args).is_some()
}

/// Whether a read may look up the configuration `key`.
fn is_readable_key(key: &str) -> bool {
    key.split_once('.').is_some_and(|(section, _)| list_contains(READABLE_SECTIONS, section))
}

/// Whether an option that is otherwise harmless has a value which makes git start another program.
fn runs_a_program(arg: &ParsedArg<'_>) -> bool {
    match *arg {
        // Showing or sorting by a signature runs gpg.
        ParsedArg::Option("format" | "pretty" | "sort", Some(value)) => {
            ["%G", "%+G", "%-G", "% G", "(signature", "*signature"].iter().any(|field| value.contains(field))
                || value.trim_start_matches('-').starts_with("signature")
        }
        // These run git inside each submodule, under a configuration that the adapter has not seen.
        ParsedArg::Option("submodule", Some(value)) => value == "diff",
        ParsedArg::Option("ignore-submodules", Some(value)) => !matches!(value, "all" | "dirty"),
        _ => false,
    }
}
