//! `melra version` prints the version, and on a terminal also the platform.

use std::env::consts::{ARCH, OS};

use melra_core::VERSION;

use crate::{
    args::Global,
    exit_code,
    failure::CommandResult,
    settings::Settings,
    terminal::{print, wants_report},
};

pub(crate) fn version(global: &Global) -> CommandResult {
    // The settings are read only for the warnings that this prints. The version is wanted most when they are wrong.
    let _ = Settings::read(global);

    if wants_report(global) {
        print(&format!("MELRA {VERSION} ({OS} {ARCH})"))?;
    } else {
        print(VERSION)?;
    }
    Ok(exit_code::SUCCESS)
}
