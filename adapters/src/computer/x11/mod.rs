//! The desktop on Linux: an X display, and the accessibility trees of its windows.
//!
//! `connection` defines [`Desktop`]. `capture`, `inspect`, `keyboard` and `windows` each add methods to it.

mod accessibility;
mod capture;
mod connection;
mod inspect;
mod keyboard;
mod layout;
mod windows;

pub(super) use connection::Desktop;
