//! Finds processes that have left their process group, by reading `/proc`. These functions block.
//!
//! Only Linux has that table. Elsewhere nothing is found, and a command's process group is all that is known.

use std::{collections::HashMap, fs, io};

use rustix::process::{Pid, getpid};

/// One process, as `/proc/<pid>/stat` describes it.
struct ProcessEntry {
    pid: Pid,
    is_zombie: bool,
    parent: i32,
    group: i32,
    session: i32,
}

/// Makes this process, in place of init, the parent of any descendant whose own parent dies.
pub(super) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    Ok(())
}

/// Lists the descendants of this process that are not in the process group `group`.
pub(super) fn descendants_outside_group(group: Pid) -> Vec<Pid> {
    let mut children_by_parent: HashMap<i32, Vec<ProcessEntry>> = HashMap::new();
    for process in all_processes() {
        children_by_parent.entry(process.parent).or_default().push(process);
    }

    let mut descendants = Vec::new();
    let mut unvisited = vec![getpid()];
    while let Some(parent) = unvisited.pop() {
        for child in children_by_parent.remove(&parent.as_raw_pid()).unwrap_or_default() {
            unvisited.push(child.pid);
            if child.group != group.as_raw_pid() {
                descendants.push(child.pid);
            }
        }
    }
    descendants
}

/// Lists the processes, other than zombies, in the session that `leader` began.
pub(crate) fn living_members_of_session(leader: Pid) -> Vec<Pid> {
    let members = all_processes().filter(|process| process.session == leader.as_raw_pid() && !process.is_zombie);
    members.map(|process| process.pid).collect()
}

fn all_processes() -> impl Iterator<Item = ProcessEntry> {
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    folders.filter_map(|folder| read_process(&folder))
}

/// Reads one folder of `/proc`. Returns `None` if it is not a process's, or if the process has just gone.
fn read_process(folder: &fs::DirEntry) -> Option<ProcessEntry> {
    let pid = Pid::from_raw(folder.file_name().to_str()?.parse().ok()?)?;
    let stat = fs::read(folder.path().join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);

    // The file begins `pid (name) state parent group session`, where the name may hold any bytes, `)` included.
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name.split_ascii_whitespace();
    let is_zombie = fields.next()? == "Z";
    let parent = fields.next()?.parse().ok()?;
    let group = fields.next()?.parse().ok()?;
    let session = fields.next()?.parse().ok()?;
    Some(ProcessEntry { pid, is_zombie, parent, group, session })
}
