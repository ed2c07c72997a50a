//! Which `git` calls only read, and which stay on this computer.

use super::{
    lists,
    options::{Abbreviations, DashedValues, Syntax, Word},
};

const LOCAL: &str = "status log diff show rev-parse ls-files blame branch tag \
    add commit checkout switch merge stash apply cat-file cherry-pick clean describe for-each-ref init ls-tree \
    merge-base mv reflog reset restore rev-list revert rm shortlog show-ref";

const STATUS: Syntax = Syntax {
    short_flags: "bsvz",
    short_valued: "",
    short_optional: "Mu",
    long_flags: "ahead-behind branch column find-renames ignore-submodules ignored long no-ahead-behind no-branch \
        no-column no-renames no-show-stash null porcelain renames short show-stash untracked-files verbose",
    long_valued: "",
    abbreviations: Abbreviations::UniqueBeside(""),
    dashed_values: DashedValues::All,
};

/// `log`, `diff` and `show`, which share most of their options. Left out, besides those that write a file or run a
/// diff driver: `--show-signature` (gpg), `--remerge-diff` and `--diff-merges` (merge drivers), `--alternate-refs`.
const HISTORY: Syntax = Syntax {
    short_flags: "0123456789abcDEFgimPpqRrstuWwz",
    short_valued: "GILlnOS",
    short_optional: "BCMUX",
    long_flags: "abbrev abbrev-commit all all-match ancestry-path author-date-order basic-regexp binary boundary \
        branches break-rewrites cached cc check cherry cherry-mark cherry-pick children clear-decorations color \
        color-moved color-words compact-summary count cumulative date-order decorate default-prefix dense dirstat \
        dirstat-by-file do-walk exit-code expand-tabs extended-regexp find-copies find-copies-harder find-renames \
        first-parent fixed-strings follow format full-diff full-history full-index function-context graph histogram \
        ignore-all-space ignore-blank-lines ignore-cr-at-eol ignore-missing ignore-space-at-eol ignore-space-change \
        ignore-submodules indent-heuristic invert-grep irreversible-delete left-only left-right log-size mailmap \
        max-parents merge merge-base merges min-parents minimal name-only name-status no-abbrev no-abbrev-commit \
        no-color no-color-moved no-decorate no-diff-merges no-expand-tabs no-ext-diff no-indent-heuristic no-mailmap \
        no-max-parents no-merges no-min-parents no-notes no-patch no-prefix no-relative no-renames no-show-signature \
        no-textconv no-walk not notes numstat oneline ours parents patch patch-with-raw patch-with-stat patience \
        perl-regexp pickaxe-all pickaxe-regex pretty quiet raw reflog regexp-ignore-case relative relative-date \
        remotes reverse right-only root shortstat show-linear-break show-pulls simplify-by-decoration \
        simplify-merges source sparse staged stat submodule summary tags text theirs topo-order unified use-mailmap \
        walk-reflogs word-diff",
    long_valued: "after anchored author before color-moved-ws committer date decorate-refs decorate-refs-exclude \
        diff-algorithm diff-filter dst-prefix encoding exclude find-object glob grep grep-reflog \
        ignore-matching-lines inter-hunk-context line-prefix max-count output-indicator-context output-indicator-new \
        output-indicator-old rotate-to since since-as-filter skip skip-to src-prefix stat-count stat-graph-width \
        stat-name-width stat-width until word-diff-regex ws-error-highlight",
    abbreviations: Abbreviations::None,
    // Git reads these lists in several passes, and an early pass may take for an option what a later one would take
    // for a value.
    dashed_values: DashedValues::Only(""),
};

const REV_PARSE: Syntax = Syntax {
    short_flags: "q",
    short_valued: "",
    short_optional: "",
    long_flags: "abbrev-ref absolute-git-dir after all before branches disambiguate exclude flags git-common-dir \
        git-dir glob is-bare-repository is-inside-git-dir is-inside-work-tree is-shallow-repository local-env-vars \
        no-flags no-revs not path-format quiet remotes revs-only short show-cdup show-object-format show-prefix \
        show-ref-format show-superproject-working-tree show-toplevel since sq symbolic symbolic-full-name tags until \
        verify",
    long_valued: "default git-path prefix resolve-git-dir",
    abbreviations: Abbreviations::None,
    dashed_values: DashedValues::Only(""),
};

const LS_FILES: Syntax = Syntax {
    short_flags: "cdfikmostuvz",
    short_valued: "Xx",
    short_optional: "",
    long_flags: "abbrev cached debug deduplicate deleted directory empty-directory eol error-unmatch exclude-standard \
        full-name ignored killed modified no-empty-directory others recurse-submodules resolve-undo sparse stage \
        unmerged",
    long_valued: "exclude exclude-from exclude-per-directory format with-tree",
    abbreviations: Abbreviations::UniqueBeside(""),
    dashed_values: DashedValues::All,
};

const BLAME: Syntax = Syntax {
    short_flags: "bceflnpstw",
    short_valued: "LS",
    short_optional: "CM",
    long_flags: "abbrev color-by-age color-lines first-parent incremental line-porcelain minimal no-progress \
        no-textconv porcelain progress reverse root score-debug show-email show-name show-number show-stats",
    long_valued: "contents date encoding ignore-rev ignore-revs-file since",
    abbreviations: Abbreviations::UniqueBeside("ext-diff no-index output textconv"),
    dashed_values: DashedValues::Only(""),
};

const BRANCH_LISTING: Syntax = Syntax {
    short_flags: "ailrv",
    short_valued: "",
    short_optional: "",
    long_flags: "abbrev all color column ignore-case list no-abbrev no-color no-column omit-empty remotes \
        show-current verbose",
    long_valued: "contains format merged no-contains no-merged points-at sort",
    abbreviations: Abbreviations::UniqueBeside(
        "copy create-reflog delete edit-description force move recurse-submodules set-upstream-to track unset-upstream",
    ),
    dashed_values: DashedValues::All,
};

/// Here `-a` annotates and `-v` runs gpg.
const TAG_LISTING: Syntax = Syntax {
    short_flags: "il",
    short_optional: "n",
    long_flags: "color column ignore-case list no-color no-column omit-empty",
    abbreviations: Abbreviations::UniqueBeside(
        "annotate cleanup create-reflog delete edit file force local-user message sign trailer verify",
    ),
    ..BRANCH_LISTING
};

pub(super) fn is_local(subcommand: &str) -> bool {
    lists(LOCAL, subcommand)
}

pub(super) fn only_reads(args: &[String]) -> bool {
    let Some((subcommand, args)) = args.split_first() else { return false };
    // On `branch` and `tag` an operand is a name to create, unless one of these options makes it a pattern.
    let (syntax, operands_need) = match subcommand.as_str() {
        "status" => (STATUS, None),
        "log" | "diff" | "show" => (HISTORY, None),
        "rev-parse" => (REV_PARSE, None),
        "ls-files" => (LS_FILES, None),
        "blame" => (BLAME, None),
        "branch" => (BRANCH_LISTING, Some("list")),
        "tag" => (TAG_LISTING, Some("list l")),
        _ => return false,
    };
    let Some(words) = syntax.parse(args) else { return false };
    let has_any = |options| words.iter().any(|word| matches!(word, Word::Option(name, _) if lists(options, name)));
    let creates = words.contains(&Word::Operand) && operands_need.is_some_and(|options| !has_any(options));
    !creates && !words.iter().any(runs_a_program)
}

fn runs_a_program(word: &Word<'_>) -> bool {
    match *word {
        Word::Option("format" | "pretty" | "sort", Some(value)) => {
            ["%G", "%+G", "%-G", "% G", "(signature", "*signature"].iter().any(|field| value.contains(field))
                || value.trim_start_matches('-').starts_with("signature")
        }
        // These run git inside each submodule, under a configuration that the adapter has not seen.
        Word::Option("submodule", Some(value)) => value == "diff",
        Word::Option("ignore-submodules", Some(value)) => !matches!(value, "all" | "dirty"),
        _ => false,
    }
}
