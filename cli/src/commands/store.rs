//! `melra store copy` copies the records of a home into an empty PostgreSQL database.

use crate::{failure::CommandResult, settings::Settings};

// The arguments of `melra store`, and its subcommands.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Store {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Clone, clap::Subcommand)]
enum Action {
    /// Copy all of this home's records into an empty PostgreSQL database
    #[command(after_help = "Stop every melra process that uses this home first.\n\n\
        Example:\n  melra store copy --to postgres://melra@db.example/melra")]
    Copy {
        /// The database. Without this it is MELRA_STORE, which keeps a password off the command line
        #[arg(long, value_name = "URL")]
        to: Option<String>,
    },
}

#[cfg(feature = "postgres")]
pub(crate) async fn store(settings: &Settings, Store { action: Action::Copy { to } }: Store) -> CommandResult {
    use melra_core::store::StoreError;
    use melra_store::LocalStore;

    use crate::{
        exit_code,
        failure::Failure,
        fleet_settings,
        terminal::{notice, print_json},
    };

    let url = to
        .or_else(fleet_settings::fleet_url)
        .ok_or_else(|| Failure::Usage("give --to <url>, or set MELRA_STORE".into()))?;
    let host_name = fleet_settings::host_name()?;
    let key = fleet_settings::payload_key();
    let home = settings.home.display();

    let no_records = || StoreError::Unavailable { detail: format!("{home} has no records to copy; check MELRA_HOME") };
    let store = LocalStore::open_existing(&settings.home, key.as_deref())?.ok_or_else(no_records)?;
    let summary = Box::pin(melra_store::copy_to_postgres(&store, &url, &host_name)).await;
    store.close().await;
    print_json(&summary?)?;

    let key_source = match key {
        Some(_) => "the key that it has here".into(),
        None => format!("the contents of {home}/payload.key"),
    };
    notice(&format!(
        "Now set MELRA_STORE to that database, and MELRA_PAYLOAD_KEY to {key_source}, wherever melra starts.\n\
         This home keeps its records. Do not go on using both: work that is waiting could run once in each."
    ));
    Ok(exit_code::SUCCESS)
}

#[cfg(not(feature = "postgres"))]
pub(crate) async fn store(_: &Settings, Store { action: Action::Copy { to: _to } }: Store) -> CommandResult {
    Err(crate::failure::Failure::Usage(
        "this melra was built without PostgreSQL; build it with the default features".into(),
    ))
}
