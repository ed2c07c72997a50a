//! Governs the tools that an agent app runs itself, through the hooks that the app calls before and after each.
//!
//! | Module | Job |
//! |---|---|
//! | [`app`] | Names the apps that have hooks |
//! | [`apps`] | Translates each app's events and answers |
//! | [`event`] | An event and its answer, in terms that are the same for every app |
//! | [`tool`] | What a call of one of an app's tools would do |
//! | [`workspace`] | Finds and remembers where a session works |
//! | [`operations`] | Maps a call to ordinary operations |
//! | [`judge`] | Says what policy makes of a call, without the store |
//! | [`handler`] | Takes an event to the kernel |
//! | [`answer`] | Words the answer |

mod answer;
pub(crate) mod app;
pub(crate) mod apps;
pub(crate) mod event;
pub(crate) mod handler;
pub(crate) mod judge;
mod operations;
pub(crate) mod tool;
pub(crate) mod workspace;
