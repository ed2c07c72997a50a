//! What is kept of the files that a change replaced, so that it can be undone.

use super::{Task, machine::Step};
use crate::{
    id::TaskId,
    store::{StoreError, Vault, Write},
};

/// What a step does to its task's undo records, in the commit that stores it.
pub(super) fn writes(_before: Option<&Task>, _step: &Step, _vault: &dyn Vault) -> Result<Vec<Write>, StoreError> {
    Ok(Vec::new())
}

/// Removes all that is kept to undo a task.
pub async fn discard(_store: &dyn crate::store::Store, _task: TaskId) -> Result<(), StoreError> {
    Ok(())
}
