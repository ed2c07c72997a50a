//! Where a request may go, and which credentials go with it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use super::{Credential, Rules};
use crate::operation::HttpOp;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("destination_protocol_not_allowed")]
    Protocol,
    #[error("destination_credentials_not_allowed")]
    Userinfo,
    #[error("destination_private_blocked")]
    Private,
    #[error("destination_domain_not_allowed")]
    Domain,
}

const NOT_PUBLIC_V4: &[(Ipv4Addr, u32)] = &[
    (Ipv4Addr::new(0, 0, 0, 0), 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    (Ipv4Addr::new(224, 0, 0, 0), 4),
    (Ipv4Addr::new(240, 0, 0, 0), 4),
];

/// Inside `2000::/3`: IETF protocols (Teredo among them), documentation, 6to4, AS112 and more documentation.
const SPECIAL_V6: &[(Ipv6Addr, u32)] = &[
    (Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 23),
    (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0), 32),
    (Ipv6Addr::new(0x2002, 0, 0, 0, 0, 0, 0, 0), 16),
    (Ipv6Addr::new(0x2620, 0x4f, 0x8000, 0, 0, 0, 0, 0), 48),
    (Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0), 20),
];
const GLOBAL_V6: (Ipv6Addr, u32) = (Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
const NAT64: (Ipv6Addr, u32) = (Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

fn within(address: Ipv6Addr, (block, bits): (Ipv6Addr, u32)) -> bool {
    (address.to_bits() ^ block.to_bits()).leading_zeros() >= bits
}

/// An IPv4-mapped or NAT64 address is judged by the IPv4 address inside it.
fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if within(address, NAT64) => Ipv4Addr::from_bits(address.to_bits() as u32).into(),
        address => address.to_canonical(),
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match unwrapped(address) {
        IpAddr::V4(address) => {
            !NOT_PUBLIC_V4.iter().any(|(block, bits)| (address.to_bits() ^ block.to_bits()).leading_zeros() >= *bits)
        }
        IpAddr::V6(address) => within(address, GLOBAL_V6) && !SPECIAL_V6.iter().any(|block| within(address, *block)),
    }
}

/// The address in a URL that needs no lookup.
pub fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Whether the host is `localhost` or below it, which always means this machine.
pub fn is_localhost(url: &Url) -> bool {
    url.domain().is_some_and(|_| covers("localhost", host_of(url)))
}

/// An entry of `allowedDomains`, spelt as a URL would spell it.
pub(super) fn listed_host(entry: &str) -> Option<String> {
    let host = entry.parse().map(Host::Ipv6).or_else(|_| Host::parse(entry)).ok()?.to_string();
    (!host.contains('*') && !host.starts_with('.')).then(|| host.trim_end_matches('.').to_owned())
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn covers(domain: &str, host: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn web_url(url: &str) -> Option<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

impl Rules {
    /// All that can be checked without a lookup. Each address that the host resolves to must then pass
    /// [`Self::check_address`].
    pub fn check_url(&self, url: &str) -> Result<Url, Forbidden> {
        let url = web_url(url).ok_or(Forbidden::Protocol)?;
        if self.unhinged {
            return Ok(url);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Forbidden::Userinfo);
        }
        if is_localhost(&url) && !self.allows_localhost() {
            return Err(Forbidden::Private);
        }
        if !self.lists_domain(&url) {
            return Err(Forbidden::Domain);
        }
        literal_address(&url).map_or(Ok(()), |address| self.check_address(address))?;
        Ok(url)
    }

    pub fn check_address(&self, address: IpAddr) -> Result<(), Forbidden> {
        let open = self.unhinged || is_public(address) || self.allows_localhost() && unwrapped(address).is_loopback();
        open.then_some(()).ok_or(Forbidden::Private)
    }

    /// The part of the network rules that denies a plan.
    pub(super) fn admits_url(&self, url: &str) -> bool {
        web_url(url).is_some_and(|url| {
            let loopback = is_localhost(&url) || literal_address(&url).is_some_and(|it| unwrapped(it).is_loopback());
            (self.allows_localhost() || !loopback) && self.lists_domain(&url)
        })
    }

    /// Whether `url`, which may hold `{{tokens}}`, can lead to a public host that no entry names.
    pub(super) fn is_unlisted(&self, url: &str) -> bool {
        let before_tokens = url.split("{{").next().unwrap_or_default();
        let Some(known) = web_url(before_tokens) else { return before_tokens != url };
        let authority_ends = before_tokens
            .split_once("://")
            .is_some_and(|(_, rest)| rest.trim_start_matches(['/', '\\']).contains(['/', '?', '#']));
        let private = is_localhost(&known) || literal_address(&known).is_some_and(|address| !is_public(address));
        let names = |entry: &String| listed_host(entry).is_some_and(|it| covers(&it, host_of(&known)));
        before_tokens != url && !authority_ends || !private && !self.allowed_domains.iter().any(names)
    }

    fn lists_domain(&self, url: &Url) -> bool {
        let lists = |entry: &String| entry == "*" || listed_host(entry).is_some_and(|it| covers(&it, host_of(url)));
        self.allowed_domains.iter().any(lists)
    }

    /// The credentials to send with a request, or the name of one that lists its host and does not cover it.
    ///
    /// Several may list one host, each for its own part of it; a request is refused only if none covers it.
    pub fn credentials_for(&self, request: &HttpOp, url: &Url) -> Result<Vec<(&str, &Credential)>, &str> {
        let classified = request.classify();
        let asked = format!("{}:{}", classified.capability, classified.target);
        let lists_host = |credential: &Credential| {
            credential.hosts.iter().any(|host| crate::pattern::Pattern(host.0.to_lowercase()).matches(host_of(url)))
        };
        let listed = self.credentials.iter().filter(|(_, it)| lists_host(it)).map(|(name, it)| (name.as_str(), it));
        let (covering, missing): (Vec<_>, Vec<_>) = listed.partition(|(_, it)| it.capability.matches(&asked));
        match missing.first() {
            Some((name, _)) if covering.is_empty() => Err(name),
            _ => Ok(covering),
        }
    }
}
