//! The order in which effects were applied, which a rollback reverses. No clock decides it.

use std::collections::BTreeMap;

use melra_core::{id::RunId, store::Version, task::Status, time::Timestamp};

use super::{host::StepHost, node_runner::NodeRunner};
use crate::{Workflow, WorkflowError, workflow::StepPosition};

impl NodeRunner {
    /// Returns, for each of the operation nodes `targets`, when it was applied, if it was. Returns `None` while the
    /// outcome of any of them is unknown.
    ///
    /// A node comes after its ancestors, and otherwise in the order in which the outcomes were committed. Where the
    /// clock tied or stepped back, the later node's time is moved forward, so the times can be sorted.
    pub async fn application_times(
        workflow: &Workflow,
        run: RunId,
        targets: &[usize],
        host: &dyn StepHost,
    ) -> Result<Option<Vec<Option<Timestamp>>>, WorkflowError> {
        let mut versions = vec![None; workflow.nodes.len()];
        let mut times = BTreeMap::new();
        for &target in targets {
            let key = workflow.step_key(run, StepPosition::first_of(target));
            let Some(task) = host.find_step(&key).await? else { continue };
            match task.status() {
                Status::VerifiedSuccess | Status::Partial => {
                    versions[target] = host.version_of(task.id).await?;
                    times.insert(target, task.updated_at);
                }
                status if !status.is_final() => return Ok(None),
                _ => {}
            }
        }

        let mut earliest = Timestamp(i64::MIN);
        for node in commit_order(workflow, versions) {
            if let Some(time) = times.get_mut(&node) {
                *time = earliest.max(*time);
                earliest = time.plus_ms(1);
            }
        }
        Ok(Some(targets.iter().map(|target| times.get(target).copied()).collect()))
    }
}

/// Returns every node, sorted by the latest version among itself and its ancestors, and then with dependencies first.
/// `versions` holds, by position, the version of the commit that recorded each applied node's outcome.
fn commit_order(workflow: &Workflow, mut versions: Vec<Option<Version>>) -> Vec<usize> {
    let graph = &workflow.graph;
    let mut order = graph.topological_order();
    for &node in &order {
        let inherited = graph.dependencies[node].iter().filter_map(|dependency| versions[*dependency]).max();
        versions[node] = versions[node].max(inherited);
    }
    // The sort is stable, so nodes of the same version keep their topological order.
    order.sort_by_key(|node| versions[*node]);
    order
}
