//! Chooses the `Desktop` of the system that MELRA is built for. Both versions have the same methods.

#[cfg(not(target_os = "linux"))]
pub(super) use super::portable::Desktop;
#[cfg(target_os = "linux")]
pub(super) use super::x11::Desktop;
