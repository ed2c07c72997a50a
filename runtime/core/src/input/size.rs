//! Limits on the shape of an input. A tree takes up to 200 times the memory of its text, so bytes alone bound too little.

use std::{fmt, ops::AddAssign};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Enough for a definition of 10,000 nodes that each have 100 dependencies.
pub const MAX_VALUES: usize = 2_000_000;
pub const MAX_COLLECTIONS: usize = 500_000;
/// Below the 127 levels that serde_json reads, so that an input can be put inside a record and read back.
pub const MAX_DEPTH: usize = 120;

/// serde_json parses the string under this key as JSON, which would build a tree that was never counted.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OverLimit {
    #[error("has over {MAX_VALUES} values and keys; send it in smaller parts")]
    Values,
    #[error("has over {MAX_COLLECTIONS} lists and objects; send it in smaller parts")]
    Collections,
    #[error("nests lists and objects over {MAX_DEPTH} deep")]
    Depth,
    #[error("has the reserved key {RESERVED_KEY}")]
    ReservedKey,
}

/// What a tree holds, or would hold once it is built.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    /// Keys, lists and objects count as values too.
    pub values: usize,
    pub collections: usize,
    /// Of strings and keys.
    pub text_bytes: usize,
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.collections += other.collections;
        self.text_bytes += other.text_bytes;
    }
}

impl Size {
    /// Measures JSON without building it, and stops at the first limit that it passes.
    ///
    /// Text that is not JSON is measured up to its fault, which is as far as a parser would build it.
    pub fn of_json(json: &[u8]) -> Result<Self, OverLimit> {
        let mut size = Self::default();
        size.add_json(json)?;
        Ok(size)
    }

    /// As [`Self::of_json`], for one of several texts that share the limits.
    pub fn add_json(&mut self, json: &[u8]) -> Result<(), OverLimit> {
        let mut over_limit = None;
        let counter = Counter { size: self, over_limit: &mut over_limit, depth: 0, is_key: false };
        // A syntax error is for the parser that follows to report.
        let _ = counter.deserialize(&mut serde_json::Deserializer::from_slice(json));
        over_limit.map_or(Ok(()), Err)
    }

    pub fn of_value(value: &Value) -> Self {
        let mut size = Self { values: 1, ..Self::default() };
        match value {
            Value::String(text) => size.text_bytes = text.len(),
            Value::Array(items) => {
                size.collections = 1;
                for item in items {
                    size += Self::of_value(item);
                }
            }
            Value::Object(members) => {
                size.collections = 1;
                for (key, member) in members {
                    size += Self { values: 1, collections: 0, text_bytes: key.len() };
                    size += Self::of_value(member);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        size
    }

    pub fn check(self) -> Result<(), OverLimit> {
        if self.values > MAX_VALUES {
            Err(OverLimit::Values)
        } else if self.collections > MAX_COLLECTIONS {
            Err(OverLimit::Collections)
        } else {
            Ok(())
        }
    }

    /// Roughly the least memory that the tree takes.
    pub fn memory_bytes(self) -> usize {
        self.values * size_of::<Value>() + self.text_bytes
    }
}

/// Decodes the JSON text inside the strings of one input. All those texts share one set of limits.
#[derive(Debug, Default)]
pub struct EmbeddedJson {
    decoded: Size,
}

impl EmbeddedJson {
    /// `None` if `text` is not JSON.
    pub fn parse(&mut self, text: &str) -> Result<Option<Value>, OverLimit> {
        self.decoded.add_json(text.as_bytes())?;
        Ok(serde_json::from_str(text).ok())
    }
}

struct Counter<'a> {
    size: &'a mut Size,
    over_limit: &'a mut Option<OverLimit>,
    /// How many lists and objects are around the value.
    depth: usize,
    is_key: bool,
}

impl Counter<'_> {
    fn inner(&mut self, is_key: bool) -> Counter<'_> {
        Counter { size: self.size, over_limit: self.over_limit, depth: self.depth + 1, is_key }
    }

    fn refuse<E: Error>(&mut self, limit: OverLimit) -> E {
        *self.over_limit = Some(limit);
        E::custom(limit)
    }

    fn count_value<E: Error>(&mut self) -> Result<(), E> {
        self.size.values += 1;
        self.size.check().map_err(|limit| self.refuse(limit))
    }

    fn count_collection<E: Error>(&mut self) -> Result<(), E> {
        if self.depth >= MAX_DEPTH {
            return Err(self.refuse(OverLimit::Depth));
        }
        self.size.collections += 1;
        self.count_value()
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! count_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E: Error>(mut self $(, _: $scalar)?) -> Result<(), E> {
            self.count_value()
        }
    )*};
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    count_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(mut self, text: &str) -> Result<(), E> {
        if self.is_key && text == RESERVED_KEY {
            return Err(self.refuse(OverLimit::ReservedKey));
        }
        self.size.text_bytes += text.len();
        self.count_value()
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.count_collection()?;
        while items.next_element_seed(self.inner(false))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        self.count_collection()?;
        while members.next_key_seed(self.inner(true))?.is_some() {
            members.next_value_seed(self.inner(false))?;
        }
        Ok(())
    }
}
