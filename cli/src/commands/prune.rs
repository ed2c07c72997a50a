//! `melra prune`

use crate::{args::Global, failure::Outcome, settings::Settings};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Prune {}

pub(super) async fn prune(_settings: &Settings, _arguments: Prune, _global: &Global) -> Outcome {
    Ok(1)
}
