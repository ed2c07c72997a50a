//! MELRA over HTTP: MCP, the read API and its page, OAuth, and the approval console.
//!
//! - A request is checked before it is routed, and one that is refused changes nothing.
//! - A listener that serves `/mcp` has no route that approves anything, and the console has none that executes.
//! - No reply of the read API carries a phrase.

mod api;
mod browser;
mod call;
mod console;
mod listener;
mod loan;
mod mcp;
mod oauth;
mod pages;
mod reply;
mod secret;
mod site;
mod socket;

use std::{io, path::PathBuf};

pub use browser::open_browser;
pub use console::{Console, Happened};
pub use listener::Listener;
pub use loan::{Borrower, Lender};
pub use oauth::registry::{Client, Registry};
pub use site::{Access, Site};

/// Why a listener or a command about its clients fails.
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
