//! Checks a history one line at a time, from an export or from a home alike.

use std::collections::HashMap;

use serde::Serialize;
use uuid::Uuid;

use super::{
    Pruning,
    chain::{Hash, Position},
    entry::{Kind, Line},
    head::{Head, PublicKey},
};
use crate::{names::named, to_json};

named!(Reason {
    Changed = "record_changed",
    Missing = "record_missing",
    Reordered = "record_reordered",
    Unreadable = "record_unreadable",
    Deleted = "record_deleted",
    Unchained = "record_unchained",
    CutOff = "cut_off",
    SignatureInvalid = "signature_invalid",
    HeadMismatch = "head_mismatch",
    KeyMismatch = "key_mismatch",
});

/// The first place at which a history is not what it should be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Break {
    pub reason: Reason,
    pub sequence: u64,
}

/// What was kept out of reach of whoever could change the history.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kept {
    pub head: Option<Position>,
    pub public_key: Option<PublicKey>,
}

/// The signed head, or else the last place that was found sound.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Reached {
    Signed(Head),
    Unsigned(Position),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub ok: bool,
    pub head: Reached,
    #[serde(rename = "break", skip_serializing_if = "Option::is_none")]
    pub broken: Option<Break>,
    /// How many of the entries that were read have no record any more.
    pub pruned: u64,
    pub not_proven: Vec<String>,
}

impl Verification {
    /// For a fault that only the home's other records show.
    pub fn refuse_unless_broken(&mut self, reason: Reason) {
        let (Reached::Signed(Head { sequence, .. }) | Reached::Unsigned(Position { sequence, .. })) = self.head;
        self.ok = false;
        self.broken.get_or_insert(Break { reason, sequence: sequence.saturating_add(1) });
    }
}

pub struct Verifier {
    kept: Kept,
    reached: Position,
    /// The tasks and runs that lack a record and that no prune has named so far, each with the first that it lacks.
    unaccounted: HashMap<Uuid, u64>,
    absent: u64,
    head: Option<Head>,
    broken: Option<Break>,
}

impl Verifier {
    pub fn new(kept: Kept) -> Self {
        let mut verifier =
            Self { kept, reached: Position::START, unaccounted: HashMap::new(), absent: 0, head: None, broken: None };
        verifier.reach(Position::START);
        verifier
    }

    /// Whether more lines could change the result. A record that seems missing may yet turn up out of order.
    pub fn wants_more(&self) -> bool {
        self.broken.is_none_or(|broken| broken.reason == Reason::Missing)
    }

    /// Takes a line of an export, with or without its line end. A blank one is passed over.
    pub fn text(&mut self, text: &[u8]) {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        match serde_json::from_slice::<Line>(text) {
            _ if text.is_empty() => {}
            // So that a line can carry nothing that the chain does not cover.
            Ok(line) if to_json(&line) != text => self.refuse_next(Reason::Changed),
            Ok(line) => self.line(&line),
            Err(_) => match serde_json::from_slice(text) {
                Ok(head) => self.head(head),
                Err(_) => self.refuse_next(Reason::Unreadable),
            },
        }
    }

    pub fn line(&mut self, line: &Line) {
        let next = self.reached.next(line.at, &line.entry().encode());
        let record = line.record.as_ref().map(|record| record.get());
        match &mut self.broken {
            Some(broken) if (broken.reason, broken.sequence) == (Reason::Missing, line.sequence) => {
                broken.reason = Reason::Reordered;
            }
            Some(_) => {}
            None if self.head.is_some() => self.refuse_next(Reason::Unchained),
            None if line.sequence > next.sequence => self.refuse_next(Reason::Missing),
            None if line.sequence < next.sequence => self.refuse_next(Reason::Reordered),
            None if line.link != next.link || record.is_some_and(|it| Hash::of(it.as_bytes()) != line.digest) => {
                self.refuse_next(Reason::Changed);
            }
            None => {
                self.account_for(line, record);
                self.reach(next);
            }
        }
    }

    fn account_for(&mut self, line: &Line, record: Option<&str>) {
        match record {
            None => {
                self.absent += 1;
                self.unaccounted.entry(line.subject).or_insert(line.sequence);
            }
            Some(record) if line.kind == Kind::Prune => match serde_json::from_str::<Pruning>(record) {
                Ok(pruning) => pruning.subjects().for_each(|subject| _ = self.unaccounted.remove(&subject)),
                Err(_) => self.refuse(Reason::Unreadable, line.sequence),
            },
            Some(_) => {}
        }
    }

    fn reach(&mut self, position: Position) {
        self.reached = position;
        if self.kept.head.is_some_and(|kept| kept.sequence == position.sequence && kept != position) {
            self.refuse(Reason::HeadMismatch, position.sequence);
        }
    }

    pub fn head(&mut self, head: Head) {
        match self.broken {
            Some(_) => {}
            None if self.head.is_some() => self.refuse_next(Reason::Unchained),
            None if !head.is_signed() => self.refuse(Reason::SignatureInvalid, self.reached.sequence),
            None if head.sequence > self.reached.sequence => self.refuse_next(Reason::Missing),
            None if head.position() != self.reached => self.refuse(Reason::SignatureInvalid, self.reached.sequence),
            None => self.head = Some(head),
        }
    }

    /// Breaks the history just after the last sound record, unless it is broken already.
    pub fn refuse_next(&mut self, reason: Reason) {
        self.refuse(reason, self.reached.sequence.saturating_add(1));
    }

    fn refuse(&mut self, reason: Reason, sequence: u64) {
        self.broken.get_or_insert(Break { reason, sequence });
    }

    /// The result for a history, which must have ended with its signed head.
    pub fn finish(mut self) -> Verification {
        if self.head.is_none() {
            self.refuse_next(Reason::CutOff);
        }
        self.conclude()
    }

    /// The result where there is no home: sound, unless something was kept from one.
    pub fn of_nothing(kept: Kept) -> Verification {
        Self::new(kept).conclude()
    }

    fn conclude(mut self) -> Verification {
        if let Some(first) = self.unaccounted.values().min().copied() {
            self.refuse(Reason::Deleted, first);
        }
        if self.kept.head.is_some_and(|kept| kept.sequence > self.reached.sequence) {
            self.refuse_next(Reason::CutOff);
        }
        if self.kept.public_key.is_some_and(|kept| self.head.is_none_or(|head| head.public_key != kept)) {
            self.refuse(Reason::KeyMismatch, self.reached.sequence);
        }
        Verification {
            ok: self.broken.is_none(),
            head: self.head.map_or(Reached::Unsigned(self.reached), Reached::Signed),
            broken: self.broken,
            pruned: self.absent,
            not_proven: self.not_proven(),
        }
    }

    fn not_proven(&self) -> Vec<String> {
        let rewriting = match self.kept.head.map(|kept| kept.sequence) {
            None => Some(
                "That the history was never rewritten, shortened or swapped for an older copy. \
                 Give --head with a head that you kept elsewhere."
                    .into(),
            ),
            Some(kept) => (kept < self.reached.sequence).then(|| {
                format!("That what follows record {kept}, the head that you kept, was never rewritten or shortened.")
            }),
        };
        let signer = self.kept.public_key.is_none().then(|| {
            "Whose history it is: anyone can sign one with a key of their own. \
             Give --public-key with the key that you kept elsewhere."
                .into()
        });
        rewriting.into_iter().chain(signer).collect()
    }
}
