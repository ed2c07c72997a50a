//! The adapters' branch of the supervision tree, which has one supervised actor for each kind of operation.

mod actor;
mod directory;
mod supervisor;

pub(crate) use directory::AdapterDirectory;
pub(crate) use supervisor::AdapterSupervisor;
