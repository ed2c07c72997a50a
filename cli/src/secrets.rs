//! Hides the URL and the key of a shared PostgreSQL store from the commands that this process starts. A command that
//! had both could approve its own work.
//!
//! Commands inherit neither variable. This module also keeps them from reading the values through `/proc`, even where
//! there is no sandbox.

#[cfg(not(target_os = "linux"))]
pub(crate) fn hide_from_commands() {}

/// Hides the two values if this process uses such a store. This must be called before any thread has started.
#[cfg(target_os = "linux")]
pub(crate) fn hide_from_commands() {
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};

    use crate::fleet_settings::{KEY_VARIABLE, STORE_VARIABLE, fleet_url};

    if fleet_url().is_none() {
        return;
    }
    // Only root can read the memory of a process that is not dumpable.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);

    // `/proc/<pid>/environ` shows the strings that the process started with. Setting a variable again copies its value
    // elsewhere, after which the original can be wiped.
    for name in [STORE_VARIABLE, KEY_VARIABLE] {
        let Some(value) = std::env::var_os(name) else { continue };
        let Ok(c_name) = std::ffi::CString::new(name) else { continue };
        #[expect(unsafe_code, reason = "there is one thread, and the string that is wiped is no longer in use")]
        unsafe {
            let original = libc::getenv(c_name.as_ptr());
            std::env::set_var(name, &value);
            // The same pointer would mean that the value was not copied, and that the original is still in use.
            if !original.is_null() && original != libc::getenv(c_name.as_ptr()) {
                original.write_bytes(0, value.len());
            }
        }
    }
}
