//! `melra doctor`

use crate::{args::Global, failure::Outcome};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Doctor {}

pub(super) async fn doctor(_arguments: Doctor, _global: &Global) -> Outcome {
    Ok(1)
}
