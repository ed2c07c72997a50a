//! Tests of the stores through their public API. Every implementation of `Store` must pass those in `contract`.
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
