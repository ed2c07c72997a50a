//! Why setting up, or reaching a server to check it, fails.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error(
        "client_config_refused: {} was left as it is: {flaw}\n\
         Mend that, or add by hand the entry that `melra init --client {client}` prints.",
        file.display()
    )]
    Refused { client: &'static str, file: PathBuf, flaw: Flaw },
    #[error("client_has_no_file: --write needs --client with an app's name; the generic entry is only printed")]
    NothingToWrite,
    #[error("user_home_unknown: set HOME, below which agent apps keep their settings")]
    UserHomeUnknown,
    #[error(
        "workspace_too_broad: an agent could reach all of {}; run this in a project's folder, or set MELRA_WORKSPACE",
        .0.display()
    )]
    WorkspaceTooBroad(PathBuf),
    #[error("path_not_unicode: an app's settings cannot name {}; rename it", .0.display())]
    NotUnicode(PathBuf),
    #[error("conformance_target_unreachable: {0}")]
    Unreachable(String),
}

/// What keeps an app's file from being read or edited. None quotes a value, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is a link that leads nowhere")]
    DanglingLink,
    #[error("it leads to .claude.json, which MELRA never edits")]
    ClaudeState,
    #[error("it is over 4 MiB")]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText,
    #[error("it is not valid {format}: {problem}")]
    Syntax { format: &'static str, problem: String },
    #[error("{0} is not an object")]
    NotAnObject(String),
    #[error("the key {0} appears twice")]
    Repeated(String),
    #[error("{0} is in flow style, not a block mapping")]
    FlowStyle(String),
    #[error("it is laid out in a way that MELRA cannot edit without changing something else")]
    Layout,
    #[error("its melra entry connects to a URL, and must be removed before one can start the program")]
    HasUrl,
    #[error("another program changed it meanwhile")]
    Changed,
}
