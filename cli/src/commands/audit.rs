//! `melra audit`

use crate::{args::Global, failure::Outcome, settings::Settings};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Audit {}

pub(super) async fn audit(_settings: &Settings, _arguments: Audit, _global: &Global) -> Outcome {
    Ok(1)
}
