//! The ids of MELRA's records. All are UUIDs, and each has its own type, so that one cannot be passed for another.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Declares a type for each name, which wraps a UUID and is printed, parsed and serialised as one.
macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(#[schemars(with = "String", extend("format" = "uuid"))] pub Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

// Most of these have plain comments, because a doc comment would be repeated in the schema of every tool.
ids! {
    TaskId,
    // The id of a request for approval and of the approval that answers it, or of an approval given in advance.
    ApprovalId,
    ReceiptId,
    CertificateId,
    // The id of a command that runs in the background.
    JobId,
    // The id of one question to a judge.
    JudgementId,
    // The id of one record in the agent's memory.
    MemoryId,
    // The id of one run of a workflow.
    RunId,
    /// Makes a commit that is sent twice apply once.
    CommitId,
    /// One opening of the store. Unlike a pid, it is never used again.
    ProcessId,
}
