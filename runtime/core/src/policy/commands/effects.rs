//! Judges a command's effect: whether it only reads, which traits it has, and which exit codes mean success.

use super::{
    analysis::CommandAnalysis,
    call::Reach,
    git::{self, GitRead},
    paths::{may_name_a_share_or_device, names_a_share, path_arguments},
    program::is_path,
    programs::{Released, is_unlisted_git_subcommand, released_class},
    word_list::list_contains,
};
use crate::operation::Trait;

/// Whether the call is certain to change nothing and to start no other program.
///
/// For `git` this holds only once the programs named by its configuration are disabled, which the adapter does.
pub fn only_reads(command: &str, args: &[String]) -> bool {
    if is_path(command) || path_arguments(command, args).into_iter().any(may_name_a_share_or_device) {
        return false;
    }

    match released_class(command) {
        Released::ReadIf(is_read) => is_read(args),
        Released::Search(paths_if_read_only) => paths_if_read_only(args).is_some(),
        Released::Git => GitRead::parse(args).is_some(),
        _ => false,
    }
}

/// Whether a call that exited with `code` did what was asked. A search that finds nothing exits with 1.
pub fn is_success(command: &str, args: &[String], code: i32) -> bool {
    let searches = || match released_class(command) {
        Released::Search(_) => true,
        Released::Git => git::subcommand(args) == Some("grep"),
        _ => false,
    };
    code == 0 || code == 1 && searches()
}

/// The traits of a call, which the policy's `deniedTraits` can forbid.
pub fn traits(command: &str, args: &[String]) -> Vec<Trait> {
    let subcommand = args.first().map_or("", String::as_str);
    let is_network_client = match released_class(command) {
        Released::PackageManager { script_runners } if !list_contains(script_runners, subcommand) => {
            return vec![Trait::PackageInstall, Trait::Network];
        }
        Released::NetworkClient => true,
        Released::Git => !git::is_local(args),
        _ => false,
    };
    let reaches_network =
        is_network_client || names_a_share(command) || path_arguments(command, args).into_iter().any(names_a_share);
    if reaches_network { vec![Trait::Network] } else { Vec::new() }
}

/// Whether the command line shows that the call may change another system. This informs a person, and decides nothing.
pub fn may_send(command: &str, args: &[String]) -> bool {
    let Ok(analysis) = CommandAnalysis::of_program(command, args) else { return true };
    let is_outward = analysis.parts.iter().any(|part| matches!(part.call.reach, Reach::Outward(_)));
    is_outward || analysis.parts.iter().any(|part| is_unlisted_git_subcommand(&part.words))
}
