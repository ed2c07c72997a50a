//! `melra store` checks a home's store, backs it up, or copies it to PostgreSQL.

mod backup;
mod check;
mod copy;

use std::path::PathBuf;

use melra_core::store::StoreError;
use melra_store::LocalStore;

use crate::{failure::CommandResult, fleet_settings, settings::Settings};

// The arguments of `melra store`, and its subcommands.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Store {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Clone, clap::Subcommand)]
enum Action {
    /// Read the whole log, and name any part that is damaged or missing
    #[command(after_help = "Servers may go on running. No record is changed.\n\n\
        Example:\n  melra store check\n\n\
        Exit codes: 0 whole, 1 damaged or error")]
    Check,
    /// Copy the store into a new folder, without its key
    #[command(after_help = "Servers may go on running. To restore, stop every melra process and put the folder in \
        the place of `store` in the home.\n\n\
        Example:\n  melra store backup /mnt/backups/melra-monday")]
    Backup {
        /// The folder to create. It must not exist yet
        #[arg(value_hint = clap::ValueHint::DirPath)]
        folder: PathBuf,
    },
    /// Copy all of this home's records into an empty PostgreSQL database
    #[command(after_help = "Stop every melra process that uses this home first.\n\n\
        Example:\n  melra store copy --to postgres://melra@db.example/melra")]
    Copy {
        /// The database. Without this it is MELRA_STORE, which keeps a password off the command line
        #[arg(long, value_name = "URL")]
        to: Option<String>,
    },
}

pub(crate) async fn store(settings: &Settings, arguments: Store) -> CommandResult {
    match arguments.action {
        Action::Check => check::check(settings).await,
        Action::Backup { folder } => backup::backup(settings, &folder).await,
        Action::Copy { to } => copy::copy(settings, to).await,
    }
}

/// Opens the store in the home. A home without one is an error, since that usually means a mistaken `MELRA_HOME`.
fn open_home_store(settings: &Settings) -> Result<LocalStore, StoreError> {
    let key = fleet_settings::payload_key();
    let store = LocalStore::open_existing(&settings.home, key.as_deref())?;
    store.ok_or_else(|| StoreError::Unavailable {
        detail: format!("{} has no store; check MELRA_HOME", settings.home.display()),
    })
}

/// Says where this process gets the home's key, in words that complete "the key is ...".
fn key_source(settings: &Settings) -> String {
    match fleet_settings::payload_key() {
        Some(_) => format!("the value that {} has here", fleet_settings::KEY_VARIABLE),
        None => format!("the contents of {}", settings.home.join("payload.key").display()),
    }
}
