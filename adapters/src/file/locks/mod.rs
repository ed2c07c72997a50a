//! Keeps two changes of one path apart.
//!
//! A claim lock lasts from a task's claim, the commit that marks it as running, to its outcome, and counts in every
//! process of a home. A path lock lasts only from a change's last check to its effect, within one process. It also
//! covers changes that have no claim lock.

pub(super) mod claim_locks;
pub(super) mod path_lock;
