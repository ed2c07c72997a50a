//! Keeps what is stored for undo within the policy's limits.

use melra_core::{store::StoreError, task::undo};

use crate::{clock::commit_id, context::Context, now};

/// A backlog is worked off over several sweeps, so that it holds up neither recovery nor a short command's exit.
const COMMITS_A_SWEEP: usize = 4;

/// Recovery calls this twice a second, and once as a short command starts.
pub(crate) async fn trim(context: &Context) -> Result<(), StoreError> {
    for _ in 0..COMMITS_A_SWEEP {
        if !undo::trim(&*context.ledger.store, context.policy.rules.undo, now(), commit_id()).await? {
            break;
        }
    }
    Ok(())
}
