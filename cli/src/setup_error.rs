//! The errors of `melra setup`, `melra init` and `melra conformance`.

use std::{io, path::PathBuf};

/// A failure to connect an agent app to MELRA, or to reach a server in order to check it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error(
        "client_config_refused: {} was left as it is: {problem}\n\
         Mend that, or add by hand the entry that `melra init --client {client}` prints.",
        file.display()
    )]
    ConfigFileRefused { client: &'static str, file: PathBuf, problem: ConfigFileError },
    #[error(
        "client_config_refused: {} was left as it is: {problem}\n\
         Mend that, or add by hand the hooks that `melra init --client {client} --hooks` prints.",
        file.display()
    )]
    HookFileRefused { client: &'static str, file: PathBuf, problem: ConfigFileError },
    #[error(
        "client_config_refused: {} was left as it is: {problem}\n\
         Mend that and run this again, or take what names melra out of it by hand.",
        file.display()
    )]
    RemovalRefused { file: PathBuf, problem: ConfigFileError },
    #[error(
        "client_has_no_hooks: MELRA has no hooks for {client}; leave out --hooks, or give --client one of {supported}"
    )]
    NoHooks { client: &'static str, supported: String },
    #[error(
        "hook_path_unknown: the entry has {0}, which only the app can resolve, and a hook needs an absolute path; \
         set MELRA_HOME and MELRA_POLICY, or write the path out in the entry"
    )]
    HookPathUnknown(String),
    #[error("client_has_no_file: --remove needs --client with an app's name; the generic entry is in no file")]
    NothingToRemove,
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
    ServerUnreachable(String),
}

/// The reason that an agent app's configuration file cannot be read or edited. No message quotes a value from the file,
/// since that may be a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigFileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is a link that leads nowhere")]
    DanglingLink,
    #[error("it leads to .claude.json, which MELRA never edits")]
    ClaudeStateFile,
    #[error("it is over 4 MiB")]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText,
    #[error("it is not valid {format}: {problem}")]
    Syntax { format: &'static str, problem: String },
    #[error("{0} is not an object")]
    NotAnObject(String),
    #[error("{0} is not a list")]
    NotAList(String),
    #[error("it is not the plugin that MELRA writes")]
    ForeignPlugin,
    #[error("the key {0} appears twice")]
    RepeatedKey(String),
    #[error("{0} is in flow style, not a block mapping")]
    FlowStyle(String),
    #[error("it is laid out in a way that MELRA cannot edit without changing something else")]
    UnsupportedLayout,
    #[error("its melra entry connects to a URL, and must be removed before one can start the program")]
    EntryHasUrl,
    #[error("another program changed it meanwhile")]
    ChangedMeanwhile,
}
