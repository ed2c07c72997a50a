//! Limits on the number of values in an input, and on their depth.
//!
//! A parsed tree takes up to 200 times the memory of its text, so a limit on bytes alone would not protect memory.

use std::{fmt, ops::AddAssign};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The most values and keys in one input. That is enough for a workflow of 10,000 nodes with 100 dependencies each.
pub const MAX_VALUES: usize = 2_000_000;
/// The most lists and objects in one input.
pub const MAX_COLLECTIONS: usize = 500_000;
/// The deepest nesting of an input. It is below the 127 levels that serde_json reads, so that an input can be put
/// inside a record and read back.
pub const MAX_DEPTH: usize = 120;

/// A key that no input may have. serde_json parses the string under it as JSON, which would build a tree that was never
/// counted.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// The limit that an input breaks. Its text completes a sentence such as "the JSON ...".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonLimitError {
    #[error("has over {MAX_VALUES} values and keys; send it in smaller parts")]
    Values,
    #[error("has over {MAX_COLLECTIONS} lists and objects; send it in smaller parts")]
    Collections,
    #[error("nests lists and objects over {MAX_DEPTH} deep")]
    Depth,
    #[error("has the reserved key {RESERVED_KEY}")]
    ReservedKey,
}

/// How much a JSON tree holds, or would hold once it is built.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JsonSize {
    /// The number of values, in which keys, lists and objects count too.
    pub values: usize,
    /// The number of lists and objects.
    pub collections: usize,
    /// The total length of the strings and keys.
    pub text_bytes: usize,
}

impl AddAssign for JsonSize {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.collections += other.collections;
        self.text_bytes += other.text_bytes;
    }
}

impl JsonSize {
    /// Measures JSON without building it, and stops at the first limit that the JSON exceeds.
    ///
    /// Text that is not JSON is measured up to its syntax error, which is as far as a parser would build it.
    pub fn of_json(json: &[u8]) -> Result<Self, JsonLimitError> {
        let mut size = Self::default();
        size.add_json(json)?;
        Ok(size)
    }

    /// Measures as [`Self::of_json`] does, and adds to this size, for several texts that share the limits.
    pub fn add_json(&mut self, json: &[u8]) -> Result<(), JsonLimitError> {
        let mut over_limit = None;
        let counter = SizeCounter { size: self, over_limit: &mut over_limit, depth: 0, is_key: false };
        // A syntax error is for the parser that follows to report.
        let _ = counter.deserialize(&mut serde_json::Deserializer::from_slice(json));
        over_limit.map_or(Ok(()), Err)
    }

    /// Measures a tree that is already built. No limit is checked.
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

    /// Checks the number of values and of collections against their limits.
    pub fn check(self) -> Result<(), JsonLimitError> {
        if self.values > MAX_VALUES {
            Err(JsonLimitError::Values)
        } else if self.collections > MAX_COLLECTIONS {
            Err(JsonLimitError::Collections)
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
    /// The total size of the texts that have been parsed so far.
    decoded: JsonSize,
}

impl EmbeddedJson {
    /// Parses `text` if it is within what is left of the limits. Returns `Ok(None)` if it is not JSON.
    pub fn parse(&mut self, text: &str) -> Result<Option<Value>, JsonLimitError> {
        self.decoded.add_json(text.as_bytes())?;
        Ok(serde_json::from_str(text).ok())
    }
}

/// Adds one value, and all that is inside it, to a size while it is parsed.
struct SizeCounter<'a> {
    size: &'a mut JsonSize,
    /// The limit that stopped the count. It is kept here because serde can carry an error only as text.
    over_limit: &'a mut Option<JsonLimitError>,
    /// How many lists and objects are around the value.
    depth: usize,
    /// Whether the value is an object's key.
    is_key: bool,
}

impl SizeCounter<'_> {
    /// The counter for a value inside this list or object.
    fn for_member(&mut self) -> SizeCounter<'_> {
        SizeCounter { size: self.size, over_limit: self.over_limit, depth: self.depth + 1, is_key: false }
    }

    /// The counter for a key of this object.
    fn for_key(&mut self) -> SizeCounter<'_> {
        SizeCounter { is_key: true, ..self.for_member() }
    }

    /// Records the broken limit, and returns the error that stops the parser.
    fn refuse<E: Error>(&mut self, limit: JsonLimitError) -> E {
        *self.over_limit = Some(limit);
        E::custom(limit)
    }

    fn count_value<E: Error>(&mut self) -> Result<(), E> {
        self.size.values += 1;
        self.size.check().map_err(|limit| self.refuse(limit))
    }

    fn count_collection<E: Error>(&mut self) -> Result<(), E> {
        if self.depth >= MAX_DEPTH {
            return Err(self.refuse(JsonLimitError::Depth));
        }
        self.size.collections += 1;
        self.count_value()
    }
}

impl<'de> DeserializeSeed<'de> for SizeCounter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Implements the listed `Visitor` methods as counting one value.
macro_rules! count_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E: Error>(mut self $(, _: $scalar)?) -> Result<(), E> {
            self.count_value()
        }
    )*};
}

impl<'de> Visitor<'de> for SizeCounter<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    count_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(mut self, text: &str) -> Result<(), E> {
        if self.is_key && text == RESERVED_KEY {
            return Err(self.refuse(JsonLimitError::ReservedKey));
        }
        self.size.text_bytes += text.len();
        self.count_value()
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.count_collection()?;
        while items.next_element_seed(self.for_member())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        self.count_collection()?;
        while members.next_key_seed(self.for_key())?.is_some() {
            members.next_value_seed(self.for_member())?;
        }
        Ok(())
    }
}
