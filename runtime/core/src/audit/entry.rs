//! What the chain says of one record, and the line that shows both in an export.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::chain::{Appended, Hash, Hex, Position};
use crate::{
    display::visible,
    id::{CertificateId, ReceiptId, TaskId},
    names::named,
    store::Write,
    task::records::key,
    time::Timestamp,
    to_json,
};

named!(Kind {
    Receipt = "receipt",
    Certificate = "certificate",
    Approval = "approval",
    Denial = "denial",
    Verdict = "verdict",
    Resolution = "resolution",
    RunApproval = "run_approval",
    Allowance = "allowance",
    Revocation = "revocation",
    Prune = "prune",
});

/// Followed by a digest, for each record of a task or run that has no other place in the store.
pub fn facts_of(subject: Uuid) -> String {
    format!("fact/{subject}/")
}

/// It holds only the record's digest, so a record is stored once, and can be pruned from under an unchanged chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    /// The task or run that the record belongs to, or else the record's own id.
    pub subject: Uuid,
    pub id: Uuid,
    pub digest: Hash,
}

impl Entry {
    /// The writes that store a record and chain it.
    pub(super) fn writes(kind: Kind, subject: Uuid, id: Uuid, record: &impl Serialize) -> [Write; 2] {
        let value = printable(to_json(record));
        let entry = Self { kind, subject, id, digest: Hash::of(&value) };
        [Write::Put { key: entry.record_key(), value }, Write::Append { entry: entry.encode() }]
    }

    pub fn record_key(&self) -> String {
        match self.kind {
            Kind::Receipt => key::receipt(ReceiptId(self.id)),
            Kind::Certificate => key::certificate(TaskId(self.subject), CertificateId(self.id)),
            _ => format!("{}{}", facts_of(self.subject), hex::encode(&self.digest.0[..16])),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.subject.as_bytes()[..], self.id.as_bytes(), &self.digest.0, self.kind.name().as_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (subject, rest) = bytes.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (digest, kind) = rest.split_first_chunk()?;
        let kind = str::from_utf8(kind).ok()?.parse().ok()?;
        Some(Self { kind, subject: Uuid::from_bytes(*subject), id: Uuid::from_bytes(*id), digest: Hex(*digest) })
    }
}

/// Hidden characters are escaped before a record is hashed, so that an export can print exactly what was hashed.
fn printable(json: Vec<u8>) -> Vec<u8> {
    let is_plain = json.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain { json } else { visible(&String::from_utf8_lossy(&json)).into_bytes() }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub sequence: u64,
    pub at: Timestamp,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub subject: Uuid,
    pub id: Uuid,
    pub digest: Hash,
    pub link: Hash,
    /// Absent once it is pruned. It comes last, so that its bytes can be cut out without parsing them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Box<RawValue>>,
}

impl Line {
    /// `stored` is the value of the entry's [`Entry::record_key`]. If that is not JSON, it is shown as a string.
    pub fn new(appended: Appended<'_>, entry: Entry, stored: Option<Vec<u8>>) -> Self {
        let Position { sequence, link } = appended.position;
        let Entry { kind, subject, id, digest } = entry;
        let record = stored.map(printable).and_then(|bytes| {
            let as_text = |_| serde_json::value::to_raw_value(&String::from_utf8_lossy(&bytes));
            serde_json::from_slice(&bytes).or_else(as_text).ok()
        });
        Self { sequence, at: appended.at, kind, subject, id, digest, link, record }
    }

    pub fn entry(&self) -> Entry {
        Entry { kind: self.kind, subject: self.subject, id: self.id, digest: self.digest }
    }
}
