//! Governs the tools that an agent app runs itself, through the hooks that the app calls before and after each.
//!
//! | Module | Job |
//! |---|---|
//! | [`app`] | Names the apps that have hooks |
//! | [`apps`] | Translates each app's events and answers |
//! | [`event`] | An event and its answer, in terms that are the same for every app |
//! | [`tool`] | What a call of one of an app's tools would do |

pub(crate) mod app;
pub(crate) mod apps;
pub(crate) mod event;
pub(crate) mod tool;
