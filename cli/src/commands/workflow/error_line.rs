//! Finds the line of a YAML definition that planning refused.

use melra_core::refusal::Refusal;
use melra_workflows::WorkflowError;

use crate::{
    terminal::escape_hidden,
    yaml::{LocatedValue, locate_values},
};

/// Says where in `yaml`, the content of the file `name`, the fault of `error` is. For several, that is the first.
pub(super) fn describe_place(error: &WorkflowError, name: &str, yaml: &str) -> Option<String> {
    let line = match error {
        WorkflowError::Refused(Refusal::InvalidArguments(problems)) => line_of_path(yaml, &problems.0.first()?.path)?,
        error => {
            let (node, text) = error.faulty_node()?;
            let values = values_of_node(yaml, |id| id == node)?;
            text.and_then(|text| line_of_text(yaml, &values, &text)).or(values.first().map(|node| node.line))?
        }
    };
    Some(format!("See line {line} of {}.", escape_hidden(name)))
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

/// Finds the value that is `text`, or else the first that holds it, and the line within a value that takes several.
fn line_of_text(yaml: &str, values: &[LocatedValue], text: &str) -> Option<u64> {
    let is_same = |value: &LocatedValue| value.text.as_deref() == Some(text);
    let holds_text = |value: &LocatedValue| value.text.as_ref().is_some_and(|whole| whole.contains(text));
    let position = values.iter().position(is_same).or_else(|| values.iter().position(holds_text))?;
    let first_line = values[position].line;
    let line_count = values[position].text.as_ref().map_or(0, |whole| whole.lines().count()) + 1;
    let mut lines = (1..).zip(yaml.lines()).skip(first_line as usize - 1).take(line_count);
    Some(lines.find(|(_, line)| line.contains(text)).map_or(first_line, |(number, _)| number))
}

/// Finds the value at `path`, or the nearest one around it if it is missing.
///
/// A path such as `nodes.work.request.operation.url` names a node by its id, and does not say which of its requests.
fn line_of_path(yaml: &str, path: &str) -> Option<u64> {
    let Some(from_id) = path.strip_prefix("nodes.") else {
        let is_around = |value: &LocatedValue| {
            path.strip_prefix(&value.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        return locate_values(yaml).filter(is_around).last().map(|value| value.line);
    };
    let is_named = |id: &str| from_id.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let values = values_of_node(yaml, is_named)?;
    let node = values.first()?;
    let id = values.iter().find(|value| value.path == format!("{}.id", node.path))?.text.as_ref()?;
    let field = &from_id[id.len()..];
    let mut field = field.strip_prefix(".request").or(field.strip_prefix(".predicate")).unwrap_or(field);
    while !field.is_empty() {
        if let Some(value) = values.iter().find(|value| value.path.ends_with(field)) {
            return Some(value.line);
        }
        field = &field[..field.rfind(['.', '[']).unwrap_or(0)];
    }
    Some(node.line)
}
