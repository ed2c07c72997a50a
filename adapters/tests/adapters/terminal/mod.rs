//! The terminal adapter, with real processes.

mod confinement;
mod git;
mod jobs;
mod lifetime;
mod modes;
mod protected;
mod pty;
mod run;
mod site;
