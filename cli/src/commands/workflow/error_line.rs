//! Finds the line of a YAML definition that planning refused.

use melra_core::refusal::Refusal;
use melra_workflows::WorkflowError;

use crate::{
    terminal::escape_hidden,
    yaml::{LocatedValue, locate_values},
};

/// If more of a node's requests than this could be meant, the node's own line is named.
const MAX_LINES: usize = 4;

/// Says where in `yaml`, the content of the file `name`, the fault of `error` is. For several, that is the first.
pub(super) fn describe_place(error: &WorkflowError, name: &str, yaml: &str) -> Option<String> {
    let lines = match error {
        WorkflowError::Refused(Refusal::InvalidArguments(problems)) => lines_of_path(yaml, &problems.0.first()?.path)?,
        error => {
            let (node, text) = error.faulty_node()?;
            let values = values_of_node(yaml, |id| id == node)?;
            vec![text.and_then(|text| line_of_text(yaml, &values, &text)).or(values.first().map(|node| node.line))?]
        }
    };
    let lines: Vec<_> = lines.iter().map(u64::to_string).collect();
    Some(format!("See line {} of {}.", lines.join(" or "), escape_hidden(name)))
}

/// Returns the node whose id `is_wanted`, or the one with the longest such id, followed by all the values in it.
fn values_of_node(yaml: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Vec<LocatedValue>> {
    let ids = locate_values(yaml).filter_map(|value| {
        let index = value.path.strip_prefix("nodes[")?.strip_suffix("].id")?.parse::<usize>().ok()?;
        Some((value.text.filter(|id| is_wanted(id))?.len(), index))
    });
    let path = format!("nodes[{}]", ids.max()?.1);
    Some(locate_values(yaml).filter(|value| value.path.starts_with(&path)).collect())
}

/// Finds the first value with a reference that starts with `text`, or else that is `text`, or else that holds it. Within
/// a value of several lines, it finds the line.
fn line_of_text(yaml: &str, values: &[LocatedValue], text: &str) -> Option<u64> {
    let has_reference = |whole: &str| whole.split("${{").skip(1).any(|inside| inside.trim_start().starts_with(text));
    let find = |fits: &dyn Fn(&str) -> bool| values.iter().position(|value| value.text.as_deref().is_some_and(fits));
    let position = find(&has_reference)
        .or_else(|| find(&|whole| whole == text))
        .or_else(|| find(&|whole| whole.contains(text)))?;
    let first_line = values[position].line;
    let line_count = values[position].text.as_ref().map_or(0, |whole| whole.lines().count()) + 1;
    let lines = || (1..).zip(yaml.lines()).skip(first_line as usize - 1).take(line_count);
    let found = lines().find(|(_, line)| has_reference(line)).or_else(|| lines().find(|(_, line)| line.contains(text)));
    Some(found.map_or(first_line, |(number, _)| number))
}

/// Finds the value at `path`, or the nearest one around it if it is missing.
///
/// A path such as `nodes.work.request.operation.url` names a node by its id, and does not say which of its requests.
/// So this finds the value in each request that has one.
fn lines_of_path(yaml: &str, path: &str) -> Option<Vec<u64>> {
    let Some(from_id) = path.strip_prefix("nodes.") else {
        let is_around = |value: &LocatedValue| {
            path.strip_prefix(&value.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        return locate_values(yaml).filter(is_around).last().map(|value| vec![value.line]);
    };
    let is_named = |id: &str| from_id.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let values = values_of_node(yaml, is_named)?;
    let node = values.first()?;
    let id = values.iter().find(|value| value.path == format!("{}.id", node.path))?.text.as_ref()?;
    let field = &from_id[id.len()..];
    let mut field = field.strip_prefix(".request").or(field.strip_prefix(".predicate")).unwrap_or(field);
    while !field.is_empty() {
        let mut lines: Vec<_> =
            values.iter().filter(|value| value.path.ends_with(field)).map(|value| value.line).collect();
        lines.dedup();
        match lines.len() {
            0 => field = &field[..field.rfind(['.', '[']).unwrap_or(0)],
            1..=MAX_LINES => return Some(lines),
            _ => break,
        }
    }
    Some(vec![node.line])
}
