//! The errors that the operator sees when a listener, the console or the OAuth registry cannot do its job.

use std::{io, path::PathBuf};

/// Why serving over HTTP, or a command about OAuth clients, has failed. Each text starts with a stable code.
#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("http_port_unavailable: 127.0.0.1:{port}: {error}; choose another with --port, where 0 picks a free one")]
    PortUnavailable { port: u16, error: io::Error },
    #[error("socket_in_use: something answers on {}; stop it, or choose another path", .0.display())]
    SocketInUse(PathBuf),
    #[error("socket_path_exists: {} is not a socket of this user's; move it, or choose another path", .0.display())]
    SocketPathExists(PathBuf),
    #[error("socket_path_unusable: {}: {error}; choose a short path in a folder that you can write to", path.display())]
    SocketPathUnusable { path: PathBuf, error: io::Error },
    #[error("socket_mode_too_wide: {} cannot be kept to this user; choose a path on another file system", .0.display())]
    SocketModeTooWide(PathBuf),
    #[error("console_needs_a_terminal: run it yourself, in a terminal; `melra approve` works in scripts")]
    ConsoleNeedsATerminal,
    #[error("console_needs_a_browser: {0}; use `melra approve` where there is no browser")]
    ConsoleNeedsABrowser(io::Error),
    #[error("oauth_client_not_found: {0}; `melra clients` lists the ids")]
    ClientNotFound(String),
    #[error("oauth_registry_unusable: {}: {error}", path.display())]
    RegistryUnusable { path: PathBuf, error: io::Error },
    #[error("randomness_unavailable: {0}")]
    NoRandomness(getrandom::Error),
}
