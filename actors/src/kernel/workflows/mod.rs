//! The kernel's methods about workflows. The actors that advance a run are in `crate::workflow`.

mod advancing;
mod control;
mod planning;
