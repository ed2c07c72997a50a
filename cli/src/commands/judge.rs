//! `melra judge`

use melra_actors::Report;
use melra_core::task::judgement::{self, Opinion};

use crate::{
    args::Judge,
    failure::Outcome,
    ids,
    session::with_kernel,
    settings::{Settings, operator},
    terminal::print_json,
};

pub(super) async fn judge(settings: &Settings, Judge { task_id, judgement, verdict, rationale }: Judge) -> Outcome {
    let opinion =
        Opinion { judgement_id: judgement, verdict, rationale, judge: judgement::Judge::Operator(operator()?) };
    let report = with_kernel(settings, async |kernel| {
        Ok(kernel.judge(ids::task_to_change(kernel.ledger(), &task_id).await?, opinion).await?)
    });
    print_json(&Report { receipt: None, ..report.await? }.view(None)).map(|()| 0)
}
