//! MELRA over HTTP: MCP, the read-only API and its dashboard, OAuth, and the approval console.
//!
//! - A request is checked before it is routed, and one that is refused changes nothing.
//! - A listener that serves `/mcp` has no route that approves anything, and the console has none that executes.
//! - No response of the read-only API carries an approval phrase.

mod api;
mod console;
mod error;
mod kernel_source;
mod listener;
mod mcp;
mod oauth;
mod open_browser;
mod pages;
mod request;
mod response;
mod secret;
mod server;
mod socket;

pub use console::{Console, ConsoleEvent};
pub use error::WebError;
pub use kernel_source::{KernelProvider, KernelRequest};
pub use listener::Listener;
pub use oauth::registry::{OAuthClient, OAuthRegistry};
pub use open_browser::open_browser;
pub use server::{AuthSettings, WebServer};

pub use crate::compat::web::*;
