//! What Linux's `/proc` tells about the process that holds a store. On other systems every answer is `None`.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use rustix::fs::{major, minor};

/// One stop of one process. Two equal values mean that the process did not run in between.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ProcessStop {
    pid: u32,
    /// How often the process has given up the processor, which it does each time that it stops.
    context_switches: u64,
}

/// Returns the stop that a signal has put process `pid` in, if any. A stop by a debugger or a tracer does not count.
pub(super) fn current_stop(pid: u32) -> Option<ProcessStop> {
    let stop = parse_stop(pid, &fs::read_to_string(format!("/proc/{pid}/status")).ok()?)?;
    shows_own_pid_namespace().then_some(stop)
}

/// Returns the pid of the process that has the `flock` on `file`, if this process can see it. This blocks.
pub(super) fn lock_owner(file: &Path) -> Option<u32> {
    let metadata = fs::metadata(file).ok()?;
    let device = metadata.dev() as rustix::fs::Dev;
    let file_id = format!("{:02x}:{:02x}:{}", major(device), minor(device), metadata.ino());
    let owner = parse_lock_owner(&file_id, &fs::read_to_string("/proc/locks").ok()?)?;
    shows_own_pid_namespace().then_some(owner)
}

/// A `/proc` that was mounted in another pid namespace gives the same numbers to other processes.
fn shows_own_pid_namespace() -> bool {
    let own_pid = std::process::id().to_string();
    fs::read_link("/proc/self").is_ok_and(|target| target.as_os_str() == own_pid.as_str())
}

fn parse_stop(pid: u32, status: &str) -> Option<ProcessStop> {
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    // A tracer's stop is a lower-case `t`.
    if !field("State:")?.starts_with('T') {
        return None;
    }
    Some(ProcessStop { pid, context_switches: field("voluntary_ctxt_switches:")?.parse().ok()? })
}

fn parse_lock_owner(file_id: &str, locks: &str) -> Option<u32> {
    locks.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, file, ..] if file == file_id => pid.parse().ok(),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stop_by_a_signal_counts() {
        let status = |state| format!("State:\t{state}\nvoluntary_ctxt_switches:\t9\nnonvoluntary_ctxt_switches:\t2\n");
        assert_eq!(parse_stop(7, &status("T (stopped)")), Some(ProcessStop { pid: 7, context_switches: 9 }));
        assert_eq!(parse_stop(7, &status("t (tracing stop)")), None);
        assert_eq!(parse_stop(7, &status("S (sleeping)")), None);
    }

    #[test]
    fn a_process_that_waits_for_a_lock_is_not_its_owner() {
        let locks = "1: FLOCK  ADVISORY  WRITE 5 fe:00:11 0 EOF\n\
                     2: -> FLOCK  ADVISORY  WRITE 6 fe:00:12 0 EOF\n\
                     2: FLOCK  ADVISORY  WRITE 7 fe:00:12 0 EOF\n";
        assert_eq!(parse_lock_owner("fe:00:12", locks), Some(7));
        assert_eq!(parse_lock_owner("fe:00:1", locks), None);
    }
}
