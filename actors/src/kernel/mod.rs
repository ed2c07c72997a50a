//! The one handle through which every front end, and any program that embeds MELRA, governs tasks and workflows.

mod allowances;
mod app_calls;
mod builder;
mod handle;
mod lifecycle;
mod policy_test;
mod tasks;
mod workflows;

pub use builder::Builder;
pub use handle::Kernel;
pub use policy_test::ExplainedPolicyTest;
