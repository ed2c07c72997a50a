//! Finds hosts in URLs and in the other ways of naming a machine.

use std::net::IpAddr;

use super::prelude::*;
use crate::policy::commands::word::WordRoot;

/// What follows the `https://` or the like at the start of `url`, or else all of it.
pub(in super::super) fn without_scheme(url: &str) -> &str {
    let is_scheme = |text: &str| text.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"+-".contains(&letter));
    url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)).map_or(url, |(_, rest)| rest)
}

/// The host in a URL, in `user@host:path`, in `host:port` or in a bare name, if all of it is known.
pub(in super::super) fn host_of(word: &Word) -> Option<String> {
    // With braces, `curl` makes several URLs of one, and they may have different hosts.
    let authority = without_scheme(&word.text).split(['/', '?', '#']).next().filter(|text| !text.contains('{'))?;
    let host_and_port = authority.rsplit('@').next()?;
    let host = match host_and_port.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next()?,
        None if host_and_port.parse::<IpAddr>().is_ok() => host_and_port,
        None => host_and_port.split(':').next()?,
    };
    let is_name = host.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"-_.:".contains(&letter));
    let host = host.trim_end_matches('.');
    (is_name && !host.is_empty()).then(|| host.to_ascii_lowercase())
}

/// Whether `word` has the form `host:path`, with which `scp` and its like name a file on another machine.
pub(in super::super) fn is_remote_path(word: &Word) -> bool {
    word.text.split_once(':').is_some_and(|(host, _)| !host.is_empty() && !host.contains('/'))
}

/// Whether `text` begins with a name such as `.env`, `.ssh/` or `../`.
pub(in super::super) fn starts_with_dot_name(text: &str) -> bool {
    let name = text.strip_prefix('.').unwrap_or_default();
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/') || name.starts_with("./")
}

/// Whether `text` is a URL, or an address such as `git@host:path`. A bucket's URL names no host.
fn names_a_host(text: &str) -> bool {
    match text.split_once("://") {
        Some((scheme, _)) => !list_contains("s3 gs", scheme),
        None => text.starts_with("git@"),
    }
}

/// Reads an argument of a client, which is text unless it is plainly a URL or a path.
pub(in super::super) fn read_url_or_path(word: &Word, description: &mut Description) {
    if let Some(file) = word.after("file://").or_else(|| word.after("fileb://")) {
        description.add_path(&file, PathAction::Read);
    } else if word.root == WordRoot::Home || starts_with_dot_name(&word.text) {
        description.add_path(word, PathAction::Mention);
    } else if !word.text.contains(' ') && names_a_host(&word.text) {
        description.add_host(host_of(word));
    }
}

/// Whether `host` is this machine.
pub(in super::super) fn is_loopback(host: &str) -> bool {
    let is_local_address = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    host == "localhost" || host.parse().is_ok_and(is_local_address)
}

/// Whether the address is certain to be that of a server, a socket or a file on this machine.
pub(in crate::policy::commands) fn names_this_machine(address: &Word) -> bool {
    let is_file = without_scheme(&address.text).starts_with('/') || address.text.starts_with("file:");
    is_file || host_of(address).is_some_and(|host| is_loopback(&host))
}
