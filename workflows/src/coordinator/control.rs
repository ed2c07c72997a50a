//! Halting and resuming a run, from any process and at any moment.
//!
//! A run's control record says whether the run is halted. It is written in the same commit as a command's event, and
//! the commit that lets a step start requires that record to be unchanged. So no step starts after a halt has returned.
//!
//! A busy coordinator could win the race to append to the run's log for ever. A command that loses that race therefore
//! writes the control record again, unchanged, which asks the coordinator to yield.

use melra_core::{
    id::RunId,
    policy::Mode,
    store::{Commit, Expect, StoreError, Write},
    task::{
        records::{key, put},
        workflow_step::{Halt, RunControl},
    },
};

use super::{
    journal::{CommitExtras, Journal},
    store::RunStore,
};
use crate::{Caller, Run, RunChange, WorkflowError};

/// Records that a run is paused, suspended or cancelled. This does not cancel the run's tasks.
pub async fn halt(store: &impl RunStore, id: RunId, halt: Halt, by: Caller) -> Result<Run, WorkflowError> {
    let is_operator = matches!(by, Caller::Operator { .. });
    let decide = |control: &mut RunControl| {
        let over_agent = is_operator && !control.by_operator;
        control.by_operator |= is_operator;
        Ok(RunChange::Halt { halt, by: by.clone(), over_agent })
    };
    record_command(store, id, decide).await
}

/// Records that a paused or suspended run may go on. Only a caller who is trusted as an operator in `mode` can lift an
/// operator's halt.
pub async fn resume(store: &impl RunStore, id: RunId, by: Caller, mode: Mode) -> Result<Run, WorkflowError> {
    let decide = |control: &mut RunControl| {
        let is_resumable = matches!(control.halt, Some(Halt::Paused | Halt::Suspended));
        if is_resumable && control.by_operator && by.channel() < mode.into() {
            return Err(WorkflowError::ResumeNeedsOperator);
        }
        control.by_operator = false;
        Ok(RunChange::Resume(by.clone()))
    };
    record_command(store, id, decide).await
}

/// Commits the change that `decide` returns, with the control record as `decide` leaves it. After a version conflict,
/// both are decided again.
async fn record_command(
    store: &impl RunStore,
    id: RunId,
    decide: impl Fn(&mut RunControl) -> Result<RunChange, WorkflowError>,
) -> Result<Run, WorkflowError> {
    loop {
        let (stored_control, unchanged) = read(store, id).await?;
        let mut journal = Journal::load(store, id).await?;
        let mut control = stored_control.clone();
        journal.log.record(decide(&mut control)?, store.now())?;
        if journal.log.unsaved_events().is_empty() {
            return Ok(journal.log.into_run());
        }

        control.halt = journal.log.run().status.halt();
        let writes = vec![put(unchanged.key.clone(), &control)];
        let extras = CommitExtras { expects: vec![unchanged.clone()], writes };
        match journal.save(store, journal.head.value.active_ms, extras).await {
            Ok(_) => return Ok(journal.log.into_run()),
            // The control record itself has changed, so the command is decided again. No coordinator is in the way.
            Err(StoreError::Conflict { key }) if key == unchanged.key => {}
            Err(StoreError::Conflict { .. }) => ask_coordinator_to_yield(store, &stored_control, unchanged).await?,
            Err(error) => return Err(error.into()),
        }
    }
}

/// Rewrites the control record unchanged. A conflict is no error, since the caller reads the record again anyway.
async fn ask_coordinator_to_yield(
    store: &impl RunStore,
    control: &RunControl,
    expect: Expect,
) -> Result<(), StoreError> {
    match write(store, control, expect, Vec::new()).await {
        Ok(()) | Err(StoreError::Conflict { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Follows a run's control record on behalf of its coordinator, and returns once the run is halted.
///
/// Each time that the record is written, `report_yield_request` is told whether a command is asking the coordinator
/// to yield.
pub async fn wait_for_halt(
    store: &impl RunStore,
    id: RunId,
    report_yield_request: impl Fn(bool),
) -> Result<(), StoreError> {
    let mut previous = None;
    loop {
        let (control, seen) = read(store, id).await?;
        let is_halted = control.halt.is_some();
        let is_rewritten_unchanged = previous.as_ref() == Some(&control);
        report_yield_request(is_rewritten_unchanged && !is_halted);
        if is_halted {
            return Ok(());
        }
        previous = Some(control);
        store.watch(&seen.key, seen.version).await?;
    }
}

/// Returns a run's control record, and the condition that it has not changed since.
pub async fn read(store: &impl RunStore, id: RunId) -> Result<(RunControl, Expect), StoreError> {
    let key = key::control(id);
    Ok(match store.read_record(&key).await? {
        Some(stored) => (stored.value, Expect { key, version: Some(stored.version) }),
        None => (RunControl::default(), Expect { key, version: None }),
    })
}

/// Commits a control record together with `writes`, under the condition that [`read`] returned.
pub async fn write(
    store: &impl RunStore,
    control: &RunControl,
    expect: Expect,
    mut writes: Vec<Write>,
) -> Result<(), StoreError> {
    writes.push(put(expect.key.clone(), control));
    store.commit(Commit { id: store.new_commit_id(), writes, expects: vec![expect] }).await?;
    Ok(())
}
