//! Decides where a path leads, and whether an operation may use it.

pub(super) mod app_settings;
pub(super) mod normalize;
pub(super) mod resolve;
pub(super) mod workspace;
