//! The `system` kind, which reports facts about the machine. It is the smallest example of a kind.

use serde_json::json;

use super::{
    classification::{Classification, Effect, Risk},
    description::{ActionDescription, KindDescription},
    operation_kind::OperationKind,
};
use crate::{evidence::Predicate, names::named, policy::Policy};

named!(
    /// The actions of the `system` kind. None has fields, so the action is the whole operation.
    SystemAction { Info = "info" }
);

impl OperationKind for SystemAction {
    fn describe() -> KindDescription {
        let info = ActionDescription { name: Self::Info.name(), effect: Effect::Read, fields: &[] };
        KindDescription::new([info], json!({"kind": "system", "action": "info"}))
    }

    fn classify(&self, _policy: &Policy) -> Classification {
        Classification {
            capability: format!("system.{self}"),
            target: "local-system".into(),
            effect: Effect::Read,
            risk: Risk::Low,
            traits: Vec::new(),
        }
    }

    /// The only action is a read, which needs no evidence.
    fn default_evidence(&self) -> Vec<Predicate> {
        Vec::new()
    }
}
