//! The errors that stop a memory operation before it has changed anything.

use melra_core::{adapter::Fault, memory::MemoryError, store::StoreError};

/// Why a memory operation did nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum OperationError {
    /// The operation breaks one of memory's rules.
    #[error(transparent)]
    Rule(#[from] MemoryError),
    /// The store could not be read, or a record could not be encrypted.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<OperationError> for Fault {
    /// A broken rule or a damaged record would fail again, so it is a refusal. Other store errors may be temporary.
    fn from(error: OperationError) -> Self {
        match error {
            OperationError::Rule(_) | OperationError::Store(StoreError::Damaged { .. }) => {
                Self::Refused(error.to_string())
            }
            OperationError::Store(_) => Self::Unreachable(error.to_string()),
        }
    }
}
