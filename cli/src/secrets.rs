//! Keeps a fleet's URL and key from the commands that this process starts. With both, one could approve its own work.
//!
//! Commands inherit neither. This closes the other way in, through `/proc`, even where there is no sandbox.

#[cfg(not(target_os = "linux"))]
pub(crate) fn hide_from_commands() {}

/// Call it before any thread has started.
#[cfg(target_os = "linux")]
pub(crate) fn hide_from_commands() {
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};

    use crate::storage::{KEY_VARIABLE, STORE_VARIABLE, url};

    if url().is_none() {
        return;
    }
    // Closes this process's memory to all but root.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // `/proc/<pid>/environ` shows the strings that the process started with, so the values move out of those.
    for name in [STORE_VARIABLE, KEY_VARIABLE] {
        let (Some(value), Ok(c_name)) = (std::env::var_os(name), std::ffi::CString::new(name)) else { continue };
        #[expect(unsafe_code, reason = "there is one thread, and the string that is wiped is no longer in use")]
        unsafe {
            let original = libc::getenv(c_name.as_ptr());
            std::env::set_var(name, &value);
            if !original.is_null() && original != libc::getenv(c_name.as_ptr()) {
                original.write_bytes(0, value.len());
            }
        }
    }
}
