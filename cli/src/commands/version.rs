//! `melra version`

use std::env::consts::{ARCH, OS};

use melra_core::VERSION;

use crate::{
    args::Global,
    failure::Outcome,
    terminal::{print, wants_report},
};

pub(super) fn version(global: &Global) -> Outcome {
    print(&if wants_report(global) { format!("MELRA {VERSION} ({OS} {ARCH})") } else { VERSION.into() }).map(|()| 0)
}
