//! Reads YAML, within limits that are checked before anything is built.

mod events;
mod limits;
mod lines;

use melra_core::input::{Problem, decode_file_text};
use serde_json::Value;

pub(crate) use limits::check_limits;
pub(crate) use lines::{LocatedValue, locate_values};

/// Parses a YAML file into the JSON value that it stands for.
pub(crate) fn parse_yaml(bytes: &[u8]) -> Result<Value, Problem> {
    let text = decode_file_text(bytes)?;
    check_limits(text).map_err(|limit| Problem::new("", limit.to_string()))?;
    let invalid = |error: &dyn std::fmt::Display| Problem::new("", format!("not valid YAML: {error}"));
    // The text is parsed into YAML's own tree first, because that refuses a repeated key and supports `<<` merges.
    let mut document: yaml_serde::Value = yaml_serde::from_str(text).map_err(|error| {
        let line = error.location().and_then(|location| text.lines().nth(location.line().saturating_sub(1)));
        match line.filter(|line| line.contains("${{")) {
            Some(_) => invalid(&format!("{error}; inside {{ }} or [ ], a text with a reference needs quotes")),
            None => invalid(&error),
        }
    })?;
    document.apply_merge().map_err(|error| invalid(&error))?;
    into_json(document).map_err(|error| invalid(&error))
}

/// Converts a YAML tree to JSON. Each part is freed as it is converted, so the two trees are never whole at the same
/// time.
fn into_json(document: yaml_serde::Value) -> serde_json::Result<Value> {
    match document {
        yaml_serde::Value::Sequence(items) => items.into_iter().map(into_json).collect(),
        yaml_serde::Value::Mapping(members)
            if members.keys().all(|key| matches!(key, yaml_serde::Value::String(_))) =>
        {
            let convert = |(key, member): (yaml_serde::Value, _)| {
                Ok((key.as_str().unwrap_or_default().to_owned(), into_json(member)?))
            };
            members.into_iter().map(convert).collect()
        }
        other => serde_json::to_value(other),
    }
}

#[cfg(test)]
mod tests {
    use melra_core::input::{JsonLimitError, MAX_DEPTH};
    use serde_json::json;

    use super::{limits::YamlLimitError, *};

    #[test]
    fn anchors_aliases_and_merges_are_expanded() {
        let text = "base: &b {x: 1, y: [a, b]}\nsame: *b\nmore: {<<: *b, x: 2}\n7: &b seven\nlast: *b\n";
        let base = json!({"x": 1, "y": ["a", "b"]});
        let expected =
            json!({"base": base, "same": base, "more": {"x": 2, "y": ["a", "b"]}, "7": "seven", "last": "seven"});
        assert_eq!(parse_yaml(text.as_bytes()), Ok(expected));
    }

    #[test]
    fn brackets_and_stars_in_text_are_not_counted() {
        let noise = "[{*a &a ".repeat(1000);
        let text = format!("# {noise}\na: '{noise}'\nb: |\n  {noise}\n");
        assert_eq!(parse_yaml(text.as_bytes()), Ok(json!({"a": noise, "b": format!("{noise}\n")})));
    }

    #[test]
    fn nesting_is_limited_in_every_style_and_through_aliases() {
        let styles: [fn(usize) -> String; 5] = [
            |depth| "[".repeat(depth) + &"]".repeat(depth),
            |depth| "{a: ".repeat(depth) + &"}".repeat(depth),
            |depth| "- ".repeat(depth) + "a",
            |depth| (0..depth).map(|level| " ".repeat(level) + "a:\n").collect(),
            |depth| format!("[&a {}{}, [*a]]", "[".repeat(depth - 2), "]".repeat(depth - 2)),
        ];
        for nest in styles {
            assert!(parse_yaml(nest(MAX_DEPTH).as_bytes()).is_ok(), "{}", nest(3));
            for depth in [MAX_DEPTH + 1, 2000] {
                let refusal = check_limits(&nest(depth));
                assert!(
                    matches!(refusal, Err(YamlLimitError::Size { limit: JsonLimitError::Depth, .. })),
                    "{}",
                    nest(3)
                );
            }
        }
    }

    #[test]
    fn what_aliases_and_tags_expand_to_is_limited() {
        let copies = |node: &str, count| format!("a: &a {node}\nb: [{}]", "*a,".repeat(count));
        // The list and its items are 1,000 values, so 1,000 aliases of it are exactly at the limit of a million.
        let list = format!("[{}]", "1,".repeat(999));
        assert_eq!(check_limits(&copies(&list, 1000)), Ok(()));
        assert_eq!(check_limits(&copies(&list, 1001)), Err(YamlLimitError::Aliases { line: 2 }));
        // Over 512 copies of 64 KiB, the anchored one included, exceed the limit of 32 MiB.
        let word = "x".repeat(1 << 16);
        assert_eq!(check_limits(&copies(&word, 512)), Err(YamlLimitError::Text { line: 2 }));
        let tagged = format!("%TAG !t! !{word}\n---\n[{}]", "!t!a 1,".repeat(600));
        assert_eq!(check_limits(&tagged), Err(YamlLimitError::Text { line: 3 }));
        let doubling = (1..64).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        let doubling = "a0: &a0 x\n".to_owned() + &doubling.collect::<String>();
        assert!(check_limits(&doubling).is_err());
        let reserved = YamlLimitError::Size { line: 1, limit: JsonLimitError::ReservedKey };
        assert_eq!(check_limits("$serde_json::private::RawValue: '[]'"), Err(reserved));
        // This is one directive more than the limit.
        let directives: String = (0..101).map(|number| format!("%TAG !t{number}! !x\n")).collect();
        assert_eq!(check_limits(&directives), Err(YamlLimitError::TagDirectives));
    }

    #[test]
    fn an_alias_that_would_be_misread_is_refused() {
        assert_eq!(check_limits("a: &a [*a]"), Err(YamlLimitError::Recursive { line: 1 }));
        assert_eq!(check_limits("a: &x 1\nb: &x 2\nc: *x\nd: &y 3"), Err(YamlLimitError::AnchorReused { line: 2 }));
    }

    #[test]
    fn a_syntax_error_is_reported_with_its_place() {
        for text in ["a: [1\nb: 2", "a: *nowhere", "a: \0"] {
            let message = parse_yaml(text.as_bytes()).unwrap_err().why;
            assert!(message.starts_with("not valid YAML") && message.contains(" at "), "{message}");
        }
    }
}
