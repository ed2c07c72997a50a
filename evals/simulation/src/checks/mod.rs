//! Checks the promises against the store and the world: at each write, dispatch and reply, and when a schedule ends.

mod app_calls;
mod attempts;
mod nodes;
mod rollback;
mod runs;
mod tasks;
mod writes;
