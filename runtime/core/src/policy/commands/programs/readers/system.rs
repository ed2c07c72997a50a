//! Reads the programs that describe this machine when they are given nothing to set, and change it otherwise.

use super::prelude::*;
use crate::policy::commands::{programs::row::SYSTEM, released_reads};

/// The processes that are not a developer's own: those of the system and the desktop, and shared services.
const SHARED_PROCESSES: &str = "init systemd launchd sshd ssh cron crond dbus-daemon networkmanager dockerd containerd \
    docker xorg gnome-shell windowserver loginwindow finder dock bash zsh sh tmux postgres mysqld mariadbd mongod";

/// The words with which the tools for disks, networks and virtual machines change something.
const CHANGING_VERBS: &str = "add create del delete destroy disconnect down flush funnel logout modify off on reload \
    remove reset restart rollback serve set shutdown start stop undefine up";

pub(in super::super) fn read_changing_verb(arguments: &Arguments<'_>, description: &mut Description) {
    if arguments.operand_words().any(|word| list_contains(CHANGING_VERBS, &word.text)) {
        description.raise(SYSTEM);
    }
}

/// An operand of `date` is a format if it begins with `+`, and otherwise a time to set.
pub(in super::super) fn read_date(arguments: &Arguments<'_>, description: &mut Description) {
    if let Some(operand) = arguments.operand_words().find(|word| !word.text.starts_with('+')) {
        let is_time = operand.as_literal().is_some() && !arguments.has("-j") && !arguments.may_have_unknown_option();
        description.raise(if is_time { SYSTEM } else { Reach::Files });
    }
}

pub(in super::super) fn read_hostname(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.operands.is_empty() {
        description.raise(SYSTEM);
    }
}

pub(in super::super) fn read_mount(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.words.is_empty() {
        description.raise(SYSTEM);
    }
}

pub(in super::super) fn read_sysctl(arguments: &Arguments<'_>, description: &mut Description) {
    if arguments.has("-p -w --load --system --write") || arguments.operand_words().any(|word| word.text.contains('=')) {
        description.raise(SYSTEM);
    }
}

/// Signal 0 only checks that a process exists, and a job such as `%1` is one that the script started itself.
pub(in super::super) fn read_kill(arguments: &Arguments<'_>, description: &mut Description) {
    let only_looks = arguments.options.len() == 1 && arguments.has("-0 -l");
    let ends_own_jobs =
        !arguments.operands.is_empty() && arguments.operand_words().all(|word| word.text.starts_with('%'));
    if only_looks || ends_own_jobs && arguments.options.len() <= 1 {
        description.call.reach = Reach::Files;
    }
    // Process 1 is the system's first, and -1 stands for every process. Only the first word can be a signal.
    let first_is_signal = arguments.words.first().is_some_and(|first| first.text.starts_with('-'));
    let mut processes = arguments.words.iter().skip(usize::from(first_is_signal));
    if processes.any(|process| list_contains("1 -1", &process.text)) {
        description.mark_not_routine();
    }
}

/// Ending processes by a name is routine. Ending all of a user's, or those of the system, is not.
pub(in super::super) fn read_kill_by_name(arguments: &Arguments<'_>, description: &mut Description) {
    let is_specific = |pattern: &Word| {
        let name = pattern.text.trim_matches(['^', '$']).to_ascii_lowercase();
        let has_name = pattern.form == WordForm::Unknown || name.contains(char::is_alphanumeric);
        has_name && !list_contains(SHARED_PROCESSES, &name)
    };
    let names_child = arguments.has("-F -P --parent --pidfile");
    if arguments.operands.is_empty() && !names_child || !arguments.operand_words().all(is_specific) {
        description.mark_not_routine();
    }
}

pub(in super::super) fn read_tasklist(arguments: &Arguments<'_>, description: &mut Description) {
    let texts: Option<Vec<_>> = arguments.words.iter().map(|word| word.as_literal().map(str::to_owned)).collect();
    if !texts.is_some_and(|texts| released_reads::tasklist(&texts)) {
        description.raise(Reach::Network);
    }
}
