//! Checks that a history is complete and unchanged, one line at a time, from an export or from a store alike.
//!
//! A history is the entries of the audit chain, each with the record that it vouches for, and then the signed head.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{
    chain::{Hash, Position},
    entry::{ExportLine, RecordKind},
    head::{Head, PublicKey},
    pruning::Pruning,
};
use crate::{names::named, to_json};

/// The bytes that an editor may put at the start of a file.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

named!(
    /// What is wrong with a history.
    BreakReason {
        // A record does not match its digest, or an entry does not match its link.
        Changed = "record_changed",
        // A sequence number is skipped.
        Missing = "record_missing",
        // An entry comes too early, too late or twice.
        Reordered = "record_reordered",
        // A line or a record cannot be parsed.
        Unreadable = "record_unreadable",
        // An entry's record is gone, and no prune accounts for that.
        Deleted = "record_deleted",
        // There is a record that the chain does not cover, such as a line after the head.
        Unchained = "record_unchained",
        // The history ends before its signed head, or before the trusted head.
        CutOff = "cut_off",
        // The head's signature is wrong, or is for another position.
        SignatureInvalid = "signature_invalid",
        // The history does not pass through the trusted head.
        HeadMismatch = "head_mismatch",
        // The history is not signed with the trusted key.
        KeyMismatch = "key_mismatch",
    }
);

/// The first point at which a history is not what it should be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct ChainBreak {
    pub reason: BreakReason,
    pub sequence: u64,
}

/// Values that the operator noted earlier, and kept out of reach of whoever could change the history.
///
/// Without them, a history that was rewritten and signed afresh would pass.
#[derive(Debug, Clone, Copy, Default)]
pub struct TrustAnchors {
    /// A position that the history must pass through.
    pub head: Option<Position>,
    /// The key that the history must be signed with.
    pub public_key: Option<PublicKey>,
}

/// How far a history was found to be sound.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum VerifiedEnd {
    /// The history is linked all the way to this valid head.
    Signed(Head),
    /// No valid head was reached, and this is the last sound position.
    Unsigned(Position),
}

/// The result of checking a history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub ok: bool,
    pub head: VerifiedEnd,
    /// The first break, unless the history is sound.
    #[serde(rename = "break", skip_serializing_if = "Option::is_none")]
    pub broken: Option<ChainBreak>,
    /// How many of the entries that were read have no record any more.
    pub pruned: u64,
    /// Sentences for the operator on what the check could not prove, for lack of a trusted head or key.
    pub not_proven: Vec<String>,
}

impl Verification {
    /// Fails the history for a fault that only the store's other records show. An earlier break takes precedence.
    pub fn break_after_end(&mut self, reason: BreakReason) {
        let end = match self.head {
            VerifiedEnd::Signed(head) => head.sequence,
            VerifiedEnd::Unsigned(position) => position.sequence,
        };
        self.ok = false;
        self.broken.get_or_insert(ChainBreak { reason, sequence: end.saturating_add(1) });
    }
}

/// Checks a history as it is fed its lines in order, and then its head. It remembers only the first break.
pub struct HistoryVerifier {
    trusted: TrustAnchors,
    /// The position after the last sound entry.
    position: Position,
    /// The tasks and runs that lack a record and that no prune has named so far. Each maps to the sequence number of
    /// the first record that it lacks.
    unaccounted: HashMap<Uuid, u64>,
    /// How many entries have had no record.
    absent_records: u64,
    /// The signed head, once a valid one has been seen.
    head: Option<Head>,
    first_break: Option<ChainBreak>,
}

impl HistoryVerifier {
    pub fn new(trusted: TrustAnchors) -> Self {
        let mut verifier = Self {
            trusted,
            position: Position::START,
            unaccounted: HashMap::new(),
            absent_records: 0,
            head: None,
            first_break: None,
        };
        // The trusted head may be that of the empty chain, and must be compared too.
        verifier.advance_to(Position::START);
        verifier
    }

    /// Whether more lines could change the result. An entry that seems to be missing may yet turn up out of order.
    pub fn wants_more(&self) -> bool {
        self.first_break.is_none_or(|first_break| first_break.reason == BreakReason::Missing)
    }

    /// Checks one line of an export, with or without its line end. A blank line is skipped.
    pub fn check_text(&mut self, text: &[u8]) {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii();
        if text.is_empty() {
            return;
        }

        if let Ok(line) = serde_json::from_slice::<ExportLine>(text) {
            // A line must be byte for byte what an export writes, or it could carry text that no digest covers.
            if to_json(&line) == text {
                self.check_line(&line);
            } else {
                self.break_at_next(BreakReason::Changed);
            }
        } else if let Ok(head) = serde_json::from_slice(text) {
            self.check_head(head);
        } else {
            self.break_at_next(BreakReason::Unreadable);
        }
    }

    /// Checks the next entry, and its record if it has one.
    pub fn check_line(&mut self, line: &ExportLine) {
        // After a break, a line matters only if it is the entry that seemed to be missing.
        if let Some(first_break) = &mut self.first_break {
            let was_taken_for_missing =
                first_break.reason == BreakReason::Missing && first_break.sequence == line.sequence;
            if was_taken_for_missing {
                first_break.reason = BreakReason::Reordered;
            }
            return;
        }

        let expected = self.position.next(line.at, &line.entry().encode());
        let record = line.record.as_deref().map(RawValue::get);
        if self.head.is_some() {
            self.break_at_next(BreakReason::Unchained);
        } else if line.sequence > expected.sequence {
            self.break_at_next(BreakReason::Missing);
        } else if line.sequence < expected.sequence {
            self.break_at_next(BreakReason::Reordered);
        } else if line.link != expected.link || record.is_some_and(|record| Hash::of(record.as_bytes()) != line.digest)
        {
            self.break_at_next(BreakReason::Changed);
        } else {
            self.track_absent_records(line, record);
            self.advance_to(expected);
        }
    }

    /// Notes an entry that has no record, or excuses the absent records of everything that a prune names.
    fn track_absent_records(&mut self, line: &ExportLine, record: Option<&str>) {
        let Some(record) = record else {
            self.absent_records += 1;
            self.unaccounted.entry(line.subject).or_insert(line.sequence);
            return;
        };
        if line.kind != RecordKind::Prune {
            return;
        }
        let Ok(pruning) = serde_json::from_str::<Pruning>(record) else {
            return self.break_at(BreakReason::Unreadable, line.sequence);
        };
        for subject in pruning.subjects() {
            self.unaccounted.remove(&subject);
        }
    }

    /// Accepts the history up to `position`, and compares it with the trusted head if that has the same number.
    fn advance_to(&mut self, position: Position) {
        self.position = position;
        if self.trusted.head.is_some_and(|trusted| trusted.sequence == position.sequence && trusted != position) {
            self.break_at(BreakReason::HeadMismatch, position.sequence);
        }
    }

    /// Checks the signed head, which must follow the last entry.
    pub fn check_head(&mut self, head: Head) {
        if self.first_break.is_some() {
            return;
        }
        if self.head.is_some() {
            self.break_at_next(BreakReason::Unchained);
        } else if !head.has_valid_signature() {
            self.break_at(BreakReason::SignatureInvalid, self.position.sequence);
        } else if head.sequence > self.position.sequence {
            self.break_at_next(BreakReason::Missing);
        } else if head.position() != self.position {
            self.break_at(BreakReason::SignatureInvalid, self.position.sequence);
        } else {
            self.head = Some(head);
        }
    }

    /// Records a break just after the last sound entry, unless there is a break already.
    pub fn break_at_next(&mut self, reason: BreakReason) {
        self.break_at(reason, self.position.sequence.saturating_add(1));
    }

    /// Records a break at `sequence`, unless there is a break already.
    fn break_at(&mut self, reason: BreakReason, sequence: u64) {
        self.first_break.get_or_insert(ChainBreak { reason, sequence });
    }

    /// The result for the history, which must have ended with its signed head.
    pub fn finish(mut self) -> Verification {
        if self.head.is_none() {
            self.break_at_next(BreakReason::CutOff);
        }
        self.conclude()
    }

    /// The result where there is no store at all. That is sound, unless `trusted` shows that there once was one.
    pub fn verify_missing_home(trusted: TrustAnchors) -> Verification {
        Self::new(trusted).conclude()
    }

    /// Makes the checks that need the whole history.
    fn conclude(mut self) -> Verification {
        if let Some(first_absent) = self.unaccounted.values().min().copied() {
            self.break_at(BreakReason::Deleted, first_absent);
        }
        if self.trusted.head.is_some_and(|trusted| trusted.sequence > self.position.sequence) {
            self.break_at_next(BreakReason::CutOff);
        }
        if let Some(trusted_key) = self.trusted.public_key
            && self.head.is_none_or(|head| head.public_key != trusted_key)
        {
            self.break_at(BreakReason::KeyMismatch, self.position.sequence);
        }

        Verification {
            ok: self.first_break.is_none(),
            head: self.head.map_or(VerifiedEnd::Unsigned(self.position), VerifiedEnd::Signed),
            broken: self.first_break,
            pruned: self.absent_records,
            not_proven: self.unproven_statements(),
        }
    }

    /// The sentences for [`Verification::not_proven`].
    fn unproven_statements(&self) -> Vec<String> {
        let mut statements = Vec::new();
        match self.trusted.head {
            None => statements.push(
                "That the history was never rewritten, shortened or swapped for an older copy. \
                 Give --head with a head that you kept elsewhere."
                    .into(),
            ),
            Some(Position { sequence, .. }) if sequence < self.position.sequence => statements.push(format!(
                "That what follows record {sequence}, the head that you kept, was never rewritten or shortened."
            )),
            Some(_) => {}
        }
        if self.trusted.public_key.is_none() {
            statements.push(
                "Whose history it is: anyone can sign one with a key of their own. \
                 Give --public-key with the key that you kept elsewhere."
                    .into(),
            );
        }
        statements
    }
}
