//! The store through its public API. `contract` is what every implementation of `Store` must pass.
#![cfg(test)]

mod child;
mod compaction;
mod contract;
mod damage;
mod disk;
mod fixture;
mod home;
mod journal;
mod processes;
mod sharing;
mod vault;
