//! Which store the environment asks for: the home's own, or a fleet's.

use std::{fs::File, sync::Arc};

use melra_core::{place::Host, store::Records};
#[cfg(feature = "postgres")]
use melra_store::PostgresStore;
use melra_store::{Footprint, LocalStore};

use crate::{
    failure::Failure,
    settings::{Settings, variable},
};

pub(crate) const STORE_VARIABLE: &str = "MELRA_STORE";
pub(crate) const KEY_VARIABLE: &str = "MELRA_PAYLOAD_KEY";
const HOST_VARIABLE: &str = "MELRA_HOSTNAME";

pub(crate) enum Storage {
    Home(Arc<LocalStore>),
    #[cfg(feature = "postgres")]
    Fleet(Arc<PostgresStore>),
}

pub(crate) fn url() -> Option<String> {
    variable(STORE_VARIABLE)
}

pub(crate) fn key() -> Option<String> {
    variable(KEY_VARIABLE)
}

pub(crate) fn host_name() -> Result<String, Failure> {
    let of_system = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let Some(name) = variable(HOST_VARIABLE) else { return Ok(of_system()) };
    if name.len() > 253 || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter)) {
        return Err(Failure::VariableInvalid { name: HOST_VARIABLE, expected: "1 to 253 letters, digits or ._-" });
    }
    Ok(name)
}

/// This machine, as far as it can be told without asking the fleet's store. `None` outside a fleet.
pub(crate) fn host() -> Result<Option<Host>, Failure> {
    url().map(|_| Ok(Host { name: host_name()?, founder: false })).transpose()
}

#[cfg(not(feature = "postgres"))]
pub(crate) const NOT_BUILT: Failure =
    Failure::VariableInvalid { name: STORE_VARIABLE, expected: "unset, since this melra was built without PostgreSQL" };

// The fleet's futures are boxed, so that they add nothing to the size of a home's.
impl Storage {
    pub(crate) async fn open(settings: &Settings) -> Result<Self, Failure> {
        Ok(match url() {
            None => Self::Home(LocalStore::open(&settings.home, key().as_deref())?.into()),
            #[cfg(feature = "postgres")]
            Some(url) => {
                Self::Fleet(Box::pin(PostgresStore::open(&url, key().as_deref(), &host_name()?)).await?.into())
            }
            #[cfg(not(feature = "postgres"))]
            Some(_) => return Err(NOT_BUILT),
        })
    }

    /// `None` if there is no store yet, and then nothing is created.
    pub(crate) async fn visit(settings: &Settings) -> Result<Option<Self>, Failure> {
        Ok(match url() {
            None => LocalStore::visit(&settings.home, key().as_deref())?.map(|store| Self::Home(store.into())),
            #[cfg(feature = "postgres")]
            Some(url) => {
                let store = Box::pin(PostgresStore::visit(&url, key().as_deref(), &host_name()?)).await?;
                store.map(|store| Self::Fleet(store.into()))
            }
            #[cfg(not(feature = "postgres"))]
            Some(_) => return Err(NOT_BUILT),
        })
    }

    pub(crate) fn records(&self) -> Records {
        match self {
            Self::Home(store) => Records { store: store.clone(), vault: store.vault() },
            #[cfg(feature = "postgres")]
            Self::Fleet(store) => Records { store: store.clone(), vault: store.vault() },
        }
    }

    /// What a command's guard holds, so that this process counts as alive until the command is gone.
    pub(crate) fn liveness_lock(&self) -> Option<Arc<File>> {
        match self {
            Self::Home(store) => Some(store.liveness_lock()),
            #[cfg(feature = "postgres")]
            Self::Fleet(_) => None,
        }
    }

    pub(crate) async fn close(self) {
        match self {
            Self::Home(store) => store.close().await,
            #[cfg(feature = "postgres")]
            Self::Fleet(store) => store.close().await,
        }
    }
}

pub(crate) async fn footprint(settings: &Settings) -> Result<Footprint, Failure> {
    match url() {
        None => Ok(melra_store::footprint(&settings.home)),
        #[cfg(feature = "postgres")]
        Some(url) => Ok(Box::pin(PostgresStore::footprint(&url, key().as_deref())).await?),
        #[cfg(not(feature = "postgres"))]
        Some(_) => Err(NOT_BUILT),
    }
}
