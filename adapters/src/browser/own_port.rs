//! Marks a loopback port of the browser as MELRA's own, which keeps sandboxed commands from it.

use std::io;

/// Marks a port until it is dropped.
pub(super) struct OwnPortMarker {
    #[cfg(target_os = "linux")]
    _socket: std::os::unix::net::UnixDatagram,
}

impl OwnPortMarker {
    /// Fails if the port is marked already.
    #[cfg(target_os = "linux")]
    pub(super) fn new(port: u16) -> io::Result<Self> {
        use std::os::{
            linux::net::SocketAddrExt,
            unix::net::{SocketAddr, UnixDatagram},
        };
        let name = SocketAddr::from_abstract_name(melra_core::policy::own_port_marker(port))?;
        Ok(Self { _socket: UnixDatagram::bind_addr(&name)? })
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn new(_port: u16) -> io::Result<Self> {
        Ok(Self {})
    }
}
