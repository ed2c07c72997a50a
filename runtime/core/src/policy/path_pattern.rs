//! The `path` of a rule: a line of `.gitignore`, with `{a,b}` and `~/` besides.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use unicode_normalization::UnicodeNormalization;

/// The characters that end the literal start of a pattern.
const GLOB_CHARACTERS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The folders that patterns start from. Both are absolute, with links resolved.
#[derive(Debug, Clone, Copy)]
pub struct PathRoots<'a> {
    pub workspace: &'a Path,
    pub user_home: Option<&'a Path>,
}

/// Where a pattern's match must begin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Anchor {
    /// The pattern has no `/` before its end, so it matches a name in any folder.
    AnyFolder,
    Workspace,
    /// The pattern begins with `/`. That is the workspace's root, as in `.gitignore`, and also the file system's.
    WorkspaceOrRoot,
    UserHome,
}

/// A compiled pattern. It matches a path if it matches the path itself or a folder above it.
#[derive(Debug, Clone)]
pub struct PathPattern {
    text: String,
    anchor: Anchor,
    /// Whether the pattern ends in `/`, and so matches only folders.
    needs_folder: bool,
    /// The whole names at the pattern's start that have no wildcard, in the form NFC.
    literal_start: PathBuf,
    glob: GlobSet,
}

/// Why a text is not a pattern.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PathPatternError {
    #[error(
        "must not begin with ! or #; to make an exception, narrow the pattern, and write \\! or \\# for such a name"
    )]
    NegationOrComment,
    #[error(
        "can never match: it has an empty part, or a . or .. part; use ~/ or an absolute path to leave the workspace"
    )]
    NotNormal,
    #[error("can never match: there is no shell to expand {0}; use ~/ or an absolute path")]
    Unexpanded(String),
    #[error("must be a pattern as in .gitignore: {0}")]
    Syntax(String),
}

impl PathPattern {
    pub fn new(text: &str) -> Result<Self, PathPatternError> {
        if text.starts_with(['!', '#']) {
            return Err(PathPatternError::NegationOrComment);
        }
        let needs_folder = text.ends_with('/');
        let (anchor, body) = if let Some(rest) = text.strip_prefix("~/") {
            (Anchor::UserHome, rest)
        } else if let Some(rest) = text.strip_prefix("./") {
            (Anchor::Workspace, rest)
        } else if let Some(rest) = text.strip_prefix('/') {
            (Anchor::WorkspaceOrRoot, rest)
        } else if let Some(start) = crate::operation::shell_paths::unexpanded_start(text) {
            return Err(PathPatternError::Unexpanded(start.into()));
        } else if text.trim_end_matches('/').contains('/') {
            (Anchor::Workspace, text)
        } else {
            (Anchor::AnyFolder, text)
        };
        let body = body.strip_suffix('/').unwrap_or(body);
        if body.split('/').any(|name| matches!(name.trim(), "" | "." | "..")) {
            return Err(PathPatternError::NotNormal);
        }

        let body: String = body.nfc().collect();
        let glob = if anchor == Anchor::AnyFolder { format!("**/{body}") } else { body.clone() };
        let syntax_error = |error: globset::Error| PathPatternError::Syntax(error.kind().to_string());
        let glob = GlobBuilder::new(&glob).literal_separator(true).empty_alternates(true).build();
        // A set matches the commonest patterns without compiling a regex, which a lone glob never does.
        let glob = GlobSetBuilder::new().add(glob.map_err(syntax_error)?).build().map_err(syntax_error)?;
        let literal_start = body.split('/').take_while(|name| !name.contains(GLOB_CHARACTERS)).collect();
        Ok(Self { text: text.into(), anchor, needs_folder, literal_start, glob })
    }

    /// The pattern that matches exactly `path`, which is relative to the workspace, absolute, or begins with `~/`.
    pub fn text_for(path: &str) -> String {
        let is_anchored = path.starts_with('/') || path.starts_with("~/") || path.trim_end_matches('/').contains('/');
        let escaped = globset::escape(path).replace('\\', "\\\\");
        if is_anchored && !path.starts_with(['!', '#']) { escaped } else { format!("/{escaped}") }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the pattern matches a name wherever it is, outside the workspace too.
    pub fn matches_in_any_folder(&self) -> bool {
        self.anchor == Anchor::AnyFolder
    }

    /// Whether the pattern matches the absolute `path`, or a folder above it.
    pub fn matches(&self, path: &Path, is_folder: bool, roots: PathRoots<'_>) -> bool {
        let in_workspace = path.strip_prefix(roots.workspace).ok();
        let in_home = roots.user_home.and_then(|home| path.strip_prefix(home).ok());
        let from_root = path.strip_prefix("/").ok();
        let matches = |relative: Option<&Path>| relative.is_some_and(|path| self.matches_relative(path, is_folder));
        match self.anchor {
            // `lib/` is not meant for `/usr/lib`, so beyond the user's own folders only a file's name counts.
            Anchor::AnyFolder => {
                matches(in_workspace.or(in_home).or(path.file_name().map(Path::new).filter(|_| !is_folder)))
            }
            Anchor::Workspace => matches(in_workspace),
            Anchor::UserHome => matches(in_home),
            // `/home` must not match a whole workspace only because that lies in `/home`.
            Anchor::WorkspaceOrRoot if in_workspace.is_some() => {
                matches(in_workspace)
                    || self.absolute_start().starts_with(to_nfc(roots.workspace)) && matches(from_root)
            }
            Anchor::WorkspaceOrRoot => matches(from_root),
        }
    }

    /// As [`Self::matches`], but quicker, for a walk that has already found no match for the folder above `path`.
    pub fn matches_entry(&self, path: &Path, is_folder: bool, roots: PathRoots<'_>) -> bool {
        match (self.anchor, path.file_name()) {
            _ if self.needs_folder && !is_folder => false,
            (Anchor::AnyFolder, Some(name)) => self.glob.is_match(to_nfc(Path::new(name))),
            _ => self.matches(path, is_folder, roots),
        }
    }

    /// The paths at or below which all the matches lie that a sandbox keeps a command from.
    ///
    /// Outside the workspace, that is only what the pattern names by `~/`, or by two names from the root. A single name
    /// such as `/lib` is far more likely meant for the workspace, and hiding the system's would stop every program.
    pub fn search_starts(&self, roots: PathRoots<'_>) -> Vec<PathBuf> {
        let decomposed: String = self.literal_start.to_string_lossy().nfd().collect();
        let mut starts = self.starts_for_spelling(&self.literal_start, roots);
        if self.literal_start != Path::new(&decomposed) {
            starts.extend(self.starts_for_spelling(Path::new(&decomposed), roots));
        }
        starts
    }

    fn starts_for_spelling(&self, literal_start: &Path, roots: PathRoots<'_>) -> Vec<PathBuf> {
        let in_workspace = roots.workspace.join(literal_start);
        match self.anchor {
            Anchor::AnyFolder => vec![roots.workspace.into()],
            Anchor::WorkspaceOrRoot if literal_start.iter().count() > 1 => {
                vec![in_workspace, Path::new("/").join(literal_start)]
            }
            Anchor::Workspace | Anchor::WorkspaceOrRoot => vec![in_workspace],
            Anchor::UserHome => roots.user_home.map(|home| home.join(literal_start)).into_iter().collect(),
        }
    }

    fn absolute_start(&self) -> PathBuf {
        Path::new("/").join(&self.literal_start)
    }

    fn matches_relative(&self, path: &Path, is_folder: bool) -> bool {
        let path = to_nfc(path);
        let skipped = usize::from(self.needs_folder && !is_folder);
        let mut candidates = path.ancestors().skip(skipped).filter(|path| !path.as_os_str().is_empty());
        candidates.any(|candidate| self.glob.is_match(candidate))
    }
}

/// Puts `path` in the form NFC, for comparing. An accent may be spelt one way in a policy and another on the disk.
pub fn to_nfc(path: &Path) -> Cow<'_, Path> {
    match path.to_str() {
        Some(text) if !text.is_ascii() => Cow::Owned(text.nfc().collect::<String>().into()),
        _ => path.into(),
    }
}

/// Two patterns with the same text match the same paths.
impl PartialEq for PathPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for PathPattern {}
