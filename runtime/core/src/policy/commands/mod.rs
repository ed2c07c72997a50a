//! What a command line can do, judged from its words alone.

mod executable;
mod git;
mod grep;
mod options;
mod ripgrep;
pub mod targets;
#[cfg(test)]
mod tests;

use crate::operation::{Trait, shell_paths::unexpanded_start};
pub use executable::Executable;
pub use git::GitRead;

const SEPARATORS: [char; 2] = ['/', '\\'];
const PROGRAM_EXTENSIONS: [&str; 5] = [".exe", ".cmd", ".bat", ".com", ".ps1"];

/// Shells, user switchers and script hosts: listing one would allow every program.
const NEVER_ALLOWED: &str = "sh ash bash bash-static rbash dash ksh ksh93 rksh93 mksh mksh-static lksh rlksh rmksh \
    oksh pdksh zsh zsh-static rzsh yash csh bsd-csh tcsh fish elvish nu xonsh busybox toybox cmd powershell \
    powershell_ise pwsh pwsh-lts pwsh-preview wsl \
    sudo sudoedit sudo-rs su su-rs doas pkexec run0 systemd-run runuser ksu pfexec runas gsudo \
    osascript wscript cscript mshta";
const PACKAGE_MANAGERS: &str = "npm npx pnpm pnpx yarn corepack pip pipx uv uvx cargo go gotip gem brew apt apt-get";
const NPM_SCRIPT_RUNNERS: &str = "run run-script test start stop restart";
const NETWORK_CLIENTS: &str = "curl wget wget2 ssh slogin dbclient scp sftp rsync rsync-ssl nc ncat netcat \
    nc.openbsd nc.traditional telnet inetutils-telnet telnet-ssl ftp inetutils-ftp tnftp tftp plink pscp psftp";
const SEARCHERS: &str = "rg grep egrep fgrep";
/// These create what their arguments name.
const PATH_MAKERS: &str = "cp install ln mkdir mv rsync tee touch virtualenv";
const GIT_PATH_MAKERS: &str = "clone init mv worktree";

/// A command's basename, lowercased, less a Windows program extension.
pub fn name(command: &str) -> String {
    let base = command.rsplit(SEPARATORS).next().unwrap_or_default().to_lowercase();
    PROGRAM_EXTENSIONS.iter().find_map(|extension| base.strip_suffix(extension)).unwrap_or(&base).to_owned()
}

/// Whether `allowed`, the policy's `allowedCommands`, lets this command run.
pub fn is_allowed(command: &str, allowed: &[String]) -> bool {
    let program = name(command);
    let covers = |entry: &String| entry == command || !is_path(command) && !is_path(entry) && name(entry) == program;
    !is_never_allowed(command) && allowed.iter().any(covers)
}

pub(super) fn is_never_allowed(command: &str) -> bool {
    lists(NEVER_ALLOWED, &name(command))
}

/// Whether the call is certain to change nothing and to start no other program.
///
/// For `git` this holds only once the programs named by its configuration are disabled, which the adapter does.
pub fn only_reads(command: &str, args: &[String]) -> bool {
    if is_path(command) || path_arguments(command, args).into_iter().any(may_name_a_share_or_device) {
        return false;
    }
    let mut switches = args.iter().filter_map(|arg| arg.strip_prefix(['/', '-'])).map(str::to_ascii_lowercase);
    match name(command).as_str() {
        "cat" | "head" | "ls" | "pwd" | "tail" | "where" => true,
        "git" => GitRead::parse(args).is_some(),
        "grep" => grep::paths_read(args).is_some(),
        "rg" => ripgrep::paths_read(args).is_some(),
        "wc" => !args.iter().take_while(|arg| *arg != "--").any(|arg| abbreviates(arg, "files0-from")),
        // Its switches can be grouped, as in `/SF:list`.
        "findstr" => !switches.any(|it| it.split_once(':').is_some_and(|(group, _)| group.contains(['d', 'f']))),
        "tasklist" => !switches.any(|it| matches!(it.split(':').next(), Some("s" | "u" | "p"))),
        _ => false,
    }
}

/// The arguments, or the values within them, that may name a file. Only what is certain to be text is left out, such
/// as the pattern of a search.
pub fn path_arguments<'a>(command: &str, args: &'a [String]) -> Vec<&'a str> {
    let known = match name(command).as_str() {
        // A file of that name may be any program.
        _ if is_path(command) => None,
        "git" => GitRead::parse(args).map(|read| read.path_arguments()),
        "grep" => grep::paths_read(args),
        "rg" => ripgrep::paths_read(args),
        _ => None,
    };
    known.unwrap_or_else(|| args.iter().map(String::as_str).collect())
}

/// Whether a call that exited with `code` did what was asked. A search that finds nothing exits with 1.
pub fn is_success(command: &str, args: &[String], code: i32) -> bool {
    let program = name(command);
    let searches = lists(SEARCHERS, &program) || program == "git" && git::subcommand(args) == Some("grep");
    code == 0 || code == 1 && searches
}

/// An argument such as `~/notes` from which the call would make a folder named `~`, as no shell expands it.
pub fn unexpanded_home<'a>(command: &str, args: &'a [String]) -> Option<&'a str> {
    let program = name(command);
    let makes_paths = match program.as_str() {
        "git" => git::subcommand(args).is_some_and(|subcommand| lists(GIT_PATH_MAKERS, subcommand)),
        _ => lists(PATH_MAKERS, &program) || args.starts_with(&["-m".to_owned(), "venv".to_owned()]),
    };
    if !makes_paths {
        return None;
    }
    let is_unexpanded = |arg: &&str| {
        let option_value = arg.split_once('=').filter(|(name, _)| name.starts_with('-'));
        unexpanded_start(option_value.map_or(arg, |(_, value)| value)).is_some()
    };
    args.iter().map(String::as_str).find(is_unexpanded)
}

pub fn traits(command: &str, args: &[String]) -> Vec<Trait> {
    let program = name(command);
    let first = args.first().map_or("", String::as_str);
    let manages_packages =
        lists(PACKAGE_MANAGERS, &program) || is_versioned(&program, "pip") || is_versioned(&program, "go");
    if manages_packages && !(program == "npm" && lists(NPM_SCRIPT_RUNNERS, first)) {
        return vec![Trait::PackageInstall, Trait::Network];
    }
    let reaches_network = lists(NETWORK_CLIENTS, &program)
        || program == "git" && !git::is_local(args)
        || names_a_share(command)
        || path_arguments(command, args).into_iter().any(names_a_share);
    if reaches_network { vec![Trait::Network] } else { Vec::new() }
}

fn lists(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

pub(super) fn is_path(command: &str) -> bool {
    command.contains(SEPARATORS)
}

/// Such as `pip3.12`, `pip-3` or `go1.22rc1`.
fn is_versioned(program: &str, stem: &str) -> bool {
    let version = program.strip_prefix(stem).unwrap_or_default();
    version.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
}

fn abbreviates(arg: &str, long_option: &str) -> bool {
    let spelt = arg.strip_prefix("--").and_then(|option| option.split('=').next());
    spelt.is_some_and(|spelt| !spelt.is_empty() && long_option.starts_with(spelt))
}

/// On Windows, merely opening such a path sends the user's credentials to a host.
fn may_name_a_share_or_device(arg: &str) -> bool {
    arg.replace('\\', "/").contains("//") || arg.contains(r"\??\")
}

/// `//host/share`, alone or as an option's value, but not as part of a URL.
fn names_a_share(arg: &str) -> bool {
    let arg = arg.replace('\\', "/").replace("/??/UNC/", "//");
    arg.match_indices("//").any(|(at, _)| {
        let (before, path) = arg.split_at(at);
        let is_switch = before.starts_with(['-', '/'])
            && before.trim_matches(['-', '/', ':']).chars().all(|letter| letter.is_ascii_alphanumeric());
        let (host, share) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        (before.is_empty() || before.ends_with('=') || is_switch)
            && !share.is_empty()
            && !host.contains(char::is_whitespace)
    })
}

/// The argument itself, what follows its `=`, and each value that a group such as `-nfPATH` may end in.
pub fn possible_paths(arg: &str) -> impl Iterator<Item = &str> {
    let group = arg.strip_prefix('-').filter(|group| !group.starts_with('-')).unwrap_or_default();
    let letters = group.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'.').count();
    let attached = (1..=letters).filter_map(move |at| group.get(at..));
    [arg].into_iter().chain(arg.split_once('=').map(|(_, value)| value)).chain(attached)
}
