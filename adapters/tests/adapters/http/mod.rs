//! Tests of the HTTP adapter, against servers on loopback.

mod bodies;
mod credentials;
mod exchange;
mod fixture;
mod outcomes;
mod server;
