//! Reads and compares the hosts in URLs and in the policy's `allowedDomains`.

use url::{Host, Origin, Url};

/// Parses `url` if it is an `http` or `https` URL.
pub(super) fn parse_web_url(url: &str) -> Option<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// The scheme, host and port of `url`, or `None` if it is not a URL.
pub(super) fn origin_of(url: &str) -> Option<Origin> {
    Url::parse(url).ok().map(|url| url.origin())
}

/// The host of `url`, without the trailing dot that a fully qualified name may have.
pub(super) fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// Spells an entry of `allowedDomains` as [`host_of`] would. `None` if the entry is not one plain host.
pub(super) fn parse_domain_entry(entry: &str) -> Option<String> {
    let host = match entry.parse() {
        Ok(address) => Host::Ipv6(address),
        Err(_) => Host::parse(entry).ok()?,
    };
    let host = host.to_string();
    if host.contains('*') || host.starts_with('.') {
        return None;
    }
    Some(host.trim_end_matches('.').to_owned())
}

/// Whether `host` is `domain` or one of its subdomains.
pub(super) fn is_in_domain(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}
