//! Recognises the `grep` calls that only read.

use super::options::{self, Abbreviations, DashedValues, OptionTable};

/// The options that GNU and BSD grep read alike.
///
/// `-R` and `--dereference-recursive` follow links, and are left out.
const READ_ONLY_OPTIONS: OptionTable = OptionTable {
    short_flags: "0123456789abcEFGHhIiLlnoPqrsUVvwxZz",
    short_with_value: "ABCefm",
    short_with_optional_value: "",
    long_flags: "basic-regexp byte-offset color colour context count extended-regexp files-with-matches \
        files-without-match fixed-strings help ignore-case invert-match line-buffered line-number line-regexp no-filename \
        no-messages null null-data only-matching perl-regexp quiet recursive silent text version with-filename \
        word-regexp",
    long_with_value: "after-context before-context binary-files exclude exclude-dir file include label max-count regexp",
    abbreviations: Abbreviations::None,
    dashed_values: DashedValues::Only("e regexp"),
};

/// Lists the arguments that may name a file. Returns `None` unless the call only reads.
pub(super) fn paths_if_read_only(args: &[String]) -> Option<Vec<&str>> {
    let parsed = READ_ONLY_OPTIONS.parse(args)?;
    Some(options::searched_paths(&parsed, "e regexp", "f file"))
}
