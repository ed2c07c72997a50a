//! Files in the workspace.
//!
//! A path is first resolved and judged as text ([`workspace`]). The result has no links in it, so it is then walked
//! by folder handles that follow none ([`folder`]): what is touched is what was judged, or the call fails.

mod change;
mod error;
mod folder;
mod harness;
mod list;
mod look;
mod place;
mod staged;
mod survey;
mod trace;
mod turn;
mod workspace;
mod write;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, Fault, Leash, Observation, Occasion, Output, Permit, Probe, Survey, Verdict},
    operation::{FileOp, Operation},
};
use serde::Serialize;

use crate::Surroundings;
use error::{FileError, Result};
pub(crate) use harness::ENDINGS as AGENT_SETTINGS;
use workspace::Workspace;

/// Hashing this much costs less than the hop to another thread.
const SMALL_BYTES: u64 = 32 << 10;

#[derive(Debug, Clone)]
pub struct FileAdapter {
    workspace: Arc<Workspace>,
    root: PathBuf,
}

impl FileAdapter {
    pub fn new(surroundings: Surroundings, _records: melra_core::store::Records) -> Self {
        Self { workspace: Arc::new(Workspace::new(&surroundings)), root: surroundings.policy.workspace.clone() }
    }

    /// Only chooses the thread. What the path leads to is judged later, as always.
    fn is_small(&self, path: &str) -> bool {
        !self.root.join(path).metadata().is_ok_and(|file| file.len() > SMALL_BYTES)
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workspace = Arc::clone(&self.workspace);
        tokio::task::spawn_blocking(move || work(&workspace)).await.map_err(|_| FileError::WorkerLost)?
    }
}

#[async_trait]
impl Adapter for FileAdapter {
    async fn dispatch(&self, permit: Permit, leash: Leash) -> Result<Output, Fault> {
        let done = self.off_thread(move |workspace| perform(workspace, &permit, &leash)).await;
        match done {
            Err(FileError::WorkerLost) => Err(FileError::WorkerLost.midway().into()),
            done => Output::new(&done?, Verdict::Succeeded),
        }
    }

    async fn survey(&self, operation: &Operation, _: Occasion) -> Result<Survey, Fault> {
        let operation = file_operation(operation)?.clone();
        Ok(match operation {
            // A few looks at metadata cost less than the hop to another thread.
            FileOp::List { .. } | FileOp::Read { .. } | FileOp::Stat { .. } | FileOp::Hash { .. } => {
                survey::survey(&self.workspace, &operation)?
            }
            FileOp::Write { ref path, ref content, .. }
                if content.len() as u64 <= SMALL_BYTES && self.is_small(path) =>
            {
                survey::survey(&self.workspace, &operation)?
            }
            _ => self.off_thread(move |workspace| survey::survey(workspace, &operation)).await?,
        })
    }

    async fn observe(&self, probe: &Probe) -> Observation {
        let observed = match probe.clone() {
            Probe::Entry { path } => look::entry_kind(&self.workspace, &path).map(Observation::Entry),
            Probe::Sha256 { path } if self.is_small(&path) => look::probe_sha256(&self.workspace, &path),
            Probe::Sha256 { path } => self.off_thread(move |workspace| look::probe_sha256(workspace, &path)).await,
            Probe::Contains { path, text } => {
                self.off_thread(move |workspace| look::probe_contains(workspace, &path, &text)).await
            }
            Probe::Http(_) | Probe::Memory { .. } => {
                Ok(Observation::Unanswerable("evidence_verifier_unavailable".into()))
            }
        };
        observed.unwrap_or_else(Observation::from)
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Done {
    Listed(list::Listed),
    Read(look::Content),
    Described(look::Described),
    Hashed(look::Hashed),
    Written(write::Written),
    Moved(change::Moved),
    Deleted(change::Deleted),
    Created(change::Created),
}

fn file_operation(operation: &Operation) -> Result<&FileOp> {
    if let Operation::File(operation) = operation { Ok(operation) } else { Err(FileError::WrongKind) }
}

fn perform(workspace: &Workspace, permit: &Permit, leash: &Leash) -> Result<Done> {
    heed(leash)?;
    let operation = file_operation(permit.operation())?;
    let places = workspace.places(operation)?;
    if !permit.targets().is_empty() && permit.targets() != places.targets() {
        return Err(FileError::PathChanged);
    }
    let (place, limit) = (&places.path, workspace.max_file_bytes);
    Ok(match operation {
        FileOp::List { recursive, .. } => Done::Listed(list::list(workspace, place, *recursive, leash)?),
        FileOp::Read { encoding, .. } => Done::Read(look::read(place, *encoding, limit)?),
        FileOp::Stat { .. } => Done::Described(look::stat(place)?),
        FileOp::Hash { .. } => Done::Hashed(look::hash(place, limit)?),
        FileOp::Write { content, encoding, .. } => {
            let bytes = write::bytes_of(content, *encoding, limit)?;
            Done::Written(write::write(place, &bytes, permit.state_at_planning(), limit, leash)?)
        }
        FileOp::Move { overwrite, .. } => Done::Moved(change::rename(place, places.destination()?, *overwrite, leash)?),
        FileOp::Delete { recursive, .. } => Done::Deleted(change::delete(place, *recursive, leash)?),
        FileOp::Mkdir { recursive, .. } => Done::Created(change::mkdir(place, *recursive)?),
    })
}

fn heed(leash: &Leash) -> Result<()> {
    if leash.is_stopped() { Err(FileError::Stopped) } else { Ok(()) }
}
