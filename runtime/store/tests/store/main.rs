//! Tests of the stores through their public API. Every implementation of `Store` must pass those in `contract`.
#![cfg(test)]

mod backup;
mod child;
#[cfg(feature = "postgres")]
mod cluster;
mod contract;
mod damage;
mod disk;
mod fixture;
mod home;
mod index;
mod migration;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_upgrade;
mod processes;
mod reclaim;
mod removal;
mod sharing;
mod vault;
