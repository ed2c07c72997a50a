//! `melra store`

use crate::{failure::Outcome, settings::Settings};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Store {}

pub(super) async fn store(_settings: &Settings, _arguments: Store) -> Outcome {
    Ok(1)
}
