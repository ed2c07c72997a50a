//! Finds what the paths of a call really are, when an agent app runs it with one of its own tools.

use std::{
    env,
    path::{Path, PathBuf},
};

use globset::Glob;
use melra_core::{
    operation::{FileOp, Operation},
    policy::{
        commands::{PathAction, WordForm},
        findings::{FoundPath, NamedPath, PathKind, SurveyFindings},
    },
};

use super::find_paths;
use crate::{AdapterContext, file::paths::workspace::Workspace, resolve_links};

/// The folders in the user's home in which apps have their file tools keep plans and notes. A `*` is any one name.
const APP_NOTE_FOLDERS: [&str; 11] = [
    ".claude/plans",
    ".claude/todos",
    ".claude/agent-memory",
    ".claude/projects/*/memory",
    ".codex/memories",
    ".copilot/session-state",
    ".cursor/plans",
    ".gemini/tmp",
    ".local/share/opencode/plans",
    ".qwen/plans",
    ".qwen/projects/*/memory",
];

/// Surveys the calls that apps make in one workspace. It blocks on the disk, and changes nothing.
#[doc(hidden)]
pub struct AppCallSurveyor {
    context: AdapterContext,
    workspace: Workspace,
    /// The system's temporary folders with their links resolved. The first is the one that `$TMPDIR` stands for.
    temporary_folders: [PathBuf; 3],
}

impl AppCallSurveyor {
    pub fn new(context: AdapterContext) -> Self {
        let mut workspace = Workspace::new(&context);
        // An app's tools can reach its settings wherever they are.
        workspace.is_confined = false;
        let temporary_folders = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()].map(|path| resolve_links(&path));
        Self { context, workspace, temporary_folders }
    }

    pub fn find(&self, operation: &Operation) -> SurveyFindings {
        let policy = &self.context.policy;
        let [temporary, ..] = &self.temporary_folders;
        let mut named = policy.named_paths_with(operation, Some(temporary));
        if let Operation::File(file) = operation {
            add_globs(file, &mut named);
        }
        let mut paths = find_paths(&self.workspace, policy, &named);
        for found in &mut paths {
            if found.kind == PathKind::Ordinary && self.is_scratch(found) {
                found.kind = PathKind::Scratch;
            }
        }
        SurveyFindings { paths, is_run_by_app: true, ..SurveyFindings::default() }
    }

    fn is_scratch(&self, found: &FoundPath) -> bool {
        !found.resolved.starts_with(self.workspace.root())
            && (self.temporary_folders.iter().any(|folder| self.is_free_in(folder, found)) || self.holds_notes(found))
    }

    /// Whether the path is below a temporary folder, in an entry that holds nothing of the person's.
    fn is_free_in(&self, temporary: &Path, found: &FoundPath) -> bool {
        let entry_of = |path: &'_ Path| Some(path.strip_prefix(temporary).ok()?.iter().next().map(PathBuf::from));
        let Some(Some(entry)) = entry_of(&found.resolved) else { return false };
        let policy = &self.context.policy;
        let kept = [&policy.workspace, &self.context.home].into_iter().chain(&policy.rules.user_home);
        let may_name = |name: PathBuf| {
            let matches_glob = |text| Glob::new(text).map_or(true, |glob| glob.compile_matcher().is_match(&name));
            name == entry || !found.is_exact && entry.to_str().is_none_or(matches_glob)
        };
        // A `$TMPDIR` that is the root or the user's home frees nothing.
        temporary.parent().is_some() && !kept.filter_map(|path| entry_of(path)).any(|name| name.is_none_or(may_name))
    }

    fn holds_notes(&self, found: &FoundPath) -> bool {
        let user_home = self.context.policy.rules.user_home.as_deref();
        let Some(from_home) = user_home.and_then(|home| found.resolved.strip_prefix(home).ok()) else { return false };
        APP_NOTE_FOLDERS.iter().any(|folder| {
            let mut names = from_home.iter();
            let mut is_next = |wanted| names.next().is_some_and(|name| name == wanted || wanted == "*");
            found.is_exact && folder.split('/').all(&mut is_next)
        })
    }
}

/// An app's read may name its files by a glob, and so may the filter of its search.
fn add_globs(file: &FileOp, named: &mut Vec<NamedPath>) {
    let Some(read) = named.iter().find(|path| path.action == PathAction::Read) else { return };
    let globs = match file {
        FileOp::Read { path, .. } if path.contains(['*', '?', '[']) => vec![read.text.clone()],
        FileOp::Search(search) => search.glob.iter().flat_map(|glob| filter_globs(&read.text, glob)).collect(),
        _ => Vec::new(),
    };
    let template = NamedPath { form: WordForm::Glob, ..read.clone() };
    named.extend(globs.into_iter().map(|text| NamedPath { text, ..template.clone() }));
}

/// The filter as it is spelt, and as it applies to the files that are directly in the searched folder.
fn filter_globs(folder: &str, glob: &str) -> [String; 2] {
    [glob, glob.trim_start_matches("**/")].map(|glob| format!("{folder}/{glob}"))
}
