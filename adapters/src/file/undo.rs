//! Taking a change back, if its paths are still as it left them.

use melra_core::{
    adapter::{DispatchHandle, Fingerprint, Survey, SurveyPurpose},
    operation::file::{Left, Undone},
    task::undo::Kept,
};
use rustix::fs::FileType;

use super::{
    change::{remove, rename_in_turn},
    check_hash,
    error::{FileError, Result},
    forecast::{Change, Fate},
    heed,
    keepsake::{Keepsake, Spot},
    look::sha256_of,
    place::Place,
    restore::Restored,
    snapshot::{Mark, Shape, View},
    survey::{fingerprint, obstructed},
    trace::LastLink,
    turn::Turn,
    workspace::Workspace,
};

pub(super) struct Undo {
    /// The original task's.
    target: String,
    keepsake: Keepsake,
    spot: Place,
    origin: Option<Place>,
}

/// What is at the spot now, and at the origin of a move.
type Found = (Mark, Option<Mark>);

impl Undo {
    pub(super) fn new(workspace: &Workspace, Kept { target, keepsake }: Kept) -> Result<Self> {
        let keepsake: Keepsake = postcard::from_bytes(&keepsake).map_err(|_| FileError::KeepsakeUnreadable)?;
        let place = |Spot { path, .. }: &Spot| match workspace.place(path, keepsake.purpose(), LastLink::Keep) {
            Ok(place) if place.shown() == *path => Ok(place),
            // A folder on the way has become a link.
            Ok(_) | Err(FileError::DanglingLink) => Err(FileError::UndoConflict(path.clone())),
            Err(error) => Err(error),
        };
        let spot = place(&keepsake.spot)?;
        let origin = keepsake.origin.as_ref().map(place).transpose()?;
        Ok(Self { target, keepsake, spot, origin })
    }

    /// In the order in which the original named them.
    pub(super) fn places(&self) -> Vec<&Place> {
        self.origin.iter().chain([&self.spot]).collect()
    }

    pub(super) fn targets(&self) -> Vec<String> {
        self.places().into_iter().map(Place::shown).collect()
    }

    pub(super) fn survey(&self, workspace: &Workspace, hash: Option<&str>, purpose: SurveyPurpose) -> Result<Survey> {
        let found = self.look()?;
        let state = Some(self.fingerprint(&found.0, found.1.as_ref()));
        let targets = self.targets();
        let target = Some(self.target.clone());
        let rest = match self.check(workspace, hash, &found) {
            _ if purpose == SurveyPurpose::Recovery => Survey::default(),
            Err(obstacle) => obstructed(obstacle),
            Ok(way_back) => {
                let earlier = &self.keepsake.earlier;
                let refilled = Fate { place: &self.spot, left: earlier.mark(), written: earlier.view() };
                let intended = Some(self.fingerprint(&refilled.left, Some(&self.keepsake.spot.left)));
                let (spot, origin) = match way_back {
                    Some(place) => (Fate { place, left: found.0, written: View::Absent }, Some(refilled)),
                    None => (refilled, None),
                };
                Survey { intended, ..Change { spot, origin, author: None }.forecast(workspace, purpose)? }
            }
        };
        Ok(Survey { targets, target, state, ..rest })
    }

    pub(super) fn perform(&self, workspace: &Workspace, hash: Option<&str>, leash: &DispatchHandle) -> Result<Undone> {
        let Keepsake { earlier, made, .. } = &self.keepsake;
        // Moves away what is at the spot, if it came by a move. The answer is whether it did.
        let move_back = |found: &Found| match self.check(workspace, hash, found)? {
            Some(origin) => {
                let replaces = found.1.as_ref().is_some_and(|found| found.shape != Shape::Absent);
                rename_in_turn(&self.spot, origin, replaces, leash).map(|()| true)
            }
            None => heed(leash).map(|()| false),
        };
        if earlier.0.is_empty() {
            let _turn = Turn::wait_for(&self.places());
            if !move_back(&self.look()?)? {
                remove(&self.spot.entry()?, leash)?;
            }
            self.spot.remove_empty_parents(*made).map_err(FileError::midway)?;
        } else {
            self.spot.with_parents(|folder| {
                // After a move, the file that is there now is another one.
                let predecessor = self.origin.is_none().then(|| self.spot.name());
                let restored = Restored::stage(folder, self.spot.name(), &earlier.0, predecessor, leash)?;
                let _turn = Turn::wait_for(&self.places());
                let found = self.look()?;
                let moved = move_back(&found)?;
                let published = restored.publish(self.spot.name(), !moved && found.0.shape != Shape::Absent);
                published.map_err(|error| if moved { error.midway() } else { error })
            })?;
        }
        self.result(workspace).map_err(FileError::midway)
    }

    fn look(&self) -> Result<Found> {
        let mark = |place: &Place| -> Result<_> { Ok(Mark::of(place.entry_if_present()?.as_ref())) };
        Ok((mark(&self.spot)?, self.origin.as_ref().map(mark).transpose()?))
    }

    /// Refuses to go over anybody's later work. Gives the place that the spot's content must move back to, if any.
    fn check(&self, workspace: &Workspace, hash: Option<&str>, found: &Found) -> Result<Option<&Place>> {
        let Keepsake { spot, earlier, origin, .. } = &self.keepsake;
        let as_left = |place: &Place, spot: &Spot, found: &Mark| {
            let fits = spot.left.admits(found) && place.missing_parents()?.is_some();
            if fits { Ok(()) } else { Err(FileError::UndoConflict(spot.path.clone())) }
        };
        if let (Some(place), Some(origin), Some(at_origin)) = (&self.origin, origin, &found.1) {
            // Undoing a move that overwrote takes two steps, and an earlier undo was cut off after the first.
            if !earlier.0.is_empty() && found.0.shape == Shape::Absent && spot.left.admits(at_origin) {
                return check_hash(workspace, place, hash).map(|()| None);
            }
            as_left(place, origin, at_origin)?;
        }
        as_left(&self.spot, spot, &found.0)?;
        check_hash(workspace, &self.spot, hash).map(|()| self.origin.as_ref())
    }

    fn fingerprint(&self, spot: &Mark, origin: Option<&Mark>) -> Fingerprint {
        let marks = self.origin.iter().zip(origin).chain([(&self.spot, spot)]);
        Fingerprint(marks.map(|(place, mark)| fingerprint(&[(place, &mark.shape.to_string())]).0).collect())
    }

    /// What the undo meant to leave, for the kernel to check.
    fn result(&self, workspace: &Workspace) -> Result<Undone> {
        let moved = self.origin.as_ref().map(Place::entry).transpose()?.map(|entry| match entry.kind() {
            FileType::RegularFile => Left::File,
            FileType::Directory => Left::Directory,
            _ => Left::Other,
        });
        let earlier = self.keepsake.earlier.view();
        let restored = match earlier {
            View::Absent => Left::Absent,
            View::File(_) => Left::File,
            View::Folder(_) => Left::Directory,
            View::Link(_) | View::Unseen => Left::Other,
        };
        let sha256 = earlier.bytes().filter(|bytes| bytes.len() as u64 <= workspace.max_file_bytes).map(sha256_of);
        Ok(Undone { undone: true, paths: self.targets(), types: moved.into_iter().chain([restored]).collect(), sha256 })
    }
}
