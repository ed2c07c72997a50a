//! The top of the adapters' branch of the supervision tree.

use melra_supervision::Parent;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::directory::AdapterDirectory;

/// The parent of each adapter's supervisor. If one of those exits, ractor's default handler stops this actor too, and
/// the root then stops the tree.
pub(crate) struct AdapterSupervisor(pub AdapterDirectory);

impl Actor for AdapterSupervisor {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        self.0.start_under(&Parent::from(myself.get_cell())).await;
        Ok(())
    }
}
