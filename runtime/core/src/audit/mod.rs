//! The audit chain: a hash-linked log that proves the history of a home, which is one MELRA store with its key.
//!
//! Every receipt, certificate and decision by a person is stored as a record, and an entry with that record's digest is
//! appended to the chain in the same commit.
//!
//! - The `writes_for_*` functions say what enters the chain.
//! - [`chain`] says how a store links the entries.
//! - A [`Head`] is the signed end of the chain, and an [`ExportLine`] is one line of an export.
//! - A [`HistoryVerifier`] checks a history, from an export or from a store.

pub mod chain;
mod entry;
mod head;
mod pruning;
mod verify;
mod writes;

pub use self::{
    entry::{Entry, ExportLine, RecordKind, audit_records_prefix},
    head::{Head, PublicKey},
    pruning::Pruning,
    verify::{BreakReason, ChainBreak, HistoryVerifier, TrustAnchors, Verification, VerifiedEnd},
    writes::{
        writes_for_allowance, writes_for_pruning, writes_for_revocation, writes_for_run_approval, writes_for_transition,
    },
};

pub use crate::compat::audit::*;
