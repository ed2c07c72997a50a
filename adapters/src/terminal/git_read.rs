//! Keeps a git command that only reads from running the programs that git's configuration names.
//!
//! A read needs no approval, and a repository's configuration may have been written by anyone.

use std::{collections::BTreeSet, path::Path};

use melra_core::{
    adapter::DispatchHandle,
    policy::{Mode, Policy, commands::GitRead},
};

use super::{error::TerminalError, guard::protocol::CommandExit, prepared_command::PreparedCommand, process::Launcher};

/// The settings that every read gets through `-c`. Each turns off one way in which git runs another program.
const SAFE_SETTINGS: [&str; 11] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "log.showSignature=false",
    "gpg.program=/dev/null",
    "gpg.openpgp.program=/dev/null",
    "gpg.x509.program=/dev/null",
    "gpg.ssh.program=/dev/null",
    // `remerge` would run merge drivers.
    "log.diffMerges=separate",
    // These three would run git inside submodules, whose drivers are not listed here.
    "diff.submodule=short",
    "status.submoduleSummary=false",
    "submodule.recurse=false",
];
/// The environment variables that every read gets.
const SAFE_VARIABLES: [(&str, &str); 3] = [
    // Otherwise `status` would rewrite the index.
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone fetches what it lacks, through a transport that configuration names.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
];
/// Matches the keys that git is asked to list: [`WORK_TREE_KEY`], and the settings of drivers.
///
/// A driver is a filter, a text converter or a hook. The configuration chooses each driver's name, so git has to be
/// asked for the names before the drivers can be disabled.
const LISTED_KEYS_PATTERN: &str =
    r"^(filter\..*\.(clean|smudge|process|required)|diff\..*\.textconv|hook\..*\.command|core\.worktree)$";
/// The setting that moves a repository's files to another folder.
const WORK_TREE_KEY: &str = "core.worktree";
/// The longest answer that MELRA takes from git.
const MAX_ANSWER_CHARS: usize = 20_000;

/// Rewrites the arguments and the environment of `command`, so that git runs no program from its configuration.
///
/// `read` is the parsed form of the command's arguments. Git is run once or twice first, to list that configuration.
pub(super) async fn disable_configured_programs(
    command: &mut PreparedCommand,
    read: &GitRead<'_>,
    policy: &Policy,
    launcher: &Launcher,
    handle: &DispatchHandle,
) -> Result<(), TerminalError> {
    let subcommand = read.name();
    if matches!(subcommand.as_str(), "--version" | "-v" | "version" | "config" | "config get") {
        // These run nothing but a pager, and a lookup would answer with our settings in place of the user's.
        command.spec.args.insert(0, "--no-pager".into());
        return Ok(());
    }
    command.spec.env.extend(SAFE_VARIABLES.map(|(name, value)| (name.into(), value.into())));
    // Only `git config` obeys this variable, so it would list another file than the one that the read uses.
    command.spec.env.remove("GIT_CONFIG");

    let list_keys = ["config", "--null", "--name-only", "--get-regexp", LISTED_KEYS_PATTERN];
    let keys = query_git(command, &list_keys, launcher, handle).await?;
    let keys = keys.ok_or(TerminalError::GitConfigUnusable("git cannot read its configuration"))?;

    if policy.rules.mode == Mode::Enforced && keys.split('\0').any(|key| key == WORK_TREE_KEY) {
        // Submodules set this key as a matter of course, so what counts is where it leads.
        let answer = query_git(command, &["rev-parse", "--show-toplevel"], launcher, handle).await?.unwrap_or_default();
        let work_tree = Path::new(answer.strip_suffix('\n').unwrap_or_default());
        if !work_tree.starts_with(&policy.workspace) {
            return Err(TerminalError::GitRepositoryOutsideWorkspace);
        }
    }

    let driver_settings = settings_that_disable_drivers(&keys)?;
    let mut args = vec!["--no-pager".to_owned()];
    for setting in SAFE_SETTINGS.into_iter().chain(driver_settings.iter().map(String::as_str)) {
        args.extend(["-c".to_owned(), setting.to_owned()]);
    }
    args.extend_from_slice(read.leading);
    args.extend_from_slice(read.subcommand);
    args.extend(safe_options(&subcommand).iter().copied().map(str::to_owned));
    args.extend_from_slice(read.rest);
    command.spec.args = args;
    Ok(())
}

/// Gives the safe settings to every git that a script or a wrapper starts, whose arguments cannot be rewritten.
///
/// A driver that the configuration names still runs. It is the sandbox that keeps it from changing anything.
pub(super) fn set_safe_environment(command: &mut PreparedCommand, policy: &Policy) {
    let env = &mut command.spec.env;
    env.extend(SAFE_VARIABLES.map(|(name, value)| (name.into(), value.into())));
    env.insert("GIT_CONFIG_COUNT".into(), SAFE_SETTINGS.len().to_string().into());
    for (index, setting) in SAFE_SETTINGS.iter().enumerate() {
        let (key, value) = setting.split_once('=').unwrap_or_default();
        env.insert(format!("GIT_CONFIG_KEY_{index}"), key.into());
        env.insert(format!("GIT_CONFIG_VALUE_{index}"), value.into());
    }
    if policy.rules.mode == Mode::Enforced
        && let Some(above_workspace) = policy.workspace.parent()
    {
        env.insert("GIT_CEILING_DIRECTORIES".into(), above_workspace.into());
    }
}

/// Returns the options that keep `subcommand` from running diff drivers, or git inside submodules.
fn safe_options(subcommand: &str) -> &'static [&'static str] {
    match subcommand {
        "log" | "show" | "reflog" | "reflog show" | "stash list" => &["--no-ext-diff", "--no-textconv"],
        "diff" => &["--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"],
        "status" => &["--ignore-submodules=dirty"],
        "blame" => &["--no-textconv"],
        _ => &[],
    }
}

/// Runs git with `args`, in the folder and sandbox of `command`. Returns what git prints, or `None` if it fails.
async fn query_git(
    command: &PreparedCommand,
    args: &[&str],
    launcher: &Launcher,
    handle: &DispatchHandle,
) -> Result<Option<String>, TerminalError> {
    let mut query = command.internal_query(&[&["--no-pager"], args].concat(), MAX_ANSWER_CHARS);
    // In other locales a pattern would pass over a name that is not valid text.
    query.spec.env.insert("LC_ALL".into(), "C".into());

    let process = launcher.launch(query)?;
    match process.run_to_end(handle).await.own_exit() {
        // The exit code 1 means that no key matched.
        Ok(CommandExit::Code(0 | 1)) => {}
        Ok(_) => return Ok(None),
        // Only the query was interrupted. The request's own command has not started.
        Err(TerminalError::Cancelled) => return Err(TerminalError::CancelledBeforeStart),
        Err(error) => return Err(error),
    }

    let answer = process.stdout();
    if answer.truncated {
        return Err(TerminalError::GitConfigUnusable("it names too many drivers to disable"));
    }
    Ok(Some(answer.text))
}

/// Returns the `-c` settings that disable each driver in `keys`, which is a list of keys that are each ended by a NUL.
fn settings_that_disable_drivers(keys: &str) -> Result<BTreeSet<String>, TerminalError> {
    // `-c` would split a name at a `=`. U+FFFD shows that a name was not valid UTF-8, and `[` that part of it was
    // masked as a secret. In both cases the real name is lost.
    if keys.contains(['=', char::REPLACEMENT_CHARACTER, '[']) {
        return Err(TerminalError::GitConfigUnusable("a driver has a name that cannot be disabled"));
    }

    let mut settings = BTreeSet::new();
    for key in keys.split('\0').filter(|key| *key != WORK_TREE_KEY) {
        let Some((driver, setting)) = key.rsplit_once('.') else { continue };
        match setting {
            "textconv" => {
                // `status -v` has no `--no-textconv`, and an empty command is an error.
                settings.insert(format!("{driver}.textconv=cat"));
                settings.insert(format!("{driver}.cachetextconv=false"));
            }
            "command" => {
                settings.insert(format!("{driver}.enabled=false"));
            }
            _ => {
                settings.insert(format!("{driver}.{setting}="));
            }
        }
    }
    Ok(settings)
}
