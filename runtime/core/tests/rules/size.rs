//! Tests the limits on the size and depth of JSON, and the lookup of paths in JSON text.

use melra_core::{
    evidence::lookup,
    input::{EmbeddedJson, JsonLimitError, JsonSize, MAX_COLLECTIONS, MAX_DEPTH, MAX_VALUES},
};
use serde_json::json;

/// The text of a list of `item`s that holds `count` values, itself included.
fn json_list(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 2))
}

fn check_limits(json: &str) -> Result<(), JsonLimitError> {
    JsonSize::of_json(json.as_bytes()).map(drop)
}

#[test]
fn text_and_its_tree_have_the_same_size() {
    let value = json!({"a": [1, -2, 0.5, null, true], "é\n": {"b": "[[[,,,]]]"}});
    let size = JsonSize { values: 12, collections: 3, text_bytes: 14 };
    assert_eq!(JsonSize::of_json(value.to_string().as_bytes()), Ok(size));
    assert_eq!(JsonSize::of_value(&value), size);
}

#[test]
fn each_limit_is_exact() {
    assert_eq!(check_limits(&json_list("0", MAX_VALUES)), Ok(()));
    assert_eq!(check_limits(&json_list("0", MAX_VALUES + 1)), Err(JsonLimitError::Values));
    assert_eq!(check_limits(&json_list("{}", MAX_COLLECTIONS)), Ok(()));
    assert_eq!(check_limits(&json_list("{}", MAX_COLLECTIONS + 1)), Err(JsonLimitError::Collections));
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(check_limits(&nested(MAX_DEPTH)), Ok(()));
    assert_eq!(check_limits(&nested(MAX_DEPTH + 1)), Err(JsonLimitError::Depth));
}

#[test]
fn the_key_that_makes_the_parser_read_a_string_as_json_is_refused_in_any_spelling() {
    let disguised = r#"{"\u0024serde_json::private::RawValue": "[1]"}"#;
    assert_eq!(serde_json::from_str::<serde_json::Value>(disguised).unwrap(), json!([1]));
    assert_eq!(check_limits(disguised), Err(JsonLimitError::ReservedKey));
    assert_eq!(check_limits(r#"["$serde_json::private::RawValue"]"#), Ok(()));
}

#[test]
fn the_texts_inside_one_input_share_its_limits() {
    let mut embedded = EmbeddedJson::default();
    assert_eq!(embedded.parse("[1]"), Ok(Some(json!([1]))));
    assert_eq!(embedded.parse("prose"), Ok(None));
    assert_eq!(embedded.parse(&json_list("[]", MAX_COLLECTIONS)), Err(JsonLimitError::Collections));
}

#[test]
fn a_path_into_text_finds_what_it_would_in_the_tree() {
    let document = json!({"a": [10, {"b": null, "": [true]}], "1": "one", "é\"": {"c": -0.5}});
    let as_text = json!({"content": format!("\u{feff} {document:#}\n")});
    let as_tree = json!({"json": document});
    for path in
        ["a", "a.0", "a.1.b", "a.1.", "a.1..0", "a.2", "a.9", "a.b", "a.0.x", "a.-1", "1", "1.0", "é\".c", "x", ""]
    {
        let path = format!("json.{path}");
        assert_eq!(lookup::value_at(&as_text, &path), lookup::value_at(&as_tree, &path), "{path}");
    }
    let found = |text: &str| lookup::value_at(&json!({"stdout": text}), "json.a").map(|value| value.into_owned());
    assert_eq!(found(r#"{"a": 1, "a": 2}"#), Some(json!(2)));
    for broken in [r#"{"a": 1"#, r#"{"a": 1} more"#, r#"{"a": 1, "b": [}"#] {
        assert_eq!(found(broken), None, "{broken}");
    }
    assert_eq!(found(&format!(r#"{{"a": {}}}"#, json_list("[]", MAX_COLLECTIONS + 1))), None);
}
