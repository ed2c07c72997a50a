//! Finding processes that left their process group. Only Linux can; elsewhere the group is all that is known.

use std::{collections::HashMap, fs, io};

use rustix::process::{Pid, getpid};

/// Makes this process, not init, the parent of any descendant whose own parent dies.
pub(super) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    Ok(())
}

/// This process's descendants, less the members of `group`.
pub(super) fn descendants_outside(group: Pid) -> Vec<Pid> {
    let mut children: HashMap<i32, Vec<Entry>> = HashMap::new();
    for entry in processes() {
        children.entry(entry.parent).or_default().push(entry);
    }
    let mut found = Vec::new();
    let mut parents = vec![getpid()];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent.as_raw_pid()).unwrap_or_default() {
            parents.push(child.pid);
            found.extend((child.group != group.as_raw_pid()).then_some(child.pid));
        }
    }
    found
}

pub(crate) fn living_members_of_session(leader: Pid) -> Vec<Pid> {
    let members = processes().filter(|entry| entry.session == leader.as_raw_pid() && !entry.is_zombie);
    members.map(|entry| entry.pid).collect()
}

struct Entry {
    pid: Pid,
    is_zombie: bool,
    parent: i32,
    group: i32,
    session: i32,
}

fn processes() -> impl Iterator<Item = Entry> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|folder| {
        let pid = Pid::from_raw(folder.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(folder.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // `pid (name) state parent group session`, where the name may hold any bytes, `)` included.
        let mut fields = stat.rsplit_once(')')?.1.split_ascii_whitespace();
        let is_zombie = fields.next()? == "Z";
        let mut number = || fields.next()?.parse().ok();
        Some(Entry { pid, is_zombie, parent: number()?, group: number()?, session: number()? })
    })
}
