//! `melra store copy` copies the records of a home into an empty PostgreSQL database.

use crate::{
    failure::{CommandResult, Failure},
    settings::Settings,
};

#[cfg(feature = "postgres")]
pub(super) async fn copy(settings: &Settings, to: Option<String>) -> CommandResult {
    use crate::{
        exit_code, fleet_settings,
        terminal::{notice, print_json},
    };

    let url = to
        .or_else(fleet_settings::fleet_url)
        .ok_or_else(|| Failure::Usage("give --to <url>, or set MELRA_STORE".into()))?;
    let host_name = fleet_settings::host_name()?;

    let store = super::open_home_store(settings)?;
    let summary = Box::pin(melra_store::copy_to_postgres(&store, &url, &host_name)).await;
    store.close().await;
    print_json(&summary?)?;

    notice(&format!(
        "Now set MELRA_STORE to that database, and MELRA_PAYLOAD_KEY to {}, wherever melra starts.\n\
         This home keeps its records. Do not go on using both: work that is waiting could run once in each.",
        super::key_source(settings)
    ));
    Ok(exit_code::SUCCESS)
}

#[cfg(not(feature = "postgres"))]
pub(super) async fn copy(_: &Settings, _to: Option<String>) -> CommandResult {
    Err(Failure::Usage("this melra was built without PostgreSQL; build it with the default features".into()))
}
