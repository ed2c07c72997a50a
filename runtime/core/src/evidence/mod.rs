//! Evidence: the predicates that a request declares, how each is checked, and the items that report the findings.
//!
//! Summaries never quote text from a request or a result, so an item is safe to store.

mod check;
mod item;
mod kernel_check;
pub mod lookup;
mod predicate;
mod verifier;

pub use check::PredicateCheck;
pub use item::{Finding, Item};
pub use kernel_check::KernelCheck;
pub use predicate::{Predicate, ReadMethod, Scalar, Strength};
pub use verifier::Verifier;

pub use crate::compat::evidence::*;
