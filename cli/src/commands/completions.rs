//! `melra completions`

use crate::{args::Global, failure::Outcome};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Completions {}

pub(super) async fn completions(_arguments: Completions, _global: &Global) -> Outcome {
    Ok(1)
}
