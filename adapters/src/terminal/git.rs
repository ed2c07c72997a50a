//! Keeps a git read from running the programs that configuration names.
//!
//! A read needs no approval, and a repository's configuration may have been written by anyone.

use std::{collections::BTreeSet, path::Path};

use melra_core::{
    adapter::DispatchHandle,
    policy::{Mode, Policy, commands::GitRead},
};

use super::{error::Error, guard::protocol::Exit, launch::Launch, process::Launcher};

const SETTINGS: [&str; 11] = [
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
const VARIABLES: [(&str, &str); 3] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone fetches what it lacks, through a transport that configuration names.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
];
/// The settings of drivers, whose names are chosen by the configuration and so must be asked for, and [`WORK_TREE`].
const ASKED_KEYS: &str =
    r"^(filter\..*\.(clean|smudge|process|required)|diff\..*\.textconv|hook\..*\.command|core\.worktree)$";
const WORK_TREE: &str = "core.worktree";
const LONGEST_LISTING: usize = 20_000;

/// Rewrites `read`, whose arguments are `call`.
pub(super) async fn disarm(
    read: &mut Launch,
    call: &GitRead<'_>,
    policy: &Policy,
    launcher: &Launcher,
    leash: &DispatchHandle,
) -> Result<(), Error> {
    let subcommand = call.name();
    if matches!(subcommand.as_str(), "--version" | "-v" | "version" | "config" | "config get") {
        // These run nothing but a pager, and a lookup would answer with our settings in place of the user's.
        read.order.args.insert(0, "--no-pager".into());
        return Ok(());
    }
    let order = &mut read.order;
    order.env.extend(VARIABLES.map(|(name, value)| (name.into(), value.into())));
    // Only `git config` obeys it, and would list another file than the read will use.
    order.env.remove("GIT_CONFIG");

    let keys = ask(read, &["config", "--null", "--name-only", "--get-regexp", ASKED_KEYS], launcher, leash).await?;
    let keys = keys.ok_or(Error::GitConfigUnusable("git cannot read its configuration"))?;
    if policy.rules.mode == Mode::Enforced && keys.split('\0').any(|key| key == WORK_TREE) {
        // Submodules set it as a matter of course, so what counts is where it leads.
        let top = ask(read, &["rev-parse", "--show-toplevel"], launcher, leash).await?.unwrap_or_default();
        if !Path::new(top.strip_suffix('\n').unwrap_or_default()).starts_with(&policy.workspace) {
            return Err(Error::GitRepositoryOutside);
        }
    }
    let options: &[&str] = match subcommand.as_str() {
        "log" | "show" | "reflog" | "reflog show" | "stash list" => &["--no-ext-diff", "--no-textconv"],
        "diff" => &["--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"],
        "status" => &["--ignore-submodules=dirty"],
        "blame" => &["--no-textconv"],
        _ => &[],
    };
    let drivers = overrides(&keys)?;
    let settings = SETTINGS.into_iter().chain(drivers.iter().map(String::as_str));
    let before = ["--no-pager"].into_iter().chain(settings.flat_map(|setting| ["-c", setting]));
    let mut args: Vec<_> = before.map(str::to_owned).collect();
    args.extend_from_slice(call.leading);
    args.extend_from_slice(call.subcommand);
    args.extend(options.iter().copied().map(str::to_owned));
    args.extend_from_slice(call.rest);
    read.order.args = args;
    Ok(())
}

/// What git prints, or `None` if it fails.
async fn ask(
    read: &Launch,
    args: &[&str],
    launcher: &Launcher,
    leash: &DispatchHandle,
) -> Result<Option<String>, Error> {
    let mut question = read.helper(&[&["--no-pager"], args].concat(), LONGEST_LISTING);
    // In other locales a pattern would pass over a name that is not valid text.
    question.order.env.insert("LC_ALL".into(), "C".into());
    let process = launcher.launch(question)?;
    match process.finish(leash).await.exit() {
        // 1 means that no key matched.
        Ok(Exit::Code(0 | 1)) => {}
        Ok(_) => return Ok(None),
        Err(Error::Cancelled) => return Err(Error::CancelledBeforeStart),
        Err(error) => return Err(error),
    }
    let [answer, _] = process.output();
    if answer.truncated {
        return Err(Error::GitConfigUnusable("it names too many drivers to disable"));
    }
    Ok(Some(answer.text))
}

fn overrides(keys: &str) -> Result<BTreeSet<String>, Error> {
    // `-c` would split at the `=`. The other two show that capturing changed the name, by decoding or masking it.
    if keys.contains(['=', char::REPLACEMENT_CHARACTER, '[']) {
        return Err(Error::GitConfigUnusable("a driver has a name that cannot be disabled"));
    }
    let disable = |(driver, setting)| match setting {
        // `status -v` has no `--no-textconv`, and an empty command is an error.
        "textconv" => vec![format!("{driver}.textconv=cat"), format!("{driver}.cachetextconv=false")],
        "command" => vec![format!("{driver}.enabled=false")],
        _ => vec![format!("{driver}.{setting}=")],
    };
    Ok(keys
        .split('\0')
        .filter(|key| *key != WORK_TREE)
        .filter_map(|key| key.rsplit_once('.'))
        .flat_map(disable)
        .collect())
}
