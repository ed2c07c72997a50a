//! Reads the programs that describe this machine when they are given nothing to set, and change it otherwise.

use super::prelude::*;
use crate::policy::commands::{programs::row::SYSTEM, released_reads};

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
}

pub(in super::super) fn read_tasklist(arguments: &Arguments<'_>, description: &mut Description) {
    let texts: Option<Vec<_>> = arguments.words.iter().map(|word| word.as_literal().map(str::to_owned)).collect();
    if !texts.is_some_and(|texts| released_reads::tasklist(&texts)) {
        description.raise(Reach::Network);
    }
}
