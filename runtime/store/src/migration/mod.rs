//! Brings a store of an earlier format to the current one.

use melra_core::store::StoreError;

use crate::{error::unavailable, home, key::HomeKey, layout::Layout, tuning::Tuning};

/// Refuses a store of an earlier format.
pub(crate) fn upgrade_if_needed(layout: &Layout, _key: &HomeKey, _tuning: Tuning) -> Result<(), StoreError> {
    match home::read_format(layout)? {
        home::FORMAT_VERSION => Ok(()),
        format => Err(unavailable(format!("this build cannot open format {format}"))),
    }
}
