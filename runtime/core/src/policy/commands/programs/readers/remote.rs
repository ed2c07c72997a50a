//! Reads the programs that copy files between machines, or open a connection to one.

use super::{
    addresses::{host_of, is_loopback, is_remote_path, names_this_machine},
    copying::add_destination,
    prelude::*,
};
use crate::policy::commands::{
    call::OutwardAction,
    programs::row::{SEND, SERVICE},
};

/// The settings of `ssh` whose value is a command that runs on this machine.
const COMMAND_SETTINGS: &str = "knownhostscommand localcommand proxycommand";

pub(in super::super) fn read_ssh(arguments: &Arguments<'_>, description: &mut Description) {
    for setting in arguments.values("-o") {
        if let Some((name, script)) = setting.text.split_once(['=', ' '])
            && list_contains(COMMAND_SETTINGS, &name.to_ascii_lowercase())
        {
            description.add_helper(&setting.part(script));
        }
    }
}

/// Reads `scp` and `rsync`.
pub(in super::super) fn read_copy(arguments: &Arguments<'_>, description: &mut Description) {
    read_ssh(arguments, description);
    for word in arguments.operand_words().filter(|word| is_remote_path(word)) {
        description.add_host(host_of(word));
    }
    read_transfer(arguments, arguments.has("--remove-source-files"), description);
}

/// Reads `aws s3 cp` and its like.
pub(in super::super) fn read_bucket_copy(arguments: &Arguments<'_>, description: &mut Description) {
    let verb = arguments.subcommands.last().map_or("", |subcommand| &subcommand.word.text);
    description.is_recursive |= verb.ends_with("sync");
    read_transfer(arguments, verb == "mv", description);
}

fn read_transfer(arguments: &Arguments<'_>, removes_sources: bool, description: &mut Description) {
    let mut sources: Vec<_> = arguments.operand_words().collect();
    let destination = if sources.len() > 1 { sources.pop() } else { None };
    for (position, source) in sources.iter().enumerate() {
        if is_remote_path(source) {
            description.raise(if removes_sources { SERVICE } else { Reach::Network });
            description.call.downloads = true;
            // A remote path after a local one is the destination, and what follows is the value of an option.
            if position > 0 && sources.first().is_some_and(|first| !is_remote_path(first)) {
                description.raise(SEND);
            }
            continue;
        }
        description.add_operand_path(source, PathAction::Read);
        if removes_sources {
            description.add_operand_path(source, PathAction::Delete);
        }
    }

    let Some(destination) = destination else { return };
    if is_remote_path(destination) || destination.has_unknown_start() {
        return description.raise(SEND);
    }
    add_destination(&sources, destination, false, description);
    if arguments.options.iter().any(|option| option.name.starts_with("--del")) {
        description.add_operand_path(destination, PathAction::Delete);
    }
}

/// Talking to a server on this machine is routine.
pub(in super::super) fn read_local_server(_arguments: &Arguments<'_>, description: &mut Description) {
    let hosts = &description.call.hosts;
    if !hosts.is_empty() && hosts.iter().all(|host| is_loopback(host)) {
        description.mark_routine();
    }
}

/// Reads `grpcurl`, whose last operands are a server and a method. Any method may change something.
pub(in super::super) fn guess_remote_call(arguments: &Arguments<'_>, description: &mut Description) {
    let [.., server, _method] = &arguments.operands[..] else { return };
    let only_looks = arguments.operand_words().any(|word| list_contains("list describe", &word.text));
    if !only_looks && !names_this_machine(&server.word) {
        description.call.guessed.outward = Some(OutwardAction::Send);
    }
}

/// Reads `nc`. With `-z` it only checks that a port is open.
pub(in super::super) fn read_socket(arguments: &Arguments<'_>, description: &mut Description) {
    let hosts = &description.call.hosts;
    if arguments.has("-l -U --listen --unixsock") || hosts.is_empty() || description.call.is_redefined {
        return;
    }
    if hosts.iter().all(|host| is_loopback(host)) {
        description.call.reach = Reach::Files;
    } else if arguments.has("-z") {
        description.call.reach = Reach::Network;
    }
}
