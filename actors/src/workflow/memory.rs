//! Bounds the memory that the references of one advance take, however many nodes and steps are ready at once.
//!
//! A reference is a place in a node that stands for another step's result. Filling it in loads that result.

use std::sync::Arc;

use melra_workflows::{MemoryUse, Reservation};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The size of a value is known only once it has been read, so this much is reserved first.
const FIRST_RESERVATION_BYTES: u32 = 32 << 20;
const RESULT_POOL_BYTES: usize = 256 << 20;
/// Requests get a smaller pool than results, because planning and executing a request copy it several times.
const REQUEST_POOL_BYTES: usize = 96 << 20;

/// The memory that one advance may still reserve, with one permit for each byte.
///
/// A node keeps its results while its steps wait for room for their requests, so one shared pool could deadlock.
pub(super) struct MemoryPools {
    results: Arc<Semaphore>,
    requests: Arc<Semaphore>,
}

impl MemoryPools {
    pub(super) fn new() -> Self {
        Self {
            results: Arc::new(Semaphore::new(RESULT_POOL_BYTES)),
            requests: Arc::new(Semaphore::new(REQUEST_POOL_BYTES)),
        }
    }

    /// Waits until the pool for `purpose` has room for another value.
    pub(super) async fn reserve(&self, purpose: MemoryUse) -> Box<dyn Reservation> {
        let pool = match purpose {
            MemoryUse::Results => &self.results,
            MemoryUse::Request => &self.requests,
        };
        // Acquiring fails only on a closed semaphore, and the pools are never closed.
        let permit = pool.clone().acquire_many_owned(FIRST_RESERVATION_BYTES).await.ok();
        Box::new(PoolReservation { permit })
    }
}

/// Bytes that were taken from a pool, and go back to it when this is dropped.
struct PoolReservation {
    permit: Option<OwnedSemaphorePermit>,
}

impl Reservation for PoolReservation {
    /// Gives all but `bytes` back to the pool, now that the size of the value is known.
    fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.permit {
            let surplus = permit.split(permit.num_permits().saturating_sub(bytes));
            drop(surplus);
        }
    }
}
