//! The terminal adapter, with real processes.

mod confinement;
mod git;
mod jobs;
mod lifetime;
mod run;
mod site;
