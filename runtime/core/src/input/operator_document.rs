//! Parses a file of the operator's own, such as a policy: JSON that may have comments, trailing commas and `$schema`.
//!
//! Comments and trailing commas are overwritten with spaces, and the rest goes to the strict parser. So such a file has
//! the same limits and errors as any other, and each error has its true position.

use schemars::Schema;
use serde_json::{Value, json};

use super::{
    document::{decode_file_text, parse_json_text},
    problem::Problem,
};

/// The key by which a file tells an editor where its JSON Schema is.
const SCHEMA_KEY: &str = "$schema";

/// Parses a file's bytes as [`parse_document`](super::parse_document) does, but allows comments and trailing commas.
/// A `$schema` at the top is left out of the result.
pub fn parse_operator_document(bytes: &[u8]) -> Result<Value, Problem> {
    let mut text = decode_file_text(bytes)?.as_bytes().to_vec();
    blank_comments_and_trailing_commas(&mut text)?;
    // Only whole characters were overwritten, so the text is still UTF-8.
    let mut document = parse_json_text(&String::from_utf8_lossy(&text))?;

    match document.as_object_mut().and_then(|keys| keys.shift_remove(SCHEMA_KEY)) {
        None | Some(Value::String(_)) => Ok(document),
        Some(_) => Err(Problem::new(SCHEMA_KEY, "must be a string")),
    }
}

/// Adds `$schema` to the schema of a file that [`parse_operator_document`] reads, so that editors accept the key.
pub(crate) fn allow_schema_key(schema: &mut Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.shift_insert(0, SCHEMA_KEY.into(), json!({"type": "string"}));
    }
}

fn blank_comments_and_trailing_commas(text: &mut [u8]) -> Result<(), Problem> {
    let mut position = 0;
    let mut is_after_value = false;
    // The position of the last token, if that is a comma which follows a value.
    let mut last_comma = None;

    while let Some(&byte) = text.get(position) {
        if let Some(length) = comment_length(text, position)? {
            let comment = &mut text[position..position + length];
            comment.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            position += length;
            continue;
        }
        if !byte.is_ascii_whitespace() {
            if let (Some(comma), b']' | b'}') = (last_comma, byte) {
                text[comma] = b' ';
            }
            last_comma = (byte == b',' && is_after_value).then_some(position);
            is_after_value = !matches!(byte, b'[' | b'{' | b',' | b':');
        }
        position += if byte == b'"' { string_length(&text[position..]) } else { 1 };
    }
    Ok(())
}

/// The length of the comment that starts at `start`, if one does.
fn comment_length(text: &[u8], start: usize) -> Result<Option<usize>, Problem> {
    match &text[start..] {
        rest @ [b'/', b'/', ..] => {
            let line_end = rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            Ok(Some(line_end.unwrap_or(rest.len())))
        }
        [b'/', b'*', body @ ..] => match body.windows(2).position(|pair| pair == b"*/") {
            Some(body_length) => Ok(Some(body_length + "/**/".len())),
            None => Err(unclosed_comment(&text[..start])),
        },
        _ => Ok(None),
    }
}

fn unclosed_comment(text_before: &[u8]) -> Problem {
    let line = text_before.iter().filter(|byte| **byte == b'\n').count() + 1;
    let column = text_before.iter().rev().take_while(|byte| **byte != b'\n').count() + 1;
    Problem::new("", format!("not valid JSON at line {line} column {column} (the comment is never closed)"))
}

/// The length of the string that `text` starts with, including its quotes. One that is never closed takes all the text.
fn string_length(text: &[u8]) -> usize {
    let mut position = 1;
    while let Some(byte) = text.get(position) {
        match byte {
            b'"' => return position + 1,
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_trailing_commas_and_the_schema_key_mean_nothing() {
        for (text, meaning) in [
            ("// a \"quote\n{\"a\": [1, /* 夜 */ 2, ], } // end", json!({"a": [1, 2]})),
            ("\u{feff}{\r\n\"a\": 1, // one\r\n}\r\n", json!({"a": 1})),
            (r#"{"a": "x//y /* z */ ,]", "b\"//": "\\",}"#, json!({"a": "x//y /* z */ ,]", "b\"//": "\\"})),
            (r#"{"$schema": "policy.schema.json", "a": {"$schema": 1}}"#, json!({"a": {"$schema": 1}})),
            ("[1,/**/]/***/", json!([1])),
        ] {
            assert_eq!(parse_operator_document(text.as_bytes()), Ok(meaning), "{text}");
        }
    }

    #[test]
    fn an_error_has_its_true_position_and_quotes_nothing() {
        for (text, problem) in [
            ("/* hush\nhush */ {\"a\": hush}", "at line 2 column 15 (expected value)"),
            ("{\n /*/ hush }", "at line 2 column 2 (the comment is never closed)"),
            ("// hush", "(the input is empty)"),
            ("[,]", "at line 1 column 2"),
            ("[1,,]", "at line 1 column 4"),
            ("{\"a\":,}", "at line 1 column 6"),
            ("[1/**/2]", "at line 1 column 7"),
            ("{\"a\": \"hush\\", "at line 1 column 12"),
            ("{\"a\": 1, /**/ \"a\": 2,}", "a: key appears a second time"),
            ("{\"$schema\": null}", "$schema: must be a string"),
        ] {
            let error = parse_operator_document(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(problem) && !error.contains("hush"), "{text}: {error}");
        }
    }
}
