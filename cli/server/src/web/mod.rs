//! MELRA over HTTP.

/// Why a listener or a command about its clients fails.
#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("socket_in_use")]
    SocketInUse,
}
