//! Tests of the terminal adapter, which run real processes under the real guard.

mod confinement;
mod fixture;
mod git;
mod jobs;
mod lifetime;
mod modes;
mod protected_files;
mod pty;
mod run;
