//! Picks one value out of JSON text, without building the rest.

use std::fmt;

use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// Finds the text of the value at a dotted `path`. Returns `None` if there is none, or if `json` is not JSON.
pub(crate) fn select<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let found = Selector { path: Some(path) }.deserialize(&mut deserializer).ok()?;
    deserializer.end().ok()?;
    found.map(RawValue::get)
}

/// Walks down to one value while it is parsed, and skips everything else.
#[derive(Clone, Copy)]
struct Selector<'p> {
    /// The part of the path that is left to follow. It is `None` at the value that is wanted.
    path: Option<&'p str>,
}

impl<'p> Selector<'p> {
    /// The next key or index, and the selector for the value under it.
    fn split_first(self) -> (&'p str, Self) {
        let path = self.path.unwrap_or_default();
        match path.split_once('.') {
            Some((segment, rest)) => (segment, Self { path: Some(rest) }),
            None => (path, Self { path: None }),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Selector<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        match self.path {
            Some(_) => deserializer.deserialize_any(self),
            None => <&RawValue>::deserialize(deserializer).map(Some),
        }
    }
}

/// Implements the listed `Visitor` methods as finding nothing, since a path cannot go on into a scalar.
macro_rules! find_nothing_in {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self::Value, E> {
            Ok(None)
        }
    )*};
}

impl<'de> Visitor<'de> for Selector<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    find_nothing_in!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (segment, inner) = self.split_first();
        let mut found = None;
        if let Ok(index) = segment.parse::<usize>() {
            for _ in 0..index {
                if items.next_element::<IgnoredAny>()?.is_none() {
                    return Ok(None);
                }
            }
            let Some(item) = items.next_element_seed(inner)? else { return Ok(None) };
            found = item;
        }
        // The parser must still be taken to the end of the list.
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }

    /// If a key is repeated, its last value counts, as it does when the whole tree is built.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (segment, inner) = self.split_first();
        let mut found = None;
        while let Some(key) = members.next_key::<String>()? {
            if key == segment {
                found = members.next_value_seed(inner)?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}
