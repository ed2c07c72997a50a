//! `melra policy test`

use crate::{args::RequestSource, failure::Outcome, session::with_kernel, settings::Settings, terminal::print_json};

pub(super) async fn test(settings: &Settings, source: &RequestSource) -> Outcome {
    let request = source.read()?.request;
    let trial = with_kernel(settings, async |kernel| Ok(kernel.test_policy(request).await?)).await?;
    print_json(&trial).map(|()| 0)
}
