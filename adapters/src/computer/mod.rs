//! The desktop: its screen, pointer and keyboard.

use async_trait::async_trait;
use melra_core::adapter::{Adapter, Fault, Leash, Output, Permit};

use crate::{Guard, Surroundings};

pub struct ComputerAdapter;

impl ComputerAdapter {
    pub fn new(_surroundings: Surroundings, _guard: Guard) -> Self {
        Self
    }
}

#[async_trait]
impl Adapter for ComputerAdapter {
    async fn dispatch(&self, _permit: Permit, _leash: Leash) -> Result<Output, Fault> {
        Err(Fault::Refused("operation_capability_unavailable:computer".into()))
    }
}

/// For `melra doctor`: the name of the desktop adapter that would be used, or what to install or set.
pub fn desktop_support() -> Result<String, String> {
    Err("not written yet".into())
}
