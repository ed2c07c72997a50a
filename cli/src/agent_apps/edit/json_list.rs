//! Adds an item to, or removes one from, a list at the top of a file of JSON with comments.

use serde_json::Value;

use super::{
    json::JsonSyntax,
    json_path::{self, Step},
};
use crate::setup_error::ConfigFileError;

/// Returns `text` with `item` at the end of the list `key`, which is made if it is missing.
pub(crate) fn append_item(text: &str, key: &str, item: &Value) -> Result<String, ConfigFileError> {
    json_path::append(text, &[key], item)
}

/// Returns `text` without the item at `index` of the list `key`. Comments around the item stay.
pub(crate) fn remove_item(text: &str, key: &str, index: usize) -> Result<String, ConfigFileError> {
    json_path::remove(text, &[Step::Key(key), Step::Index(index)], JsonSyntax::Jsonc)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_item_is_laid_out_as_the_file_is() {
        for (before, after) in [
            ("{}", "{\n  \"r\": [\n    9\n  ]\n}"),
            ("{\"a\": 1}", "{\"a\": 1, \"r\": [9]}"),
            ("{\"r\": [1]}", "{\"r\": [1, 9]}"),
            ("{\"r\": [1,]}", "{\"r\": [1, 9,]}"),
            ("{\"r\": [/* 夜 */]}", "{\"r\": [/* 夜 */9]}"),
            ("{\n\t\"r\": [ ]\n}", "{\n\t\"r\": [\n\t\t9\n\t]\n}"),
            ("{\n \"r\": [ // none\n ]\n}", "{\n \"r\": [ // none\n  9\n ]\n}"),
            ("{\"r\": [\n   1]}", "{\"r\": [\n   1,\n   9]}"),
            ("{\"r\": [\n  1 // one, ]\n]}", "{\"r\": [\n  1, // one, ]\n  9\n]}"),
            ("\u{feff}{\"r\": [\r\n  1, \r\n\r\n]}\r\n", "\u{feff}{\"r\": [\r\n  1, \r\n  9,\r\n\r\n]}\r\n"),
        ] {
            assert_eq!(append_item(before, "r", &json!(9)).unwrap(), after);
        }
    }

    #[test]
    fn a_removed_item_takes_its_comma_and_its_line_but_no_comment() {
        for (before, index, after) in [
            ("{\"r\": [1]}", 0, "{\"r\": []}"),
            ("{\"r\": [1, 2, 3]}", 0, "{\"r\": [2, 3]}"),
            ("{\"r\": [1, 2, 3]}", 1, "{\"r\": [1, 3]}"),
            ("{\"r\": [1, 2]}", 1, "{\"r\": [1]}"),
            ("{\"r\": [1 /* a */, 2]}", 0, "{\"r\": [/* a */ 2]}"),
            ("{\"r\": [\r\n 1,\r\n 2\r\n]}", 1, "{\"r\": [\r\n 1\r\n]}"),
            ("{\"r\": [\n 1, // a\n 2,\n]}", 0, "{\"r\": [\n // a\n 2,\n]}"),
            ("{\"r\": [\n 1, // a\n 2,\n]}", 1, "{\"r\": [\n 1, // a\n]}"),
        ] {
            assert_eq!(remove_item(before, "r", index).unwrap(), after);
        }
    }
}
