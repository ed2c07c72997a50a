//! `melra store backup` copies a home's store into a new folder, while other processes go on using it.

use std::path::Path;

use super::{key_source, open_home_store};
use crate::{
    exit_code,
    failure::{CommandResult, Failure},
    fleet_settings::fleet_url,
    settings::Settings,
    terminal::{notice, print_json},
};

pub(super) async fn backup(settings: &Settings, folder: &Path) -> CommandResult {
    if fleet_url().is_some() {
        return Err(Failure::StoreInPostgres { instead: "back the database up with `pg_dump --schema=melra`" });
    }
    // A link that leads nowhere also takes the name.
    if folder.symlink_metadata().is_ok() {
        return Err(Failure::BackupExists(folder.to_owned()));
    }

    let store = open_home_store(settings)?;
    let result = store.back_up(folder).await;
    store.close().await;
    let summary = result?;

    print_json(&summary)?;
    notice(&format!(
        "The backup cannot be read without the key, which is not in it. The key is {}; keep it somewhere else.\n\
         To restore, stop every melra process, move {} away, and copy {} to that path.",
        key_source(settings),
        settings.home.join("store").display(),
        summary.path.display(),
    ));
    Ok(exit_code::SUCCESS)
}
