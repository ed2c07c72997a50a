//! Reads the socket addresses that a command passes to the kernel, and decides which of them it may reach.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

/// A resolver on this port would pass any name that it is asked for on to the internet.
const DNS_PORT: u16 = 53;

/// Parses a `sockaddr`. Returns `None` for `AF_UNSPEC`, with which a program disconnects a socket.
///
/// An IPv6 scope is dropped, because it would move the socket to another interface.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<SocketAddr>, Errno> {
    let ip = match i32::from(u16::from_ne_bytes(field(bytes, 0)?)) {
        libc::AF_UNSPEC => return Ok(None),
        libc::AF_INET => IpAddr::from(field::<4>(bytes, 4)?),
        libc::AF_INET6 => IpAddr::from(field::<16>(bytes, 8)?),
        _ => return Err(Errno::AFNOSUPPORT),
    };
    Ok(Some(SocketAddr::new(ip, u16::from_be_bytes(field(bytes, 2)?))))
}

/// Returns the `N` bytes at `offset` of a structure that a command passed.
pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Errno> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}

/// Fails, with the error that the command is to see, unless it may send to `destination`.
pub(super) fn check_destination(destination: SocketAddr) -> Result<(), Errno> {
    let ip = destination.ip().to_canonical();
    // As a destination, the unspecified address means this machine.
    let is_this_machine = ip.is_loopback() || ip.is_unspecified();
    if is_this_machine && destination.port() != DNS_PORT { Ok(()) } else { Err(Errno::NETUNREACH) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_a_destination_and_not_its_resolver() {
        let is_allowed = |text: &str| check_destination(text.parse().unwrap()).is_ok();
        for allowed in ["127.0.0.1:80", "127.9.9.9:80", "0.0.0.0:80", "[::1]:80", "[::]:80", "[::ffff:127.0.0.1]:80"] {
            assert!(is_allowed(allowed), "{allowed}");
        }
        let elsewhere = ["192.0.2.1:80", "[::ffff:192.0.2.1]:80", "[::127.0.0.1]:80", "[fe80::1]:80", "224.0.0.1:80"];
        for refused in elsewhere.into_iter().chain(["127.0.0.53:53", "[::1]:53"]) {
            assert!(!is_allowed(refused), "{refused}");
        }
    }

    #[test]
    fn an_address_that_is_cut_short_or_of_another_family_is_an_error() {
        let with_family = |family: i32, rest: &[u8]| parse(&[&(family as u16).to_ne_bytes(), rest].concat());
        assert_eq!(with_family(libc::AF_INET, &[1, 0, 127, 0, 0, 1]), Ok("127.0.0.1:256".parse().ok()));
        assert_eq!(with_family(libc::AF_UNSPEC, &[]), Ok(None));
        assert_eq!(with_family(libc::AF_INET6, &[1, 0, 127, 0, 0, 1]), Err(Errno::INVAL));
        assert_eq!(with_family(libc::AF_UNIX, b"/socket"), Err(Errno::AFNOSUPPORT));
        assert_eq!(parse(&[]), Err(Errno::INVAL));
    }
}
