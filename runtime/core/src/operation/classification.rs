//! The terms in which policy judges an operation of any kind.

use crate::names::named;

named!(
    /// What an operation does to the world: it only reads, it changes something, or it deletes something.
    Effect { Read = "read", Mutate = "mutate", Destructive = "destructive" }
);

named!(
    /// How much harm an operation could do, as shown to the person who approves it.
    Risk { Low = "low", Medium = "medium", High = "high", Critical = "critical" }
);

named!(
    /// A property of an operation that the policy's `deniedTraits` can forbid.
    Trait { PackageInstall = "package-install", Network = "network" }
);

/// An operation as policy sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Classification {
    /// The name that grants and standing approvals match, such as `file.write`.
    pub capability: String,
    /// What the operation acts on, such as a path, a URL or `command:git`.
    pub target: String,
    pub effect: Effect,
    pub risk: Risk,
    pub traits: Vec<Trait>,
}

impl Effect {
    /// Whether the effect is anything but a read.
    pub fn is_change(self) -> bool {
        self != Self::Read
    }

    /// The risk of an operation with this effect, unless its kind knows of a greater one.
    pub(super) fn usual_risk(self) -> Risk {
        match self {
            Self::Read => Risk::Low,
            Self::Mutate => Risk::Medium,
            Self::Destructive => Risk::High,
        }
    }
}
