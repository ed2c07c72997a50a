//! An entry of the audit chain, which vouches for one record, and the line that shows both in an export.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::chain::{Hash, Hex, Position, StoredEntry};
use crate::{
    display::escape_hidden,
    id::{CertificateId, ReceiptId, TaskId},
    names::named,
    store::Write,
    task::records::key,
    time::Timestamp,
    to_json,
};

named!(
    /// The sort of record that an entry vouches for.
    RecordKind {
        Receipt = "receipt",
        Certificate = "certificate",
        // A person approved one task.
        Approval = "approval",
        // A person refused to approve one task.
        Denial = "denial",
        // A judge answered a question about a task's outcome.
        Verdict = "verdict",
        // An operator stated the outcome of a task that required recovery.
        Resolution = "resolution",
        // An operator approved a whole workflow run.
        RunApproval = "run_approval",
        // An operator gave a standing approval.
        Allowance = "allowance",
        // An operator revoked a standing approval.
        Revocation = "revocation",
        // An operator deleted old tasks and runs.
        Prune = "prune",
    }
);

/// The key prefix of the records of `subject` that exist only for the chain: all but receipts and certificates.
///
/// After the prefix, each key has the first half of its record's digest.
pub fn audit_records_prefix(subject: Uuid) -> String {
    format!("fact/{subject}/")
}

/// What the chain says about one record.
///
/// An entry holds only the record's digest. So a record is stored once, and pruning it leaves the chain unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub kind: RecordKind,
    /// The task or run that the record belongs to, or else the record's own id.
    pub subject: Uuid,
    /// The id of the record, such as a receipt's or an approval's.
    pub id: Uuid,
    /// The SHA-256 of the record's stored bytes.
    pub digest: Hash,
}

/// The two writes that store `record` and append its entry to the chain.
pub(super) fn store_and_chain(kind: RecordKind, subject: Uuid, id: Uuid, record: &impl Serialize) -> [Write; 2] {
    let value = escape_hidden_characters(to_json(record));
    let entry = Entry { kind, subject, id, digest: Hash::of(&value) };
    [Write::Put { key: entry.record_key(), value }, Write::Append { entry: entry.encode() }]
}

impl Entry {
    /// The store key of the record that this entry vouches for.
    pub fn record_key(&self) -> String {
        match self.kind {
            RecordKind::Receipt => key::receipt(ReceiptId(self.id)),
            RecordKind::Certificate => key::certificate(TaskId(self.subject), CertificateId(self.id)),
            _ => format!("{}{}", audit_records_prefix(self.subject), hex::encode(&self.digest.0[..16])),
        }
    }

    /// The bytes that are appended to the chain: the subject, the id, the digest, and then the name of the kind.
    pub fn encode(&self) -> Vec<u8> {
        [&self.subject.as_bytes()[..], self.id.as_bytes(), &self.digest.0, self.kind.name().as_bytes()].concat()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (subject, rest) = bytes.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (digest, kind) = rest.split_first_chunk()?;
        let kind = str::from_utf8(kind).ok()?.parse().ok()?;
        Some(Self { kind, subject: Uuid::from_bytes(*subject), id: Uuid::from_bytes(*id), digest: Hex(*digest) })
    }
}

/// Escapes the characters in `json` that a reader would not see.
///
/// This is done before hashing, so that an export can print exactly what was hashed.
fn escape_hidden_characters(json: Vec<u8>) -> Vec<u8> {
    // A fold has no early exit, so the compiler can vectorise it.
    let is_plain_ascii = json.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain_ascii { json } else { escape_hidden(&String::from_utf8_lossy(&json)).into_bytes() }
}

/// One line of an exported history: an [`Entry`] with its position and time, and the record that it vouches for.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExportLine {
    pub sequence: u64,
    pub at: Timestamp,
    #[serde(rename = "type")]
    pub kind: RecordKind,
    pub subject: Uuid,
    pub id: Uuid,
    pub digest: Hash,
    pub link: Hash,
    /// The record, unless it has been pruned. It comes last, so that its bytes can be cut out without parsing them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Box<RawValue>>,
}

impl ExportLine {
    /// Makes the line for `entry`. `stored_record` is the value at its [`Entry::record_key`], if there still is one.
    pub fn new(stored_entry: StoredEntry<'_>, entry: Entry, stored_record: Option<Vec<u8>>) -> Self {
        let Position { sequence, link } = stored_entry.position;
        let Entry { kind, subject, id, digest } = entry;
        let record = stored_record.and_then(record_as_json);
        Self { sequence, at: stored_entry.at, kind, subject, id, digest, link, record }
    }

    pub fn entry(&self) -> Entry {
        Entry { kind: self.kind, subject: self.subject, id: self.id, digest: self.digest }
    }
}

/// A stored record as JSON for an export. One that has been damaged so that it is not JSON is shown as a string.
fn record_as_json(stored: Vec<u8>) -> Option<Box<RawValue>> {
    let bytes = escape_hidden_characters(stored);
    match serde_json::from_slice(&bytes) {
        Ok(json) => Some(json),
        Err(_) => serde_json::value::to_raw_value(&String::from_utf8_lossy(&bytes)).ok(),
    }
}
