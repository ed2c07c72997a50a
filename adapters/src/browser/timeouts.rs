//! The waits and retry limits that several parts of the browser adapter share.

use std::time::Duration;

/// The pause between two checks of a page that is not yet in the wanted state.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// How long a page that is not stuck may take to answer one call, however short the action's `timeoutMs` is.
pub(super) const PAGE_RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);

/// How many times a read starts again because the page's document was replaced during it.
pub(super) const MAX_STALE_RETRIES: usize = 20;
