//! The released names of items that now have plainer ones, so that programs which use them keep compiling.
//!
//! The aliases of each module are grouped here, and that module re-exports its group. Nothing in MELRA uses them.

use std::path::Path;

use melra_core::store::StoreError;

use crate::LocalStore;
#[cfg(feature = "postgres")]
use crate::PostgresStore;

#[cfg(feature = "postgres")]
pub(crate) mod root {
    #[deprecated = "use `CopySummary`"]
    pub type Copied = crate::CopySummary;
    #[deprecated = "use `copy_to_postgres`"]
    pub use crate::copy_to_postgres as copy;
}

impl LocalStore {
    #[deprecated = "use `open_existing`"]
    pub fn visit(home: &Path, key: Option<&str>) -> Result<Option<Self>, StoreError> {
        Self::open_existing(home, key)
    }
}

#[cfg(feature = "postgres")]
impl PostgresStore {
    #[deprecated = "use `open_existing`"]
    pub async fn visit(url: &str, key: Option<&str>, host: &str) -> Result<Option<Self>, StoreError> {
        Self::open_existing(url, key, host).await
    }
}
