//! `melra resolve`

use melra_actors::Report;
use melra_core::task::reconcile::Resolution;

use crate::{
    args::Resolve,
    failure::Outcome,
    ids,
    session::with_kernel,
    settings::{Settings, operator},
    terminal::print_json,
};

pub(super) async fn resolve(settings: &Settings, Resolve { task_id, outcome, note }: Resolve) -> Outcome {
    let resolution = Resolution { outcome, note, operator: operator()? };
    let report = with_kernel(settings, async |kernel| {
        let id = ids::task_to_change(kernel.ledger(), &task_id).await?;
        Ok(kernel.resolve(id, resolution).await?)
    });
    print_json(&Report { receipt: None, ..report.await? }.view(None)).map(|()| 0)
}
