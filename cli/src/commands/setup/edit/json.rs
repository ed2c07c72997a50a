//! JSON, JSONC and JSON5. The parser says where things are, and new text is spliced in there: its own editor would
//! drop blank lines and unfold one-line objects.

use jsonc_parser::{
    CollectOptions, CommentCollectionStrategy, ParseOptions, ParseResult,
    ast::{Object, Value as Node},
    common::Ranged,
    parse_to_ast,
    tokens::Token,
};
use serde_json::Value;

use super::{Change, Flaw, Format, appended, indent_at, line_end, literal, newline};

fn parse(text: &str, format: Format) -> Result<ParseResult<'_>, Flaw> {
    let json5 = format == Format::Json5;
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_missing_commas: false,
        allow_loose_object_property_names: json5,
        allow_single_quoted_strings: json5,
        allow_hexadecimal_numbers: json5,
        allow_unary_plus_numbers: json5,
        allow_bare_decimal_point_numbers: json5,
        allow_non_finite_numbers: json5,
        allow_extended_string_escapes: json5,
    };
    parse_to_ast(text, &CollectOptions { comments: CommentCollectionStrategy::Off, tokens: true }, &options)
        .map_err(|error| Flaw::Syntax { format: if json5 { "JSON5" } else { "JSON" }, problem: error.to_string() })
}

pub(super) fn read(text: &str, format: Format) -> Result<Option<Value>, Flaw> {
    Ok(parse(text, format)?.value.map(Value::from))
}

/// Of a key that appears twice, apps differ in which they take.
pub(super) fn refuse_repeats(text: &str, patch: &Value, format: Format) -> Result<(), Flaw> {
    fn check(node: &Node<'_>, patch: &Value) -> Result<(), Flaw> {
        let (Some(object), Some(patch)) = (node.as_object(), patch.as_object()) else { return Ok(()) };
        patch.iter().try_for_each(|(key, inner)| {
            let mut found = object.properties.iter().filter(|member| member.name.as_str() == key);
            match (found.next(), found.next()) {
                (Some(_), Some(_)) => Err(Flaw::Repeated(key.clone())),
                (member, _) => member.map_or(Ok(()), |member| check(&member.value, inner)),
            }
        })
    }
    parse(text, format)?.value.map_or(Ok(()), |root| check(&root, patch))
}

pub(super) fn set(text: &str, change: &Change<'_>, format: Format) -> Result<String, Flaw> {
    let parsed = parse(text, format)?;
    let Some(Node::Object(root)) = &parsed.value else {
        return set(&appended(if text.trim().is_empty() { "" } else { text }, "{}\n"), change, format);
    };
    let object = change.parents.iter().try_fold(root, |object, key| object.get_object(key)).ok_or(Flaw::Layout)?;
    let mut edited = text.to_owned();
    if let Some(old) = object.get(change.key) {
        edited.replace_range(old.value.start()..old.value.end(), &literal(change.value));
        return Ok(edited);
    }
    let close = object.range.end - 1;
    let last = object.properties.last();
    let filled = text[..close].trim_end().len();
    let has_comma = last.is_some_and(|last| {
        let mut tokens = parsed.tokens.iter().flatten();
        tokens.any(|it| it.token == Token::Comma && (last.range.end..close).contains(&it.range.start))
    });
    let key = Value::from(change.key);
    let comma = if has_comma { "," } else { "" };
    let closes_on_own_line = text[filled..close].contains('\n');
    if last.is_some() && !closes_on_own_line {
        edited.insert_str(filled, &format!(" {key}: {}{comma}", literal(change.value)));
    } else {
        let step = member_indent(text, root).unwrap_or("  ");
        let outer = indent_at(text, object.range.start);
        let indent = member_indent(text, object).map_or_else(|| format!("{outer}{step}"), str::to_owned);
        let member = format!("\n{indent}{key}: {}{comma}", pretty(change.value, &indent, step));
        let (at, lines) =
            if closes_on_own_line { (line_end(text, filled), member) } else { (close, format!("{member}\n{outer}")) };
        edited.insert_str(at, &lines.replace('\n', newline(text)));
    }
    if let Some(last) = last.filter(|_| !has_comma) {
        edited.insert(last.range.end, ',');
    }
    Ok(edited)
}

/// `None` unless the object has members on lines of their own.
fn member_indent<'a>(text: &'a str, object: &Object<'_>) -> Option<&'a str> {
    let start = object.properties.last()?.range.start;
    text[object.range.start..start].contains('\n').then(|| indent_at(text, start))
}

fn pretty(value: &Value, indent: &str, step: &str) -> String {
    let Value::Object(members) = value else { return literal(value) };
    let inner = format!("{indent}{step}");
    let line = |(key, value): (&String, &Value)| {
        format!("\n{inner}{}: {}", Value::from(key.as_str()), pretty(value, &inner, step))
    };
    format!("{{{}\n{indent}}}", members.iter().map(line).collect::<Vec<_>>().join(","))
}
