//! Policy: whether a request is allowed, needs a person's approval, or is denied.
//!
//! - [`Rules`] is the content of a policy file, and [`Policy`] is those rules as they apply in one process.
//! - [`Policy::evaluate`] judges one request, and gives a [`Decision`] with a [`Reason`].
//! - Each [`Rule`] allows, asks about or denies what it matches, and an [`Explanation`] says why in a sentence.
//! - [`grants`] limit what may be done and how often, and [`standing`] approvals are given in advance.
//! - [`network`] says where requests may go, and [`circuit`] and [`rate`] hold traffic back.

mod app_calls;
pub mod circuit;
mod command_access;
#[doc(hidden)]
pub mod commands;
mod concerns;
mod decision;
mod denials;
mod effective;
mod enforced;
mod entry_filter;
mod evaluate;
mod explanation;
#[doc(hidden)]
pub mod findings;
pub mod grants;
mod hosts;
mod mode;
pub mod network;
mod offers;
#[doc(hidden)]
pub mod path_pattern;
#[doc(hidden)]
pub mod rate;
mod reason;
mod review;
mod rule;
mod rules;
#[doc(hidden)]
pub mod secrets;
mod side_reads;
mod snapshot_rules;
pub mod standing;
mod subject;
#[doc(hidden)]
pub mod unmatchable;
pub mod upstream;

pub use command_access::{Authorization, CommandAccess, NetworkAccess, own_port_marker};
pub use decision::{Decision, Outcome};
pub use effective::Policy;
pub use entry_filter::{EntryFilter, Omission};
pub use evaluate::{AdvanceApproval, Evaluation, EvaluationContext, ExplainedEvaluation, PartDecision};
pub use explanation::Explanation;
pub use mode::{Mode, UNSAFE_LOCAL_WARNING};
pub use reason::{GrantFailure, Reason, UNSAFE_LOCAL_CODE};
pub use rule::{Rule, RuleDecision};
pub use rules::*;
pub use snapshot_rules::SnapshotRules;

pub use crate::compat::policy::*;
