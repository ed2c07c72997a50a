//! For each of git's subcommands, the options that leave it a read. Each table is named after its subcommand.

use crate::policy::commands::options::{Abbreviations, DashedValues, OptionTable};

/// The empty table, from which the short tables below take the fields that they leave out.
const NO_OPTIONS: OptionTable = OptionTable {
    short_flags: "",
    short_with_value: "",
    short_with_optional_value: "",
    long_flags: "",
    long_with_value: "",
    abbreviations: Abbreviations::None,
    dashed_values: DashedValues::Only(""),
};

pub(super) const STATUS: OptionTable = OptionTable {
    short_flags: "bsvz",
    short_with_value: "",
    short_with_optional_value: "Mu",
    long_flags: "ahead-behind branch column find-renames ignore-submodules ignored long no-ahead-behind no-branch \
        no-column no-renames no-show-stash null porcelain renames short show-stash untracked-files verbose",
    long_with_value: "",
    abbreviations: Abbreviations::IfUniqueAmong(""),
    dashed_values: DashedValues::All,
};

/// The table of `log`, `diff`, `show` and their like, which share most of their options.
///
/// It leaves out those that write a file or run a diff driver, and also `--show-signature` (which runs gpg),
/// `--remerge-diff` and `--diff-merges` (merge drivers), and `--alternate-refs`.
pub(super) const HISTORY: OptionTable = OptionTable {
    short_flags: "0123456789abcDEFgimPpqRrstuWwz",
    short_with_value: "GILlnOS",
    short_with_optional_value: "BCMUX",
    long_flags: "abbrev abbrev-commit all all-match ancestry-path author-date-order basic-regexp binary boundary \
        branches break-rewrites cached cc check cherry cherry-mark cherry-pick children clear-decorations color \
        color-moved color-words compact-summary count cumulative date-order decorate default-prefix dense dirstat \
        dirstat-by-file do-walk exit-code expand-tabs extended-regexp find-copies find-copies-harder find-renames \
        first-parent fixed-strings follow format full-diff full-history full-index function-context graph histogram \
        ignore-all-space ignore-blank-lines ignore-cr-at-eol ignore-missing ignore-space-at-eol ignore-space-change \
        ignore-submodules indent-heuristic invert-grep irreversible-delete left-only left-right log-size mailmap \
        max-parents merge merge-base merges min-parents minimal name-only name-status no-abbrev no-abbrev-commit \
        no-color no-color-moved no-commit-id no-decorate no-diff-merges no-expand-tabs no-ext-diff no-indent-heuristic \
        no-mailmap no-max-parents no-merges no-min-parents no-notes no-patch no-prefix no-relative no-renames \
        no-show-signature no-textconv no-walk not notes numstat oneline ours parents patch patch-with-raw \
        patch-with-stat patience perl-regexp pickaxe-all pickaxe-regex pretty quiet raw reflog regexp-ignore-case \
        relative relative-date remotes reverse right-only root shortstat show-linear-break show-pulls \
        simplify-by-decoration simplify-merges source sparse staged stat submodule summary tags text theirs topo-order \
        unified use-mailmap walk-reflogs word-diff",
    long_with_value: "after anchored author before color-moved-ws committer date decorate-refs decorate-refs-exclude \
        diff-algorithm diff-filter dst-prefix encoding exclude find-object glob grep grep-reflog \
        ignore-matching-lines inter-hunk-context line-prefix max-count output-indicator-context output-indicator-new \
        output-indicator-old rotate-to since since-as-filter skip skip-to src-prefix stat-count stat-graph-width \
        stat-name-width stat-width until word-diff-regex ws-error-highlight",
    abbreviations: Abbreviations::None,
    // Git reads these lists in several passes, and an early pass may take for an option what a later one would take
    // for a value.
    dashed_values: DashedValues::Only(""),
};

pub(super) const REV_PARSE: OptionTable = OptionTable {
    short_flags: "q",
    short_with_value: "",
    short_with_optional_value: "",
    long_flags: "abbrev-ref absolute-git-dir after all before branches disambiguate exclude flags git-common-dir \
        git-dir glob is-bare-repository is-inside-git-dir is-inside-work-tree is-shallow-repository local-env-vars \
        no-flags no-revs not path-format quiet remotes revs-only short show-cdup show-object-format show-prefix \
        show-ref-format show-superproject-working-tree show-toplevel since sq symbolic symbolic-full-name tags until \
        verify",
    long_with_value: "default git-path prefix resolve-git-dir",
    abbreviations: Abbreviations::None,
    dashed_values: DashedValues::Only(""),
};

pub(super) const LS_FILES: OptionTable = OptionTable {
    short_flags: "cdfikmostuvz",
    short_with_value: "Xx",
    short_with_optional_value: "",
    long_flags: "abbrev cached debug deduplicate deleted directory empty-directory eol error-unmatch exclude-standard \
        full-name ignored killed modified no-empty-directory others recurse-submodules resolve-undo sparse stage \
        unmerged",
    long_with_value: "exclude exclude-from exclude-per-directory format with-tree",
    abbreviations: Abbreviations::IfUniqueAmong(""),
    dashed_values: DashedValues::All,
};

pub(super) const BLAME: OptionTable = OptionTable {
    short_flags: "bceflnpstw",
    short_with_value: "LS",
    short_with_optional_value: "CM",
    long_flags: "abbrev color-by-age color-lines first-parent incremental line-porcelain minimal no-progress \
        no-textconv porcelain progress reverse root score-debug show-email show-name show-number show-stats",
    long_with_value: "contents date encoding ignore-rev ignore-revs-file since",
    abbreviations: Abbreviations::IfUniqueAmong("ext-diff no-index output textconv"),
    dashed_values: DashedValues::Only(""),
};

pub(super) const BRANCH_LISTING: OptionTable = OptionTable {
    short_flags: "ailrv",
    short_with_value: "",
    short_with_optional_value: "",
    long_flags: "abbrev all color column ignore-case list no-abbrev no-color no-column omit-empty remotes \
        show-current verbose",
    long_with_value: "contains format merged no-contains no-merged points-at sort",
    abbreviations: Abbreviations::IfUniqueAmong(
        "copy create-reflog delete edit-description force move recurse-submodules set-upstream-to track unset-upstream",
    ),
    dashed_values: DashedValues::All,
};

/// This differs from `branch`'s table because for `tag`, `-a` annotates and `-v` runs gpg.
pub(super) const TAG_LISTING: OptionTable = OptionTable {
    short_flags: "il",
    short_with_optional_value: "n",
    long_flags: "color column ignore-case list no-color no-column omit-empty",
    abbreviations: Abbreviations::IfUniqueAmong(
        "annotate cleanup create-reflog delete edit file force local-user message sign trailer verify",
    ),
    ..BRANCH_LISTING
};

/// This leaves out `-O`, `--open-files-in-pager`, `--textconv` and `--ext-grep`, which run programs, and also
/// `--no-index` and `--recurse-submodules`.
pub(super) const GREP: OptionTable = OptionTable {
    short_flags: "0123456789acEFGHhIiLlnoPpqrvWwz",
    short_with_value: "ABCefm",
    long_flags: "all-match and basic-regexp break cached color column count exclude-standard extended-regexp \
        files-with-matches files-without-match fixed-strings full-name function-context heading ignore-case \
        invert-match line-number name-only no-color no-exclude-standard no-recursive no-textconv not null \
        only-matching or perl-regexp quiet recursive show-function text untracked word-regexp",
    long_with_value: "after-context before-context context max-count max-depth threads",
    dashed_values: DashedValues::Only("e"),
    ..NO_OPTIONS
};

/// This leaves out `--dirty` and `--broken`, which write the index and run git inside submodules.
pub(super) const DESCRIBE: OptionTable = OptionTable {
    long_flags: "abbrev all always contains debug exact-match first-parent long no-abbrev tags",
    long_with_value: "candidates exclude match",
    ..NO_OPTIONS
};

/// This leaves out `--textconv`, `--filters` and `--batch-command`.
pub(super) const CAT_FILE: OptionTable =
    OptionTable { short_flags: "epst", long_flags: "batch batch-all-objects batch-check unordered", ..NO_OPTIONS };

pub(super) const FOR_EACH_REF: OptionTable = OptionTable {
    long_flags: "color ignore-case include-root-refs omit-empty",
    long_with_value: "contains count exclude format merged no-contains no-merged points-at sort",
    dashed_values: DashedValues::Only("sort"),
    ..NO_OPTIONS
};

pub(super) const LS_TREE: OptionTable = OptionTable {
    short_flags: "dlrtz",
    long_flags: "abbrev full-name full-tree long name-only name-status object-only",
    long_with_value: "format",
    ..NO_OPTIONS
};

pub(super) const SHORTLOG: OptionTable = OptionTable {
    short_flags: "0123456789cens",
    short_with_optional_value: "w",
    long_flags: "all branches committer email first-parent format merges no-merges numbered remotes summary tags",
    long_with_value: "after author before grep max-count since until",
    ..NO_OPTIONS
};

pub(super) const SHOW_REF: OptionTable = OptionTable {
    short_flags: "dq",
    short_with_optional_value: "s",
    long_flags: "abbrev branches dereference exists hash head heads quiet tags verify",
    ..NO_OPTIONS
};

pub(super) const NAME_REV: OptionTable =
    OptionTable { long_flags: "all always name-only no-undefined tags", long_with_value: "exclude refs", ..NO_OPTIONS };
pub(super) const MERGE_BASE: OptionTable =
    OptionTable { short_flags: "a", long_flags: "all fork-point independent is-ancestor octopus", ..NO_OPTIONS };
pub(super) const CHECK_IGNORE: OptionTable =
    OptionTable { short_flags: "nqv", long_flags: "no-index non-matching quiet verbose", ..NO_OPTIONS };
pub(super) const CONFIG_LOOKUP: OptionTable = OptionTable {
    short_flags: "z",
    long_flags: "all bool get get-all global local null show-origin show-scope",
    ..NO_OPTIONS
};
pub(super) const COUNT_OBJECTS: OptionTable =
    OptionTable { short_flags: "Hv", long_flags: "human-readable verbose", ..NO_OPTIONS };
pub(super) const REMOTE_LISTING: OptionTable = OptionTable { short_flags: "v", long_flags: "verbose", ..NO_OPTIONS };
pub(super) const REMOTE_URL: OptionTable = OptionTable { long_flags: "all push", ..NO_OPTIONS };
pub(super) const SYMBOLIC_REF: OptionTable = OptionTable { short_flags: "q", long_flags: "quiet short", ..NO_OPTIONS };
pub(super) const VERSION: OptionTable = OptionTable { long_flags: "build-options", ..NO_OPTIONS };
pub(super) const WORKTREE_LISTING: OptionTable =
    OptionTable { short_flags: "vz", long_flags: "porcelain verbose", ..NO_OPTIONS };
