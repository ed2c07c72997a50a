//! `melra conformance`

use crate::{args::Global, failure::Outcome};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Conformance {}

pub(super) async fn conformance(_arguments: Conformance, _global: &Global) -> Outcome {
    Ok(1)
}
