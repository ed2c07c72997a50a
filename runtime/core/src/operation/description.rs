//! What is known about a kind without an operation in hand: its actions, the fields of each, and an example.

use serde_json::{Map, Value};

use super::classification::Effect;

/// Names of fields, spelt as on the wire.
pub(super) type FieldNames = &'static [&'static str];

/// One action of a kind.
#[derive(Debug)]
pub(super) struct ActionDescription {
    pub name: &'static str,
    /// The strongest effect that the action can have, whatever its fields say.
    pub effect: Effect,
    /// The fields that the action takes, besides the kind's common ones. A change with any other field is refused. A
    /// read may ignore the field and tell its caller so.
    pub fields: FieldNames,
}

/// A kind as `melra_capabilities` shows it and as requests are checked against it.
#[doc(hidden)]
#[derive(Debug)]
pub struct KindDescription {
    pub(super) actions: Vec<ActionDescription>,
    /// An operation of the kind, as a client would send it.
    pub(super) example: Value,
    /// The fields that every action of the kind takes.
    pub(super) common_fields: FieldNames,
    /// The defaults of fields that the schema cannot state, because they hold for only some of the actions.
    pub(super) unstated_defaults: Vec<(&'static str, Value)>,
    /// What follows `<kind>.` in each of the kind's capabilities. Most kinds use the names of their actions.
    pub(super) capability_suffixes: Vec<String>,
    /// Tells whether a field that the action takes is left without effect by the other fields that were sent.
    pub(super) is_overridden: fn(action: &str, field: &str, sent: &Map<String, Value>) -> bool,
}

impl KindDescription {
    /// Describes a kind that has nothing unusual. Set the other fields with struct update syntax.
    pub(super) fn new(actions: impl IntoIterator<Item = ActionDescription>, example: Value) -> Self {
        let actions: Vec<_> = actions.into_iter().collect();
        let capability_suffixes = actions.iter().map(|action| action.name.to_owned()).collect();
        Self {
            actions,
            example,
            common_fields: &[],
            unstated_defaults: Vec::new(),
            capability_suffixes,
            is_overridden: |_, _, _| false,
        }
    }
}
