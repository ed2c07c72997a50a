//! The addresses that a URL leads to, and whether policy lets a request go there.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::LazyLock,
};

use melra_core::policy::{
    Rules,
    network::{Forbidden, is_localhost, literal_address},
};
use url::Url;

pub(crate) const DEBUGGER_VARIABLE: &str = "MELRA_BROWSER_CDP_ENDPOINT";

/// Whoever reaches an attached browser's debugging port controls that browser. One that MELRA starts has no port.
static DEBUGGER: LazyLock<Option<Url>> = LazyLock::new(|| std::env::var(DEBUGGER_VARIABLE).ok()?.parse().ok());

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error("ENOTFOUND: the host name could not be resolved")]
    Unresolved,
}

/// Connect only to these, so that a name cannot come to mean something else after its check.
pub(crate) async fn checked_addresses(rules: &Rules, url: &Url) -> Result<Vec<IpAddr>, Unfit> {
    let addresses = addresses(url).await?;
    addresses.iter().try_for_each(|address| rules.check_address(*address))?;
    if DEBUGGER.as_ref().is_some_and(|debugger| leads_to(debugger, url, &addresses)) {
        return Err(Forbidden::Private.into());
    }
    Ok(addresses)
}

pub(super) async fn addresses(url: &Url) -> Result<Vec<IpAddr>, Unfit> {
    if let Some(address) = literal_address(url) {
        return Ok(vec![address]);
    }
    if is_localhost(url) {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let answers = tokio::net::lookup_host((url.host_str().unwrap_or_default(), 0)).await;
    Ok(answers.map_err(|_| Unfit::Unresolved)?.map(|answer| answer.ip()).collect())
}

fn leads_to(debugger: &Url, url: &Url, addresses: &[IpAddr]) -> bool {
    let is_its_machine = |address: IpAddr| {
        address.is_loopback() || address.is_unspecified() || literal_address(debugger) == Some(address)
    };
    debugger.port_or_known_default() == url.port_or_known_default()
        && (debugger.host() == url.host() || addresses.iter().any(|address| is_its_machine(address.to_canonical())))
}
