//! Picks one value out of JSON text, without building the rest.

use std::fmt;

use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// The text of the value at a dotted `path`. `None` if there is none, or if `json` is not JSON.
pub(crate) fn select<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    let mut input = serde_json::Deserializer::from_str(json);
    let found = Selector { path: Some(path) }.deserialize(&mut input).ok()?;
    input.end().ok()?;
    found.map(RawValue::get)
}

#[derive(Clone, Copy)]
struct Selector<'p> {
    /// `None` at the value that is wanted.
    path: Option<&'p str>,
}

impl<'p> Selector<'p> {
    /// The next key or index, and the selector for the value under it.
    fn step(self) -> (&'p str, Self) {
        let path = self.path.unwrap_or_default();
        match path.split_once('.') {
            Some((step, rest)) => (step, Self { path: Some(rest) }),
            None => (path, Self { path: None }),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Selector<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        match self.path {
            Some(_) => input.deserialize_any(self),
            None => <&RawValue>::deserialize(input).map(Some),
        }
    }
}

macro_rules! find_nothing_in {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self::Value, E> {
            Ok(None)
        }
    )*};
}

impl<'de> Visitor<'de> for Selector<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    find_nothing_in!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (step, inner) = self.step();
        let mut found = None;
        if let Ok(index) = step.parse::<usize>() {
            for _ in 0..index {
                if items.next_element::<IgnoredAny>()?.is_none() {
                    return Ok(None);
                }
            }
            let Some(item) = items.next_element_seed(inner)? else { return Ok(None) };
            found = item;
        }
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }

    /// Of a repeated key the last counts, as it does in a tree.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (step, inner) = self.step();
        let mut found = None;
        while let Some(key) = members.next_key::<String>()? {
            if key == step {
                found = members.next_value_seed(inner)?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}
