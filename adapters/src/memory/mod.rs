//! Operational memory, kept in the home's store.

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, Fault, Leash, Output, Permit},
    store::Records,
};

use crate::Surroundings;

pub struct MemoryAdapter;

impl MemoryAdapter {
    pub fn new(_surroundings: Surroundings, _records: Records) -> Self {
        Self
    }
}

#[async_trait]
impl Adapter for MemoryAdapter {
    async fn dispatch(&self, _permit: Permit, _leash: Leash) -> Result<Output, Fault> {
        Err(Fault::Refused("operation_capability_unavailable:memory".into()))
    }
}
