//! The store through its public API. `contract` is what every implementation of `Store` must pass.
#![cfg(test)]

mod child;
#[cfg(feature = "postgres")]
mod cluster;
mod compaction;
mod contract;
mod damage;
mod disk;
mod fixture;
mod home;
mod journal;
#[cfg(feature = "postgres")]
mod postgres;
mod processes;
mod removal;
mod sharing;
mod vault;
