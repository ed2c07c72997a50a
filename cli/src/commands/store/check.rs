//! `melra store check` reads the whole log of a home's store, and names each part that is damaged.

use melra_core::store::StoreError;
use melra_store::CheckReport;
use serde::Serialize;

use super::open_home_store;
use crate::{
    exit_code,
    failure::{CommandResult, Failure},
    fleet_settings::fleet_url,
    settings::Settings,
    terminal::{notice, print_json},
};

/// The command's JSON output.
#[derive(Serialize)]
struct Output<'a> {
    /// Whether the store is whole.
    ok: bool,
    #[serde(flatten)]
    report: &'a CheckReport,
}

pub(super) async fn check(settings: &Settings) -> CommandResult {
    if fleet_url().is_some() {
        return Err(Failure::StoreInPostgres {
            instead: "check its history with `melra audit verify`, and the database's files with `pg_amcheck`",
        });
    }

    let report = check_home(settings).await?;
    let ok = report.damage.is_empty();
    print_json(&Output { ok, report: &report })?;
    for damage in &report.damage {
        notice(&format!("melra: store_damaged: {damage}"));
    }
    if !ok {
        notice(&format!(
            "Stop every melra process, and move {} away. Then copy a backup to that path, or leave it free to start \
             with no records.",
            settings.home.join("store").display()
        ));
    }
    Ok(exit_code::success_if(ok))
}

async fn check_home(settings: &Settings) -> Result<CheckReport, StoreError> {
    let store = open_home_store(settings)?;
    let report = store.check().await;
    store.close().await;
    report
}
