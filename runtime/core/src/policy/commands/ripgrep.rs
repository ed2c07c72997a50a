//! Recognises the `rg` calls that only read.

use super::options::{self, Abbreviations, DashedValues, OptionTable, ParsedArg};

/// The options that leave `rg` a read. `--pre`, `--pre-glob`, `--hostname-bin`, `-z` and `--search-zip` are left out
/// because they run programs, and `-L` and `--follow` because they follow links.
const READ_ONLY_OPTIONS: OptionTable = OptionTable {
    short_flags: ".0abcFHhIilNnoPpqSsUuVvwx",
    short_with_value: "ABCdEefgjMmrTt",
    short_with_optional_value: "",
    long_flags: "auto-hybrid-regex binary block-buffered byte-offset case-sensitive column count count-matches crlf \
        debug files files-with-matches files-without-match fixed-strings glob-case-insensitive heading help hidden \
        ignore ignore-case ignore-dot ignore-exclude ignore-file-case-insensitive ignore-files ignore-global \
        ignore-messages ignore-parent ignore-vcs include-zero invert-match json line-buffered line-number line-regexp \
        max-columns-preview messages mmap multiline multiline-dotall no-binary no-column no-config \
        no-context-separator no-crlf no-encoding no-filename no-fixed-strings no-follow no-heading no-hidden \
        no-ignore no-ignore-dot no-ignore-exclude no-ignore-files no-ignore-global no-ignore-messages \
        no-ignore-parent no-ignore-vcs no-json no-line-number no-messages no-mmap no-multiline no-pcre2 \
        no-pcre2-unicode no-pre no-require-git no-search-zip no-stats no-text no-trim no-unicode null null-data \
        one-file-system only-matching passthrough passthru pcre2 pcre2-version pretty quiet require-git smart-case \
        sort-files stats stop-on-nonmatch text trim type-list unicode unrestricted version vimgrep with-filename \
        word-regexp",
    long_with_value: "after-context before-context color colors context context-separator dfa-size-limit encoding engine \
        field-context-separator field-match-separator file glob iglob ignore-file max-columns max-count max-depth \
        max-filesize maxdepth path-separator regex-size-limit regexp replace sort sortr threads type type-add \
        type-clear type-not",
    abbreviations: Abbreviations::None,
    // Before version 14, the other options let a dashed argument be an option.
    dashed_values: DashedValues::Only("e regexp f file g glob iglob r replace ignore-file"),
};

/// Lists the arguments that may name a file. Returns `None` unless the call only reads.
pub(super) fn paths_if_read_only(args: &[String]) -> Option<Vec<&str>> {
    let mut parsed = READ_ONLY_OPTIONS.parse(args)?;
    // A replacement is text, not a path.
    parsed.retain(|arg| !matches!(arg, ParsedArg::Option("r" | "replace", _)));
    Some(options::searched_paths(&parsed, "e regexp", "f file files type-list"))
}
