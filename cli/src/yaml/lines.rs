//! Finds the line of each value in a YAML text.

use super::events::{Event, Events};

/// One value of a document. What an alias stands for is not listed again.
pub(crate) struct LocatedValue {
    /// Such as `nodes[3].body[0].goal`.
    pub path: String,
    /// The line of the value's key, or of the value itself if it is in a list.
    pub line: u64,
    /// The value's text, if it is a scalar.
    pub text: Option<String>,
}

/// A collection whose end has not been reached, with its path.
enum Parent {
    /// `key` is the key whose value comes next, with its line.
    Mapping {
        path: String,
        key: Option<(String, u64)>,
    },
    Sequence {
        path: String,
        length: usize,
    },
}

/// Lists the values of a text that has been parsed without error, in their order.
pub(crate) fn locate_values(text: &str) -> impl Iterator<Item = LocatedValue> {
    let mut parents = Vec::new();
    Events::new(text).filter_map(move |(event, line)| {
        let scalar = match &event {
            Event::Scalar { text, .. } => Some(String::from_utf8_lossy(text).into_owned()),
            Event::CollectionStart { .. } | Event::Alias { .. } => None,
            Event::CollectionEnd => return parents.pop().and(None),
            Event::Other => return None,
        };
        let place = match parents.last_mut() {
            None => Some((String::new(), line)),
            Some(Parent::Sequence { path, length }) => {
                *length += 1;
                Some((format!("{path}[{}]", *length - 1), line))
            }
            Some(Parent::Mapping { path, key }) => match key.take() {
                Some((key, line)) => Some((if path.is_empty() { key } else { format!("{path}.{key}") }, line)),
                None => {
                    *key = Some((format!("{:.200}", scalar.as_deref().unwrap_or_default()), line));
                    None
                }
            },
        };
        if let Event::CollectionStart { is_mapping, .. } = event {
            let path = place.as_ref().map(|(path, _)| path.clone()).unwrap_or_default();
            parents.push(if is_mapping {
                Parent::Mapping { path, key: None }
            } else {
                Parent::Sequence { path, length: 0 }
            });
        }
        place.map(|(path, line)| LocatedValue { path, line, text: scalar })
    })
}
