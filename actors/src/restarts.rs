//! The restart policy, which `melra-supervision` defines.

pub(crate) use melra_supervision::Restarts;
