//! `melra console`

use crate::{args::Global, failure::Outcome, settings::Settings};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Console {}

pub(super) async fn console(_settings: &Settings, _arguments: Console, _global: &Global) -> Outcome {
    Ok(1)
}
