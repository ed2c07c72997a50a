//! Reads the JSON of a payload.
//!
//! Which fields a payload has depends on the app, the event and the tool, and serde's errors quote values. So fields are
//! taken one at a time, and an error names only the field.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::WireError;

pub(super) type Object = Map<String, Value>;

/// Parses one JSON object. A byte order mark is skipped, and what is not Unicode becomes U+FFFD.
pub(super) fn parse_object(input: &[u8]) -> Result<Object, WireError> {
    let text = String::from_utf8_lossy(input);
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(WireError::Empty);
    }
    match serde_json::from_str(&replace_lone_surrogates(text)) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(_) => Err(WireError::NotAnObject),
        Err(error) => Err(WireError::NotJson { line: error.line(), column: error.column() }),
    }
}

/// JavaScript writes half of a surrogate pair as an escape when it has cut a string there, and serde refuses that.
/// U+FFFD is also what such an app hands to the operating system in its place.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE_LENGTH: usize = r"\u0000".len();
    let code_unit_at = |start: usize| {
        let digits = json.get(start..start + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut repaired = Cow::Borrowed(json);
    let mut next_escape = 0;
    for (start, _) in json.match_indices('\\') {
        if start < next_escape {
            continue;
        }
        next_escape = start + 2;
        match code_unit_at(start) {
            Some(0xD800..=0xDBFF) if matches!(code_unit_at(start + ESCAPE_LENGTH), Some(0xDC00..=0xDFFF)) => {
                next_escape = start + 2 * ESCAPE_LENGTH;
            }
            Some(0xD800..=0xDFFF) => repaired.to_mut().replace_range(start..start + ESCAPE_LENGTH, r"\ufffd"),
            _ => {}
        }
    }
    repaired
}

/// The fields of a JSON object. A field that is `null` counts as absent.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(Option<&'a Object>);

impl<'a> Fields<'a> {
    pub(super) fn new(object: &'a Object) -> Self {
        Self(Some(object))
    }

    pub(super) fn get(self, field: &str) -> Option<&'a Value> {
        self.0?.get(field).filter(|value| !value.is_null())
    }

    pub(super) fn has(self, field: &str) -> bool {
        self.get(field).is_some()
    }

    pub(super) fn to_object(self) -> Object {
        self.0.cloned().unwrap_or_default()
    }

    /// Returns the fields of a nested object, which are none if `field` is not an object.
    pub(super) fn nested(self, field: &str) -> Self {
        Self(self.get(field).and_then(Value::as_object))
    }

    /// Returns an object that may also be given as a string of JSON. Anything else is an object without fields.
    pub(super) fn decoded_object(self, field: &str) -> Cow<'a, Object> {
        match self.get(field) {
            Some(Value::Object(object)) => Cow::Borrowed(object),
            Some(Value::String(json)) => Cow::Owned(parse_object(json.as_bytes()).unwrap_or_default()),
            _ => Cow::Owned(Object::new()),
        }
    }

    /// Returns the first of these fields that is a string and not empty.
    pub(super) fn first_text(self, fields: &[&str]) -> Option<&'a str> {
        fields.iter().filter_map(|field| self.get(field)?.as_str()).find(|text| !text.is_empty())
    }

    /// Models sometimes write a boolean as a string, and apps accept that.
    pub(super) fn is_true(self, field: &str) -> bool {
        self.get(field).is_some_and(|value| value == true || value == "true")
    }

    pub(super) fn integer(self, field: &str) -> Option<i32> {
        self.get(field)?.as_i64()?.try_into().ok()
    }

    pub(super) fn text(self, field: &'static str) -> Result<&'a str, WireError> {
        self.get(field).and_then(Value::as_str).ok_or(WireError::InvalidField { field, expected: "a string" })
    }

    /// Returns a string that names something, such as a path, and so cannot be empty.
    pub(super) fn name(self, field: &'static str) -> Result<String, WireError> {
        let name = self.first_text(&[field]).map(str::to_owned);
        name.ok_or(WireError::InvalidField { field, expected: "a string that is not empty" })
    }

    /// An empty string counts as absent. A value of another type is an error.
    pub(super) fn optional_name(self, field: &'static str) -> Result<Option<String>, WireError> {
        if !self.has(field) {
            return Ok(None);
        }
        let name = self.text(field)?;
        Ok((!name.is_empty()).then(|| name.to_owned()))
    }

    /// A single string counts as a list of one.
    pub(super) fn names(self, field: &'static str) -> Result<Vec<String>, WireError> {
        let names = match self.get(field) {
            Some(Value::String(name)) => Some(vec![name.clone()]),
            Some(Value::Array(items)) => items.iter().map(|item| item.as_str().map(str::to_owned)).collect(),
            _ => None,
        };
        names.ok_or(WireError::InvalidField { field, expected: "a list of strings" })
    }

    pub(super) fn objects(self, field: &'static str) -> Result<Vec<Self>, WireError> {
        let items = self.get(field).and_then(Value::as_array).filter(|items| !items.is_empty());
        let objects = items.and_then(|items| items.iter().map(|item| item.as_object().map(Self::new)).collect());
        objects.ok_or(WireError::InvalidField { field, expected: "a list of one or more objects" })
    }
}
