//! `melra clients`

use crate::{args::Global, failure::Outcome, settings::Settings};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Clients {}

pub(super) async fn clients(_settings: &Settings, _arguments: Clients, _global: &Global) -> Outcome {
    Ok(1)
}
