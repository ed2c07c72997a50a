//! Tests of the file adapter, against real files in temporary folders.

mod app_settings;
mod changes;
mod confinement;
mod edits;
mod evidence;
mod fixture;
mod reads;
mod recovery;
mod search;
mod waiting;
