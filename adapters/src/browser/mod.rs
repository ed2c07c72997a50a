//! Pages in a browser.

use async_trait::async_trait;
use melra_core::adapter::{Adapter, Fault, Leash, Output, Permit};

use crate::{Guard, Surroundings};

pub struct BrowserAdapter;

impl BrowserAdapter {
    pub fn new(_surroundings: Surroundings, _guard: Guard, _settings: BrowserSettings) -> Self {
        Self
    }
}

#[async_trait]
impl Adapter for BrowserAdapter {
    async fn dispatch(&self, _permit: Permit, _leash: Leash) -> Result<Output, Fault> {
        Err(Fault::Refused("operation_capability_unavailable:browser".into()))
    }
}

/// What the `MELRA_BROWSER*` variables say.
#[derive(Debug, Clone, Default)]
pub struct BrowserSettings {}

/// Why they cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BrowserSettingsError {}

impl BrowserSettings {
    /// Reads the environment, and refuses a profile or an archive that lies where this policy cannot have it.
    pub fn from_environment(_policy: &melra_core::policy::Policy) -> Result<Self, BrowserSettingsError> {
        Ok(Self {})
    }

    /// The profile and the archives, which no other operation may reach.
    pub fn private_paths(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    /// For `melra doctor`: the browser that would be started, or why none would be.
    pub fn executable(&self) -> Result<std::path::PathBuf, String> {
        Err("not written yet".into())
    }
}
