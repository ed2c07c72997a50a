//! Opens the store that the environment asks for: the one in the home folder, or a fleet's in PostgreSQL.
//!
//! A fleet is a group of processes, on several machines, that share a store in PostgreSQL.

use std::{fs::File, sync::Arc};

use melra_core::store::Records;
#[cfg(feature = "postgres")]
use melra_store::PostgresStore;
use melra_store::{Footprint, LocalStore};

use crate::{
    failure::Failure,
    fleet_settings::{self, fleet_url, payload_key},
    settings::Settings,
};

/// An open store.
pub(crate) enum Storage {
    Home(Arc<LocalStore>),
    #[cfg(feature = "postgres")]
    Fleet(Arc<PostgresStore>),
    /// The stand-in for a store that does not exist.
    Empty(Records),
}

#[cfg(not(feature = "postgres"))]
const POSTGRES_NOT_BUILT: Failure = Failure::VariableInvalid {
    name: fleet_settings::STORE_VARIABLE,
    expected: "unset, since this melra was built without PostgreSQL",
};

// PostgreSQL's futures are boxed, so that they do not enlarge the futures of a process that uses its home's store.
impl Storage {
    /// Opens the store, and creates it if there is none.
    pub(crate) async fn open(settings: &Settings) -> Result<Self, Failure> {
        Ok(match fleet_url() {
            None => Self::Home(LocalStore::open(&settings.home, payload_key().as_deref())?.into()),
            #[cfg(feature = "postgres")]
            Some(url) => {
                let store =
                    Box::pin(PostgresStore::open(&url, payload_key().as_deref(), &fleet_settings::host_name()?))
                        .await?;
                Self::Fleet(store.into())
            }
            #[cfg(not(feature = "postgres"))]
            Some(_) => return Err(POSTGRES_NOT_BUILT),
        })
    }

    /// Opens the store. Returns `None`, and creates nothing, if there is none yet.
    pub(crate) async fn open_existing(settings: &Settings) -> Result<Option<Self>, Failure> {
        Ok(match fleet_url() {
            None => LocalStore::open_existing(&settings.home, payload_key().as_deref())?
                .map(|store| Self::Home(store.into())),
            #[cfg(feature = "postgres")]
            Some(url) => {
                let store = Box::pin(PostgresStore::open_existing(
                    &url,
                    payload_key().as_deref(),
                    &fleet_settings::host_name()?,
                ))
                .await?;
                store.map(|store| Self::Fleet(store.into()))
            }
            #[cfg(not(feature = "postgres"))]
            Some(_) => return Err(POSTGRES_NOT_BUILT),
        })
    }

    /// Opens the store, or an empty stand-in if there is none yet.
    pub(crate) async fn open_existing_or_empty(settings: &Settings) -> Result<Self, Failure> {
        match Self::open_existing(settings).await? {
            Some(storage) => Ok(storage),
            None => Ok(Self::Empty(melra_store::empty_records()?)),
        }
    }

    pub(crate) fn records(&self) -> Records {
        match self {
            Self::Home(store) => Records { store: store.clone(), vault: store.vault() },
            #[cfg(feature = "postgres")]
            Self::Fleet(store) => Records { store: store.clone(), vault: store.vault() },
            Self::Empty(records) => records.clone(),
        }
    }

    /// Returns the lock that keeps this process counted as alive. The guard, a helper process that runs each command,
    /// holds it too, until its command is gone. A fleet has no such file.
    pub(crate) fn liveness_lock(&self) -> Option<Arc<File>> {
        match self {
            Self::Home(store) => Some(store.liveness_lock()),
            #[cfg(feature = "postgres")]
            Self::Fleet(_) => None,
            Self::Empty(_) => None,
        }
    }

    pub(crate) async fn close(self) {
        match self {
            Self::Home(store) => store.close().await,
            #[cfg(feature = "postgres")]
            Self::Fleet(store) => store.close().await,
            Self::Empty(_) => {}
        }
    }
}

/// Measures the store, and creates nothing.
pub(crate) async fn footprint(settings: &Settings) -> Result<Footprint, Failure> {
    match fleet_url() {
        None => Ok(melra_store::footprint(&settings.home)),
        #[cfg(feature = "postgres")]
        Some(url) => Ok(Box::pin(PostgresStore::footprint(&url, payload_key().as_deref())).await?),
        #[cfg(not(feature = "postgres"))]
        Some(_) => Err(POSTGRES_NOT_BUILT),
    }
}
