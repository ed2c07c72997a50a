//! Finds the paths in code that is given on the command line, as with `python -c`.

use super::{addresses::starts_with_dot_name, prelude::*};

/// Mentions each quoted text in `code` that is plainly a path.
pub(in super::super) fn add_quoted_paths(code: &Word, description: &mut Description) {
    let mut rest = code.text.as_str();
    while let Some(start) = rest.find(['\'', '"', '`']) {
        let (quote, after) = rest.split_at(start).1.split_at(1);
        let Some((quoted, remainder)) = after.split_once(quote) else { return };
        if is_plainly_a_path(quoted) {
            description.add_path(&code.part(quoted), PathAction::Mention);
        }
        rest = remainder;
    }
}

fn is_plainly_a_path(text: &str) -> bool {
    let is_absolute = text.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    (is_absolute || text.starts_with("~/") || starts_with_dot_name(text)) && !text.contains(char::is_whitespace)
}
