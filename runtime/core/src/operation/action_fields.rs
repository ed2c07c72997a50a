//! Finds the fields of a request that its action does not take.
//!
//! On the wire an operation is one flat object that has room for the fields of all the actions of its kind, so a
//! request can hold a field that its action has no use for. Dropping that field would do something other than what was
//! asked. Every way of submitting a request finds such fields here.

use serde_json::{Map, Value};

use super::{Kind, classification::Effect, description::FieldNames};
use crate::input::Problem;

/// The most unused fields that one reply names.
const MAX_UNUSED_FIELDS: usize = 20;

/// The fields that one action honours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActionFields {
    pub kind: Kind,
    pub action: &'static str,
    /// The strongest effect that the action can have.
    pub effect: Effect,
    /// Whether the action is a read whatever its fields say. Only such an action may ignore a field.
    pub only_reads: bool,
    /// The action's fields, without those that are common to its kind.
    own_fields: FieldNames,
}

impl ActionFields {
    /// Looks an action up by name. Returns `None` if the kind has no such action.
    pub fn find(kind: Kind, action: &str) -> Option<Self> {
        let found = kind.description().actions.iter().find(|described| described.name == action)?;
        Some(Self {
            kind,
            action: found.name,
            effect: found.effect,
            only_reads: !found.effect.is_change(),
            own_fields: found.fields,
        })
    }

    /// The names of the fields that the action takes, besides `kind` and `action`.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.own_fields.iter().chain(self.kind.description().common_fields).copied()
    }

    /// Whether the action takes the field `name`.
    pub fn takes(self, name: &str) -> bool {
        self.names().any(|taken| taken == name)
    }

    /// The names of the `sent` fields that ask for something which the action would not do, up to a limit.
    pub fn unused_fields(self, sent: &Map<String, Value>) -> Vec<String> {
        let unused = sent.iter().filter(|(name, value)| self.is_unused(name, value, sent));
        // The names are quoted in the reply, so each is cut to 64 characters.
        unused.take(MAX_UNUSED_FIELDS).map(|(name, _)| format!("{name:.64}")).collect()
    }

    /// Whether one of the `sent` fields asks for something that the action would not do.
    fn is_unused(self, name: &str, value: &Value, sent: &Map<String, Value>) -> bool {
        match name {
            "kind" => value != self.kind.name(),
            "action" => value != self.action,
            _ => {
                let is_overridden = self.kind.description().is_overridden;
                let is_honoured = self.takes(name) && !is_overridden(self.action, name, sent);
                !is_honoured && !is_empty_or_default(self.kind, name, value)
            }
        }
    }

    /// Says why a request with an unused field is refused. `path` is where the caller put the field.
    pub fn unused_field_problem(self, path: String) -> Problem {
        let Self { kind, action, .. } = self;
        let names = self.names().collect::<Vec<_>>().join(", ");
        let taken = if names.is_empty() { "no fields" } else { &names };
        Problem::new(path, format!("{kind} {action} cannot honour this field, so nothing was done (it takes {taken})"))
    }
}

/// Whether a value is null, empty or its field's default. Some clients fill in every field that they know of.
fn is_empty_or_default(kind: Kind, name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) if text.is_empty() => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Number(number) => default_value(kind, name).as_f64() == number.as_f64(),
        Value::Bool(_) => default_value(kind, name) == value,
        Value::String(text) => match default_value(kind, name) {
            Value::Null => false,
            Value::String(default) => default == text,
            // Agents may send a number or a boolean as text.
            default => text.trim().eq_ignore_ascii_case(&default.to_string()),
        },
    }
}

/// The default of the field `name`, or null if it has none.
fn default_value(kind: Kind, name: &str) -> &'static Value {
    match kind.description().unstated_defaults.iter().find(|(field, _)| *field == name) {
        Some((_, default)) => default,
        None => &kind.schema()["properties"][name]["default"],
    }
}
