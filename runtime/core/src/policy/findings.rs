//! What policy needs to know about an operation that only its adapter can find out.
//!
//! Policy lists the [`NamedPath`]s of an operation from its text. The adapter's survey follows their links and globs
//! and looks below them, and reports each [`FoundPath`] in its [`SurveyFindings`].

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    commands::{CommandAnalysis, PathAction, WordForm, WordRoot, targets::resolve_dots},
    effective::Policy,
};
use crate::{
    adapter::{Fault, Hold, Survey},
    operation::{
        FileOp, Operation,
        file::{FileAction, PatchedFile},
    },
    request::Plan,
};

/// A path that an operation names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedPath {
    /// The position of the command that names it, among the parts of a script. It is 0 for any other operation.
    pub part: usize,
    /// The folder that `text` starts from, if that is relative.
    pub start: PathBuf,
    /// The path, or a glob unless `form` is literal.
    pub text: String,
    pub form: WordForm,
    pub action: PathAction,
    pub is_recursive: bool,
}

/// A path that an operation would touch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FoundPath {
    /// See [`NamedPath::part`].
    pub part: usize,
    pub action: PathAction,
    /// The absolute path as the operation spells it, with `.` and `..` worked out.
    pub spelt: PathBuf,
    /// Where that leads.
    pub resolved: PathBuf,
    pub is_folder: bool,
    /// Whether the path is known not to exist.
    pub is_missing: bool,
    /// Whether the path is known whole. If not, it has wildcards where the rest would be.
    pub is_exact: bool,
    /// Whether the path lies below a folder that is deleted or moved, and is not named itself.
    pub is_below: bool,
    pub kind: PathKind,
}

/// What is special about a path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PathKind {
    #[default]
    Ordinary,
    /// Something is there whose content no snapshot keeps, and that no tool would rebuild.
    Unrecoverable,
    /// A repository's settings or hooks lead to it, so git would run what it holds.
    RunByGit,
    /// The settings or hooks of an agent app, or a team's rules.
    Settings,
    /// MELRA's home, its policy file or a credential's file.
    Reserved,
    /// It is outside the workspace, in a place that an agent app's own tools use freely.
    Scratch,
}

/// What a survey found for policy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SurveyFindings {
    pub paths: Vec<FoundPath>,
    /// Whether the command would have the whole sandbox, or the job that gets input has it.
    pub is_confined: bool,
    /// Whether git would keep its changes outside the workspace, where no snapshot sees them.
    pub has_outer_repository: bool,
    /// The page that a browser action would act on.
    pub page_url: Option<String>,
    /// Whether an agent app would carry the operation out, and not MELRA.
    pub is_run_by_app: bool,
}

/// What a decision takes from a survey.
#[derive(Debug, Clone, Copy, Default)]
pub struct SurveyFacts<'a> {
    pub findings: Option<&'a SurveyFindings>,
    /// Whether all that the change would overwrite is recorded, or the change would fail before it touched anything.
    pub is_undoable: bool,
}

/// The findings, beside whatever else the survey holds. Other programs build a [`Survey`], so it cannot gain a field.
struct HeldFindings {
    findings: SurveyFindings,
    _other: Option<Hold>,
}

impl Survey {
    #[doc(hidden)]
    pub fn with_findings(mut self, findings: SurveyFindings) -> Self {
        self.hold = Some(Hold(Arc::new(HeldFindings { findings, _other: self.hold.take() })));
        self
    }

    #[doc(hidden)]
    pub fn findings(&self) -> Option<&SurveyFindings> {
        Some(&self.hold.as_ref()?.0.downcast_ref::<HeldFindings>()?.findings)
    }
}

impl<'a> SurveyFacts<'a> {
    /// The facts of the survey that was made when `plan` was planned.
    pub fn at_planning(survey: &'a Result<Survey, Fault>, plan: &Plan) -> Self {
        Self::new(survey, plan.preview.as_ref().is_some_and(|preview| preview.undoable))
    }

    /// The facts of the survey before the claim, which must have made the undo record. A background job has none.
    pub fn at_claim(survey: &'a Result<Survey, Fault>, plan: &Plan) -> Self {
        let has_record = survey.as_ref().is_ok_and(|survey| survey.keepsake.is_some());
        let was_undoable = plan.preview.as_ref().is_some_and(|preview| preview.undoable);
        Self::new(survey, was_undoable && (has_record || plan.request.operation.as_kind().starts_job()))
    }

    fn new(survey: &'a Result<Survey, Fault>, is_recorded: bool) -> Self {
        match survey {
            Ok(survey) => Self { findings: survey.findings(), is_undoable: is_recorded || survey.obstacle.is_some() },
            Err(_) => Self { findings: None, is_undoable: true },
        }
    }
}

impl NamedPath {
    /// The path as far as its spelling tells.
    pub fn as_spelt(&self) -> FoundPath {
        let spelt = resolve_dots(&self.start.join(&self.text));
        FoundPath {
            part: self.part,
            action: self.action,
            resolved: spelt.clone(),
            spelt,
            is_folder: self.text.ends_with('/'),
            is_missing: false,
            is_exact: self.form == WordForm::Literal,
            is_below: false,
            kind: PathKind::Ordinary,
        }
    }
}

impl FoundPath {
    pub fn is_changed(&self) -> bool {
        matches!(self.action, PathAction::Write | PathAction::Delete)
    }

    /// The path as it is spelt, and where it leads if that differs.
    pub fn spellings(&self) -> impl Iterator<Item = &Path> {
        let resolved = (self.resolved != self.spelt).then_some(self.resolved.as_path());
        [self.spelt.as_path()].into_iter().chain(resolved)
    }
}

impl Policy {
    /// The paths that an operation names. Those in a command's own temporary folder are left out.
    #[doc(hidden)]
    pub fn named_paths(&self, operation: &Operation) -> Vec<NamedPath> {
        self.named_paths_with(operation, None)
    }

    /// As [`Self::named_paths`], for a command whose `$TMPDIR` is the shared folder `temporary`, if that is given.
    #[doc(hidden)]
    pub fn named_paths_with(&self, operation: &Operation, temporary: Option<&Path>) -> Vec<NamedPath> {
        match operation {
            Operation::File(FileOp::Patch(patch)) => {
                let paths_of = |file: &PatchedFile| self.paths_of_file_action(file.action(), Some(&file.path), None);
                patch.files.iter().flat_map(paths_of).collect()
            }
            Operation::File(file) => self.paths_of_file_action(file.action(), file.path(), file.destination()),
            Operation::Terminal(terminal) => match (terminal.invocation(), terminal.analysis()) {
                (Some(invocation), Some(analysis)) => {
                    self.paths_of_command(&analysis, invocation.cwd.as_deref(), temporary)
                }
                _ => Vec::new(),
            },
            // The only other paths are the files that a browser uploads.
            _ => {
                let fields = operation.as_kind().path_fields();
                fields.iter().map(|field| self.literal_path(field.path, PathAction::Read, false)).collect()
            }
        }
    }

    /// The paths of a file operation that acts on `path` and `destination`.
    ///
    /// An undo has none, because it only puts back what was there, and a rule must not keep a person from that.
    pub(super) fn paths_of_file_action(
        &self,
        file_action: FileAction,
        path: Option<&str>,
        destination: Option<&str>,
    ) -> Vec<NamedPath> {
        use PathAction::{Delete, List, Read, Write};
        // An edit that does not match tells what the file holds, and a file that is moved can be read by its new name.
        let actions: &[PathAction] = match file_action {
            FileAction::List | FileAction::Stat => &[List],
            FileAction::Read | FileAction::Hash => &[Read],
            FileAction::Search => &[List, Read],
            FileAction::Write | FileAction::Mkdir => &[Write],
            FileAction::Edit => &[Read, Write],
            FileAction::Move => &[Read, Delete],
            FileAction::Delete => &[Delete],
            FileAction::Undo => &[],
        };
        let names_folder = matches!(file_action, FileAction::List | FileAction::Search | FileAction::Mkdir);
        let named = |path: &str, action| {
            // What is read counts as a file however it is spelt, because a folder is never a secret by its name.
            let ending = if names_folder && action != Read { "/" } else { "" };
            let bare = if path.len() > 1 { path.trim_end_matches('/') } else { path };
            self.literal_path(&format!("{bare}{ending}"), action, action == Delete)
        };
        let own = path.into_iter().flat_map(|path| actions.iter().map(move |action| named(path, *action)));
        own.chain(destination.map(|destination| self.literal_path(destination, Write, false))).collect()
    }

    pub(super) fn literal_path(&self, path: &str, action: PathAction, is_recursive: bool) -> NamedPath {
        let start = self.workspace.clone();
        NamedPath { part: 0, start, text: path.into(), form: WordForm::Literal, action, is_recursive }
    }

    pub(super) fn paths_of_command(
        &self,
        analysis: &CommandAnalysis,
        cwd: Option<&str>,
        temporary: Option<&Path>,
    ) -> Vec<NamedPath> {
        let cwd = self.workspace.join(cwd.unwrap_or_default());
        let mut named = Vec::new();
        for (part, command) in analysis.parts.iter().enumerate() {
            // Only an app's command shares the temporary folder. It has no sandbox, so guesses count too.
            let guessed = command.call.guessed.paths.iter().filter(|_| temporary.is_some());
            for used in command.call.paths.iter().chain(guessed) {
                let text = used.path.text.as_str();
                let (start, text) = match used.path.root {
                    WordRoot::None => (Some(cwd.as_path()), text),
                    WordRoot::Home => (self.rules.user_home.as_deref(), below_root(text)),
                    WordRoot::Temporary => (temporary, below_root(text)),
                };
                let Some(start) = start else { continue };
                let (form, action, is_recursive) = (used.path.form, used.action, used.is_recursive);
                named.push(NamedPath { part, start: start.into(), text: text.into(), form, action, is_recursive });
            }
        }
        named
    }
}

/// What follows the `~` or `$TMPDIR` with which a path begins.
fn below_root(path: &str) -> &str {
    path.split_once('/').map_or("", |(_, below)| below.trim_start_matches('/'))
}
