//! The network rules: where a request may go, and which credentials go with it.
//!
//! In unsafe-local mode, which the policy's key `unhinged` turns on, a request may go to any web URL and any address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use super::{
    hosts::{host_of, is_in_domain, parse_domain_entry, parse_web_url},
    rule::RuleDecision,
    rules::{Credential, Rules},
};
use crate::{operation::HttpOp, pattern::Pattern};

pub use crate::compat::policy_network::*;

/// Why the network rules refuse a destination.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ForbiddenDestination {
    /// The URL is not an `http` or `https` URL.
    #[error("destination_protocol_not_allowed")]
    Protocol,
    /// The URL holds a user name or a password.
    #[error("destination_credentials_not_allowed")]
    Userinfo,
    /// The address is not public, and is not a loopback address that the policy allows.
    #[error("destination_private_blocked")]
    Private,
    /// The policy's `allowedDomains` does not cover the host.
    #[error("destination_domain_not_allowed")]
    Domain,
}

/// A block of addresses, as its first address and the number of leading bits that all of them share.
type Block<Address> = (Address, u32);

/// The IPv4 blocks that are private, local, multicast or reserved.
const NOT_PUBLIC_V4: &[Block<Ipv4Addr>] = &[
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

/// The blocks inside [`GLOBAL_V6`] that are not public. In order, they are for IETF protocols such as Teredo, for
/// documentation, for 6to4, for AS112, and again for documentation.
const SPECIAL_V6: &[Block<Ipv6Addr>] = &[
    (Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 23),
    (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0), 32),
    (Ipv6Addr::new(0x2002, 0, 0, 0, 0, 0, 0, 0), 16),
    (Ipv6Addr::new(0x2620, 0x4f, 0x8000, 0, 0, 0, 0, 0), 48),
    (Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0), 20),
];
/// The block of global unicast addresses. No IPv6 address outside it is public.
const GLOBAL_V6: Block<Ipv6Addr> = (Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
/// The block whose addresses end in the IPv4 address that a gateway translates them to.
const NAT64: Block<Ipv6Addr> = (Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

fn is_in_v4_block(address: Ipv4Addr, (first, prefix_bits): Block<Ipv4Addr>) -> bool {
    (address.to_bits() ^ first.to_bits()).leading_zeros() >= prefix_bits
}

fn is_in_v6_block(address: Ipv6Addr, (first, prefix_bits): Block<Ipv6Addr>) -> bool {
    (address.to_bits() ^ first.to_bits()).leading_zeros() >= prefix_bits
}

/// The address that traffic really goes to: the IPv4 address inside an IPv4-mapped or NAT64 one, or else `address`.
fn effective_address(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if is_in_v6_block(address, NAT64) => Ipv4Addr::from_bits(address.to_bits() as u32).into(),
        address => address.to_canonical(),
    }
}

/// Whether `address` is on the public internet, rather than on this machine, in a private network or reserved.
pub fn is_public(address: IpAddr) -> bool {
    match effective_address(address) {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|block| is_in_v4_block(address, *block)),
        IpAddr::V6(address) => {
            is_in_v6_block(address, GLOBAL_V6) && !SPECIAL_V6.iter().any(|block| is_in_v6_block(address, *block))
        }
    }
}

fn is_loopback(address: IpAddr) -> bool {
    effective_address(address).is_loopback()
}

/// The host of `url` if it is an IP address, and so needs no lookup.
pub fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Whether the host is `localhost` or a subdomain of it, which always means this machine.
pub fn is_localhost(url: &Url) -> bool {
    url.domain().is_some() && is_in_domain(host_of(url), "localhost")
}

fn is_this_machine(url: &Url) -> bool {
    is_localhost(url) || literal_address(url).is_some_and(is_loopback)
}

/// Whether `url` is a web address on this machine's loopback interface.
#[doc(hidden)]
pub fn is_loopback_url(url: &str) -> bool {
    parse_web_url(url).is_some_and(|url| is_this_machine(&url))
}

/// Whether `entry` of `allowedDomains` names the host of `url` or a domain above it. The entry `*` names no host.
fn entry_names_host(entry: &str, url: &Url) -> bool {
    parse_domain_entry(entry).is_some_and(|domain| is_in_domain(host_of(url), &domain))
}

impl Rules {
    /// Makes every check of a destination that needs no DNS lookup, and returns the parsed URL.
    ///
    /// Each address that the host resolves to must then pass [`Self::check_address`].
    pub fn check_url(&self, url: &str) -> Result<Url, ForbiddenDestination> {
        let url = parse_web_url(url).ok_or(ForbiddenDestination::Protocol)?;
        if self.unhinged {
            return Ok(url);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(ForbiddenDestination::Userinfo);
        }
        if is_localhost(&url) && !self.allows_localhost() {
            return Err(ForbiddenDestination::Private);
        }
        // A page's own requests and redirects are never planned, so a rule that denies a host is applied here too.
        let mut denials = self.rule_set().with_decision(RuleDecision::Deny);
        if !self.allows_domain(&url) || denials.any(|rule| rule.covers_whole_host(host_of(&url))) {
            return Err(ForbiddenDestination::Domain);
        }
        if let Some(address) = literal_address(&url) {
            self.check_address(address)?;
        }
        Ok(url)
    }

    /// Refuses an address that is not public, unless it is a loopback address and the policy allows those.
    pub fn check_address(&self, address: IpAddr) -> Result<(), ForbiddenDestination> {
        let is_allowed = self.unhinged || is_public(address) || (self.allows_localhost() && is_loopback(address));
        if is_allowed { Ok(()) } else { Err(ForbiddenDestination::Private) }
    }

    /// Whether `allowedDomains` and `allowLocalhost` admit `url`. Of the network rules, only these deny a plan.
    pub(super) fn admits_url(&self, url: &str) -> bool {
        let Some(url) = parse_web_url(url) else { return false };
        (self.allows_localhost() || !is_this_machine(&url)) && self.allows_domain(&url)
    }

    /// Whether `url` can lead to a public host that no entry of `allowedDomains` names. The entry `*` does not count.
    ///
    /// `url` may hold `{{tokens}}`, which are replaced later by values that nobody knows yet.
    pub(super) fn may_reach_unlisted_host(&self, url: &str) -> bool {
        let before_tokens = url.split("{{").next().unwrap_or_default();
        let has_tokens = before_tokens != url;
        // A text that is no URL reaches nothing, unless a token could still make a URL of it.
        let Some(known) = parse_web_url(before_tokens) else { return has_tokens };

        // Unless the host ends before the first token, that token could change the host.
        let is_host_complete = before_tokens
            .split_once("://")
            .is_some_and(|(_, rest)| rest.trim_start_matches(['/', '\\']).contains(['/', '?', '#']));
        if has_tokens && !is_host_complete {
            return true;
        }

        let is_private = is_localhost(&known) || literal_address(&known).is_some_and(|address| !is_public(address));
        !is_private && !self.allowed_domains.iter().any(|entry| entry_names_host(entry, &known))
    }

    fn allows_domain(&self, url: &Url) -> bool {
        self.allowed_domains.iter().any(|entry| entry == "*" || entry_names_host(entry, url))
    }

    /// The credentials to send with `request` to `url`, each with its name.
    ///
    /// Several credentials may list one host, each for its own part of that host. If some list the host and none of
    /// them covers the request, the request must be refused, and the error is the name of the first.
    pub fn credentials_for(&self, request: &HttpOp, url: &Url) -> Result<Vec<(&str, &Credential)>, &str> {
        let classification = request.classify();
        let capability_and_target = format!("{}:{}", classification.capability, classification.target);

        let mut covering = Vec::new();
        let mut first_not_covering = None;
        for (name, credential) in &self.credentials {
            let lists_host = credential.hosts.iter().any(|host| Pattern(host.0.to_lowercase()).matches(host_of(url)));
            if !lists_host {
                continue;
            }
            if credential.capability.matches(&capability_and_target) {
                covering.push((name.as_str(), credential));
            } else if first_not_covering.is_none() {
                first_not_covering = Some(name.as_str());
            }
        }

        match first_not_covering {
            Some(name) if covering.is_empty() => Err(name),
            _ => Ok(covering),
        }
    }
}
