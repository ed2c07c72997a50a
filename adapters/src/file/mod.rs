//! Files in the workspace.
//!
//! A path is first resolved and judged as text ([`workspace`]). The result has no links in it, so it is then walked
//! by folder handles that follow none ([`folder`]): what is touched is what was judged, or the call fails.

mod change;
mod diff;
mod error;
mod excerpt;
mod folder;
mod forecast;
mod grep;
mod harness;
mod ignored;
mod keepsake;
mod lanes;
mod list;
mod look;
mod matcher;
mod near_miss;
mod place;
mod properties;
mod read;
mod replace;
mod restore;
mod search;
mod skipped;
mod snapshot;
mod spelling;
mod staged;
mod survey;
mod text;
mod trace;
mod tree;
mod turn;
mod undo;
mod workspace;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose, Verdict},
    id::TaskId,
    operation::{FileOp, Operation, file::Undone},
    policy::Policy,
    store::Records,
    time::Timestamp,
};
use serde::Serialize;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::AdapterContext;
use error::{FileError, Result};
pub(crate) use harness::ENDINGS as AGENT_SETTINGS;
use lanes::Lanes;
use place::Place;
use read::{FileContent, ReadRequest};
use undo::Undo;
use workspace::Workspace;

/// Hashing this much costs less than the hop to another thread.
const SMALL_BYTES: u64 = 32 << 10;

#[derive(Clone)]
pub struct FileAdapter {
    workspace: Arc<Workspace>,
    lanes: Arc<Lanes>,
    policy: Arc<Policy>,
    records: Records,
}

impl FileAdapter {
    pub fn new(surroundings: AdapterContext, records: Records) -> Self {
        let workspace = Workspace::new(&surroundings).into();
        let lanes = Lanes::in_home(&surroundings.home).into();
        Self { workspace, lanes, policy: surroundings.policy, records }
    }

    /// Only chooses the thread. What the path leads to is judged later, as always.
    fn is_small(&self, path: &str) -> bool {
        !self.workspace.root().join(path).metadata().is_ok_and(|file| file.len() > SMALL_BYTES)
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workspace = Arc::clone(&self.workspace);
        tokio::task::spawn_blocking(move || work(&workspace)).await.map_err(|_| FileError::WorkerLost)?
    }

    async fn undo_of(&self, task: TaskId) -> Result<Undo> {
        let now = Timestamp(jiff::Timestamp::now().as_millisecond());
        let kept = melra_core::task::undo::load(&self.records, task, &self.policy, now).await?;
        self.off_thread(move |workspace| Undo::new(workspace, kept)).await
    }

    async fn survey_undo(&self, task: TaskId, hash: Option<String>, purpose: SurveyPurpose) -> Result<Survey> {
        let undo = self.undo_of(task).await?;
        let hold = if purpose == SurveyPurpose::Claim { Some(self.lanes.enter(&undo.places()).await?) } else { None };
        Ok(Survey { hold, ..self.off_thread(move |workspace| undo.survey(workspace, hash.as_deref(), purpose)).await? })
    }

    async fn survey_change(&self, operation: &FileOp, purpose: SurveyPurpose) -> Result<Survey> {
        let places = self.workspace.places(operation)?;
        // Nothing can be editing a file that is not there yet.
        let makes_a_file =
            || matches!(operation.without_options(), FileOp::Write { .. }) && !places.path.absolute().exists();
        let takes_a_turn = purpose == SurveyPurpose::Claim && !makes_a_file();
        let hold = if takes_a_turn { Some(self.lanes.enter(&places.all()).await?) } else { None };
        // The other thread stops once nobody waits for this survey.
        let abandoned = CancellationToken::new();
        let leash = DispatchHandle::new(abandoned.clone(), TaskTracker::new().token());
        let _waiting = abandoned.drop_guard();
        let survey = match operation.without_options() {
            FileOp::Write { path, content, .. } if content.len() as u64 <= SMALL_BYTES && self.is_small(path) => {
                survey::survey(&self.workspace, operation, &places, purpose, &leash)?
            }
            _ => {
                let operation = operation.clone();
                self.off_thread(move |workspace| survey::survey(workspace, &operation, &places, purpose, &leash))
                    .await?
            }
        };
        Ok(Survey { hold, ..survey })
    }
}

#[async_trait]
impl Adapter for FileAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let undo = match file_operation(permit.operation())?.undoes() {
            Some(task) => Some(self.undo_of(task).await?),
            None => None,
        };
        let done = self.off_thread(move |workspace| perform(workspace, &permit, undo, &leash)).await;
        match done {
            Err(FileError::WorkerLost) => Err(FileError::WorkerLost.midway().into()),
            Ok(Done::Read(FileContent::Image(image))) => {
                Ok(Output { png: Some(image.bytes.clone()), ..Output::new(&image, Verdict::Succeeded)? })
            }
            done => Output::new(&done?, Verdict::Succeeded),
        }
    }

    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        Ok(match file_operation(operation)? {
            FileOp::Undo { task_id, expected_sha256 } => {
                self.survey_undo(*task_id, expected_sha256.clone(), purpose).await?
            }
            change if change.action().effect().is_change() => self.survey_change(change, purpose).await?,
            // A few looks at metadata cost less than the hop to another thread.
            read => Survey { targets: self.workspace.places(read)?.targets(), ..Survey::default() },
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
            Probe::Http(_) | Probe::Memory { .. } | Probe::Tools { .. } => {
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
    Read(FileContent),
    Described(look::Described),
    Hashed(look::Hashed),
    Searched(search::Searched),
    Written(write::Written),
    Edited(write::Edited),
    Moved(change::Moved),
    Deleted(change::Deleted),
    Created(change::Created),
    Undone(Undone),
}

fn file_operation(operation: &Operation) -> Result<&FileOp> {
    if let Operation::File(operation) = operation { Ok(operation) } else { Err(FileError::WrongKind) }
}

fn perform(workspace: &Workspace, permit: &Permit, undo: Option<Undo>, leash: &DispatchHandle) -> Result<Done> {
    heed(leash)?;
    let operation = file_operation(permit.operation())?;
    // Its paths are stored ones, which lead to the same places or nowhere.
    if let Some(undo) = undo {
        return undo.perform(workspace, operation.expected_sha256(), leash).map(Done::Undone);
    }
    let places = workspace.places(operation)?;
    if !permit.targets().is_empty() && permit.targets() != places.targets() {
        return Err(FileError::PathChanged);
    }
    let place = &places.path;
    let limit = workspace.max_file_bytes;
    check_hash(workspace, place, operation.expected_sha256())?;
    // What is about to be lost must be what the claim kept.
    if let (FileOp::Delete { .. } | FileOp::Move { overwrite: true, .. }, Some(kept)) =
        (operation, permit.state_at_claim())
        && survey::of_reshaping(operation, &places)?.0 != *kept
    {
        return Err(FileError::ChangedSincePlan);
    }
    let charset = operation.options().charset;
    Ok(match operation.without_options() {
        FileOp::List { glob: Some(glob), .. } => Done::Listed(list::glob(workspace, place, glob, leash)?),
        FileOp::List { recursive, .. } => Done::Listed(list::list(workspace, place, *recursive, leash)?),
        &FileOp::Read { encoding, offset, limit: line_count, .. } => {
            let request = ReadRequest { encoding, charset, offset, line_count, max_bytes: limit };
            Done::Read(read::read(place, request, leash)?)
        }
        FileOp::Stat { .. } => Done::Described(look::stat(place)?),
        FileOp::Hash { .. } => Done::Hashed(look::hash(place, limit)?),
        FileOp::Search(search) => Done::Searched(search::search(workspace, place, search, charset, leash)?),
        FileOp::Write { .. } => Done::Written(write::write(place, operation, permit, limit, leash)?),
        FileOp::Edit { edits, .. } => Done::Edited(write::edit(place, edits, charset, permit, limit, leash)?),
        FileOp::Move { overwrite, .. } => Done::Moved(change::rename(place, places.destination()?, *overwrite, leash)?),
        FileOp::Delete { recursive, .. } => Done::Deleted(change::delete(place, *recursive, leash)?),
        FileOp::Mkdir { recursive, .. } => Done::Created(change::mkdir(place, *recursive)?),
        FileOp::Undo { .. } | FileOp::WithOptions { .. } => return Err(FileError::WrongKind),
    })
}

/// That a regular file with this hash is at `place`, if one is given.
fn check_hash(workspace: &Workspace, place: &Place, expected: Option<&str>) -> Result<()> {
    let Some(expected) = expected else { return Ok(()) };
    let file = place.entry_if_present()?.filter(|entry| entry.kind().is_file());
    let found = file.map(|file| look::digest(&file, workspace.max_file_bytes)).transpose()?.flatten();
    if found.is_some_and(|(_, sha256)| sha256 == expected) { Ok(()) } else { Err(FileError::HashMismatch) }
}

fn heed(leash: &DispatchHandle) -> Result<()> {
    if leash.is_stopped() { Err(FileError::Stopped) } else { Ok(()) }
}
