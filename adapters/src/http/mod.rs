//! The HTTP adapter, which sends one request on one connection, to an address that policy has checked.
//!
//! Until that connection is up, nothing can have been sent, so a failure is certain. From then on, anything may have
//! been sent, so a failure leaves the outcome unknown.

mod adapter;
mod body;
mod compression;
mod connection;
mod credential;
pub(crate) mod destination;
mod error;
mod masking;
mod request;
mod response;

pub use adapter::HttpAdapter;
#[cfg(feature = "browser")]
pub(crate) use connection::build_operator_client;
pub(crate) use {connection::LazyTlsConfig, error::HttpError};
