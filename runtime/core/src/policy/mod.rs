//! Policy: whether a request is allowed, needs a person's approval, or is denied.
//!
//! - [`Rules`] is the content of a policy file, and [`Policy`] is those rules as they apply in one process.
//! - [`Policy::evaluate`] judges one request, and gives a [`Decision`] with a [`Reason`].
//! - [`grants`] limit what may be done and how often, and [`standing`] approvals are given in advance.
//! - [`network`] says where requests may go, and [`circuit`] and [`rate`] hold traffic back.

pub mod circuit;
mod command_access;
#[doc(hidden)]
pub mod commands;
mod decision;
mod effective;
mod enforced;
mod evaluate;
pub mod grants;
mod hosts;
mod mode;
pub mod network;
#[doc(hidden)]
pub mod path_pattern;
#[doc(hidden)]
pub mod rate;
mod reason;
mod rules;
#[doc(hidden)]
pub mod secrets;
mod snapshot_rules;
pub mod standing;
#[doc(hidden)]
pub mod unmatchable;
pub mod upstream;

pub use command_access::{CommandAccess, NetworkAccess};
pub use decision::{Decision, Outcome};
pub use effective::Policy;
pub use evaluate::{AdvanceApproval, Evaluation, EvaluationContext};
pub use mode::{Mode, UNSAFE_LOCAL_WARNING};
pub use reason::{GrantFailure, Reason, UNSAFE_LOCAL_CODE};
pub use rules::*;
pub use snapshot_rules::SnapshotRules;

pub use crate::compat::policy::*;
