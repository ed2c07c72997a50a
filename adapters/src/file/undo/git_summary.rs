//! Says what an undo does to each repository, in git's own terms.

use std::collections::{BTreeMap, BTreeSet};

use super::{git_refs::read_bytes, plan::UndoPlan};
use crate::file::{
    error::Result,
    snapshot::{
        contents::ContentSource,
        git_layout::{GitPath, GitRole},
        path::SnapshotPath,
        state::StateChange,
        summary::is_git_internal,
    },
    survey::diff::quote_name,
};

/// Returns one sentence for each thing that a person would notice.
pub(super) fn describe_git_changes(plan: &UndoPlan, contents: &ContentSource<'_>) -> Result<Vec<String>> {
    // For each git directory, the names at its top under which something changes that has no sentence of its own.
    let mut repositories = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, change) in plan.changes.iter().filter(|(_, change)| !change.is_of_folder()) {
        let Some(git) = GitPath::of(path).filter(|_| is_git_internal(path, change)) else { continue };
        let names = repositories.entry(git.git_dir()).or_default();
        let is_worth_naming = match git.role() {
            GitRole::Ref | GitRole::RemoteRef => !plan.ref_targets.contains_key(path),
            GitRole::PackedRefs => plan.ref_targets.is_empty(),
            GitRole::Head => git.name != b"HEAD",
            GitRole::Index | GitRole::Other => true,
            GitRole::Object | GitRole::Derived | GitRole::Lock | GitRole::Reflog | GitRole::Scratch => false,
        };
        names.extend(
            git.name.split(|byte| *byte == b'/').next().filter(|_| is_worth_naming).map(String::from_utf8_lossy),
        );
    }

    let mut sentences = Vec::new();
    for (git_dir, names) in repositories {
        let mut actions = Vec::new();
        match plan.changes.get(&git_dir.join(b"HEAD")) {
            Some(StateChange { before: None, .. }) => actions.push("Brings back the repository".into()),
            Some(StateChange { after: None, .. }) => actions.push("Removes the repository".into()),
            head => {
                if let Some(head) = head {
                    let target = read_bytes(head.after.as_ref(), contents)?;
                    actions.push(format!("Switches back to {}", describe_target(&target)));
                }
                actions.extend(describe_ref_moves(plan, &git_dir));
                if !names.is_empty() {
                    actions.push(format!("Puts back git's {}", Vec::from_iter(names).join(", ")));
                }
            }
        }
        let place = if git_dir.as_bytes() == b".git" { String::new() } else { format!(" in {git_dir}") };
        sentences.extend(actions.into_iter().map(|action| quote_name(&(action + &place)).into_owned()));
    }
    Ok(sentences)
}

fn describe_ref_moves(plan: &UndoPlan, git_dir: &SnapshotPath) -> impl Iterator<Item = String> {
    plan.ref_targets.iter().filter_map(|(path, target)| {
        let name = describe_ref(GitPath::of(path).filter(|git| git.git_dir == git_dir.as_bytes())?.name);
        Some(match target {
            Some(target) => format!("Puts {name} back at {}", describe_target(target)),
            None => format!("Removes {name}"),
        })
    })
}

/// `target` is an object's name, or `ref: ` and a ref.
fn describe_target(target: &[u8]) -> String {
    match target.trim_ascii().strip_prefix(b"ref: ") {
        Some(name) => describe_ref(name),
        None => format!("{:.7}", String::from_utf8_lossy(target.trim_ascii())),
    }
}

fn describe_ref(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["refs", "heads", branch] => format!("branch {branch}"),
        ["refs", "tags", tag] => format!("tag {tag}"),
        ["refs", "stash"] => "the stash".into(),
        _ => name.to_string(),
    }
}
