//! Bounds the memory that the references of one advance take, however many nodes and steps are ready at once.

use std::sync::Arc;

use melra_workflows::{MemoryUse, Reservation};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The size of a value is known only once it has been read, so this much is reserved first.
const FIRST_RESERVATION_BYTES: u32 = 32 << 20;
const RESULTS_BYTES: usize = 256 << 20;
/// Less, because planning and executing a request copy it several times.
const REQUESTS_BYTES: usize = 96 << 20;

/// A node keeps its results while its steps wait for room, so the two must not share a pool.
pub(super) struct MemoryPools {
    results: Arc<Semaphore>,
    requests: Arc<Semaphore>,
}

impl MemoryPools {
    pub(super) fn new() -> Self {
        Self { results: Arc::new(Semaphore::new(RESULTS_BYTES)), requests: Arc::new(Semaphore::new(REQUESTS_BYTES)) }
    }

    pub(super) async fn reserve(&self, purpose: MemoryUse) -> Box<dyn Reservation> {
        let pool = match purpose {
            MemoryUse::Results => &self.results,
            MemoryUse::Request => &self.requests,
        };
        // The pools are never closed.
        Box::new(Reserved(pool.clone().acquire_many_owned(FIRST_RESERVATION_BYTES).await.ok()))
    }
}

struct Reserved(Option<OwnedSemaphorePermit>);

impl Reservation for Reserved {
    fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}
