//! Finds the addresses that a URL leads to, and checks that policy lets a request go there.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::LazyLock,
};

use melra_core::policy::{
    Rules,
    network::{ForbiddenDestination, is_localhost, literal_address},
};
use url::Url;

/// The environment variable that names the debugging endpoint of a browser for MELRA to attach to.
pub(crate) const DEBUGGER_VARIABLE: &str = "MELRA_BROWSER_CDP_ENDPOINT";

/// The debugging endpoint of an attached browser, which no request may reach, because whoever does controls that
/// browser. A browser that MELRA starts itself has no debugging port.
static DEBUGGER_URL: LazyLock<Option<Url>> = LazyLock::new(|| std::env::var(DEBUGGER_VARIABLE).ok()?.parse().ok());

/// Why a URL has no address that a request may go to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DestinationError {
    #[error(transparent)]
    Forbidden(#[from] ForbiddenDestination),
    #[error("ENOTFOUND: the host name could not be resolved")]
    Unresolved,
}

/// Resolves `url`, and fails unless policy allows every one of its addresses.
///
/// Connect only to these addresses, so that a name cannot come to mean something else after its check.
pub(crate) async fn checked_addresses(rules: &Rules, url: &Url) -> Result<Vec<IpAddr>, DestinationError> {
    let addresses = resolve_addresses(url).await?;
    for address in &addresses {
        rules.check_address(*address)?;
    }
    if DEBUGGER_URL.as_ref().is_some_and(|debugger| reaches_debugger(debugger, url, &addresses)) {
        return Err(ForbiddenDestination::Private.into());
    }
    Ok(addresses)
}

/// Resolves `url` without asking policy. A literal address or a name of localhost needs no lookup.
pub(super) async fn resolve_addresses(url: &Url) -> Result<Vec<IpAddr>, DestinationError> {
    if let Some(address) = literal_address(url) {
        return Ok(vec![address]);
    }
    if is_localhost(url) {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let answers = tokio::net::lookup_host((url.host_str().unwrap_or_default(), 0)).await;
    Ok(answers.map_err(|_| DestinationError::Unresolved)?.map(|answer| answer.ip()).collect())
}

/// Whether `url`, which resolves to `addresses`, could be another name for the `debugger`'s port.
fn reaches_debugger(debugger: &Url, url: &Url, addresses: &[IpAddr]) -> bool {
    let is_debuggers_machine = |address: IpAddr| {
        address.is_loopback() || address.is_unspecified() || literal_address(debugger) == Some(address)
    };
    debugger.port_or_known_default() == url.port_or_known_default()
        && (debugger.host() == url.host()
            || addresses.iter().any(|address| is_debuggers_machine(address.to_canonical())))
}
