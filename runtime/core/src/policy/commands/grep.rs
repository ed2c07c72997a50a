//! Which `grep` calls only read.

use super::options::{self, Abbreviations, DashedValues, Syntax};

/// The options that GNU and BSD grep read alike. Left out: `-R` and `--dereference-recursive`, which follow links.
const SYNTAX: Syntax = Syntax {
    short_flags: "0123456789abcEFGHhIiLlnoPqrsUVvwxZz",
    short_valued: "ABCefm",
    short_optional: "",
    long_flags: "basic-regexp byte-offset color colour context count extended-regexp files-with-matches \
        files-without-match fixed-strings help ignore-case invert-match line-buffered line-number line-regexp no-filename \
        no-messages null null-data only-matching perl-regexp quiet recursive silent text version with-filename \
        word-regexp",
    long_valued: "after-context before-context binary-files exclude exclude-dir file include label max-count regexp",
    abbreviations: Abbreviations::None,
    dashed_values: DashedValues::Only("e regexp"),
};

/// The arguments that may name a file. `None` unless the call only reads.
pub(super) fn paths_read(args: &[String]) -> Option<Vec<&str>> {
    Some(options::searched_paths(&SYNTAX.parse(args)?, "e regexp", "f file"))
}
