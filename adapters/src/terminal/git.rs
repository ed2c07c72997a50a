//! Keeps a git read from running the programs that configuration names.
//!
//! A read needs no approval, and a repository's configuration may have been written by anyone.

use std::collections::BTreeSet;

use melra_core::adapter::Leash;

use super::{
    error::Error,
    guard::protocol::{Exit, Order},
    process::{Launcher, Limits},
};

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
/// The settings of drivers, whose names are chosen by the configuration and so must be asked for.
const DRIVER_KEYS: &str = r"^(filter\..*\.(clean|smudge|process|required)|diff\..*\.textconv|hook\..*\.command)$";
const LONGEST_LISTING: usize = 20_000;

/// `order` must be one that `commands::only_reads` accepts, so that its first argument is the subcommand.
pub(super) async fn disarm(
    mut order: Order,
    launcher: &Launcher,
    limits: Limits,
    leash: &Leash,
) -> Result<Order, Error> {
    order.env.extend(VARIABLES.map(|(name, value)| (name.into(), value.into())));
    // Only `git config` obeys it, and would list another file than the read will use.
    order.env.remove("GIT_CONFIG");
    let Some((subcommand, rest)) = order.args.split_first() else { return Ok(order) };
    let options: &[&str] = match subcommand.as_str() {
        "log" | "show" => &["--no-ext-diff", "--no-textconv"],
        "diff" => &["--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"],
        "status" => &["--ignore-submodules=dirty"],
        "blame" => &["--no-textconv"],
        _ => &[],
    };
    let drivers = overrides(&list_driver_keys(&order, launcher, limits, leash).await?)?;
    let settings = SETTINGS.into_iter().chain(drivers.iter().map(String::as_str));
    let before = ["--no-pager"].into_iter().chain(settings.flat_map(|setting| ["-c", setting]));
    let args = before.chain([subcommand.as_str()]).chain(options.iter().copied());
    order.args = args.map(str::to_owned).chain(rest.iter().cloned()).collect();
    Ok(order)
}

async fn list_driver_keys(read: &Order, launcher: &Launcher, limits: Limits, leash: &Leash) -> Result<String, Error> {
    let args = ["--no-pager", "config", "--null", "--name-only", "--get-regexp", DRIVER_KEYS];
    let mut order = Order { args: args.map(str::to_owned).into(), ..read.clone() };
    // In other locales the pattern would pass over a name that is not valid text.
    order.env.insert("LC_ALL".into(), "C".into());
    let listing = launcher.launch(order, None, Limits { max_output_chars: LONGEST_LISTING, ..limits })?;
    match listing.finish(leash).await {
        // 1 means that no key matched.
        Ok(Exit::Code(0 | 1)) => {}
        Ok(_) => return Err(Error::GitConfigUnusable("git cannot read its configuration")),
        Err(Error::Cancelled) => return Err(Error::CancelledBeforeStart),
        Err(error) => return Err(error),
    }
    let [keys, _] = listing.output();
    if keys.truncated { Err(Error::GitConfigUnusable("it names too many drivers to disable")) } else { Ok(keys.text) }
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
    Ok(keys.split('\0').filter_map(|key| key.rsplit_once('.')).flat_map(disable).collect())
}
