//! The released names of items that now have plainer ones, so that programs which use them keep compiling.
//!
//! The aliases of each module are grouped here, and that module re-exports its group. Nothing in MELRA uses them.

pub(crate) mod root {
    #[deprecated = "use `AdapterContext`"]
    pub type Surroundings = crate::AdapterContext;
    #[deprecated = "use `resolve_links`"]
    pub use crate::resolve_links as resolved;
    #[deprecated = "use `GuardConfig`"]
    pub type Guard = crate::GuardConfig;
}
