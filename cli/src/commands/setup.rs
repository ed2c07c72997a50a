//! `melra setup`

use crate::{args::Global, failure::Outcome};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Setup {}

pub(super) async fn setup(_arguments: Setup, _global: &Global) -> Outcome {
    Ok(1)
}

pub(super) async fn init(_arguments: Setup, _global: &Global) -> Outcome {
    Ok(1)
}
