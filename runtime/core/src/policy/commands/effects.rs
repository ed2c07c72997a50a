//! Judges a command's effect: whether it only reads, which traits it has, and which exit codes mean success.

use super::{
    git::{self, GitRead},
    grep,
    paths::{may_name_a_share_or_device, names_a_share, path_arguments},
    program::{is_path, program_name},
    ripgrep,
    word_list::list_contains,
};
use crate::operation::Trait;

const PACKAGE_MANAGERS: &str = "npm npx pnpm pnpx yarn corepack pip pipx uv uvx cargo go gotip gem brew apt apt-get";
/// The subcommands of `npm` that run a project's script and install nothing.
const NPM_SCRIPT_RUNNERS: &str = "run run-script test start stop restart";
/// The subcommands with which a package manager changes a registry.
const PUBLISHING_SUBCOMMANDS: &str = "publish unpublish upload push yank deprecate dist-tag owner access";
const NETWORK_CLIENTS: &str = "curl wget wget2 ssh slogin dbclient scp sftp rsync rsync-ssl nc ncat netcat \
    nc.openbsd nc.traditional telnet inetutils-telnet telnet-ssl ftp inetutils-ftp tnftp tftp plink pscp psftp";
const SEARCH_PROGRAMS: &str = "rg grep egrep fgrep";

/// Whether the call is certain to change nothing and to start no other program.
///
/// For `git` this holds only once the programs named by its configuration are disabled, which the adapter does.
pub fn only_reads(command: &str, args: &[String]) -> bool {
    if is_path(command) || path_arguments(command, args).into_iter().any(may_name_a_share_or_device) {
        return false;
    }

    // Windows programs begin a switch with `/` or `-`, and ignore its case.
    let mut switches = args.iter().filter_map(|arg| arg.strip_prefix(['/', '-'])).map(str::to_ascii_lowercase);
    match program_name(command).as_str() {
        "cat" | "head" | "ls" | "pwd" | "tail" | "where" => true,
        "git" => GitRead::parse(args).is_some(),
        "grep" => grep::paths_if_read_only(args).is_some(),
        "rg" => ripgrep::paths_if_read_only(args).is_some(),
        // With this option, `wc` reads files that the command line does not name.
        "wc" => !args.iter().take_while(|arg| *arg != "--").any(|arg| is_abbreviation_of(arg, "files0-from")),
        // So does `findstr` with `/D:` or `/F:`. Its switches can be grouped, as in `/SF:list`.
        "findstr" => {
            !switches.any(|switch| switch.split_once(':').is_some_and(|(group, _)| group.contains(['d', 'f'])))
        }
        // These switches connect to another machine.
        "tasklist" => !switches.any(|switch| matches!(switch.split(':').next(), Some("s" | "u" | "p"))),
        _ => false,
    }
}

/// Whether a call that exited with `code` did what was asked. A search that finds nothing exits with 1.
pub fn is_success(command: &str, args: &[String], code: i32) -> bool {
    let program = program_name(command);
    let searches =
        list_contains(SEARCH_PROGRAMS, &program) || program == "git" && git::subcommand(args) == Some("grep");
    code == 0 || code == 1 && searches
}

/// The traits of a call, which the policy's `deniedTraits` can forbid.
pub fn traits(command: &str, args: &[String]) -> Vec<Trait> {
    let program = program_name(command);
    let subcommand = args.first().map_or("", String::as_str);
    let manages_packages =
        list_contains(PACKAGE_MANAGERS, &program) || is_versioned(&program, "pip") || is_versioned(&program, "go");
    if manages_packages && !(program == "npm" && list_contains(NPM_SCRIPT_RUNNERS, subcommand)) {
        return vec![Trait::PackageInstall, Trait::Network];
    }

    let reaches_network = list_contains(NETWORK_CLIENTS, &program)
        || program == "git" && !git::is_local(args)
        || names_a_share(command)
        || path_arguments(command, args).into_iter().any(names_a_share);
    if reaches_network { vec![Trait::Network] } else { Vec::new() }
}

/// Whether the command line shows that the call may change another system. This informs a person, and decides nothing.
pub fn may_send(command: &str, args: &[String]) -> bool {
    let traits = traits(command, args);
    if program_name(command) == "git" {
        git::may_send(args)
    } else if traits.contains(&Trait::PackageInstall) {
        args.iter().any(|arg| list_contains(PUBLISHING_SUBCOMMANDS, arg))
    } else {
        traits.contains(&Trait::Network)
    }
}

/// Whether `program` is `stem` with a version after it, such as `pip3.12`, `pip-3` or `go1.22rc1`.
fn is_versioned(program: &str, stem: &str) -> bool {
    let version = program.strip_prefix(stem).unwrap_or_default();
    version.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
}

/// Whether `arg` is `--long_option` or any shortening of it, with or without a value.
fn is_abbreviation_of(arg: &str, long_option: &str) -> bool {
    let spelt = arg.strip_prefix("--").and_then(|option| option.split('=').next());
    spelt.is_some_and(|spelt| !spelt.is_empty() && long_option.starts_with(spelt))
}
