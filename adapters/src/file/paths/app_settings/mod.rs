//! Protects the settings of agent apps. An agent that could change them could set its app to bypass MELRA.

pub(crate) mod locations;
pub(crate) mod protected;
